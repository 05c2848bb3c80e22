//! Where a scan's notes go.

use std::ops::Range;
use track_format::scan::{Obstacle, RangeKind, ScanNote, WordEncoder};

pub const NOTE_BYTES: usize = 32 << 10;

/// A function that takes a scan's notes. Its error ends the scan.
pub type Sink<'a> = &'a mut dyn FnMut(ScanNote) -> Result<(), Obstacle>;

/// Makes `Ranges` notes of ascending ranges, joining those that touch.
pub fn store_ranges(kind: RangeKind, ranges: impl Iterator<Item = Range<usize>>, sink: Sink) -> Result<(), Obstacle> {
    let mut buffer = vec![0; NOTE_BYTES];
    let mut encoder = WordEncoder::new(&mut buffer);
    let mut ranges = ranges.peekable();
    while let Some(mut range) = ranges.next() {
        while let Some(next) = ranges.next_if(|next| next.start <= range.end) {
            range.end = range.end.max(next.end);
        }
        encoder.push(range.start as u64 & !7, range.end as u64);
        if encoder.is_full() || ranges.peek().is_none() {
            sink(ScanNote::Ranges { kind, ranges: encoder.take() })?;
        }
    }
    Ok(())
}
