//! The request for a scan, which each way of scanning takes.

use super::caller::CallingThread;
use super::mappings::Mapping;
use crate::base::config::ScanAtExit;
use crate::core::recorder::Recorder;
use crate::core::selection;
use crate::output::Writer;
use track_format::note::Note;
use track_format::scan::{Obstacle, ScanNote, Trigger};

/// The most resident memory, files aside, that is scanned unasked.
pub const MOST_UNASKED_KIB: u64 = 256 << 10;
/// The most addresses whose pages are looked at unasked. Sanitizers and some collectors reserve terabytes.
const MOST_UNASKED_SPAN: usize = 64 << 30;

/// The occasion and the circumstances of a scan.
#[derive(Clone, Copy)]
pub struct Request {
    pub recorder: &'static Recorder,
    pub trigger: Trigger,
    /// The thread that asked, which waits in cold work.
    pub caller: Option<CallingThread>,
}

impl Request {
    /// Tells whether nobody asked for the scan, so that it must be cheap and go unnoticed.
    pub fn is_unasked(&self) -> bool {
        self.trigger == Trigger::Exit && self.recorder.config.scan == ScanAtExit::IfCheap
    }

    /// Refuses mappings that are too large to look through unasked. Call it before looking at any page.
    pub fn check_size(&self, mappings: &[Mapping]) -> Result<(), Obstacle> {
        let read = || mappings.iter().filter(|it| it.is_worth_reading());
        let span: usize = read().map(|it| it.range.len()).sum();
        let shared_kib: u64 = read().filter(|it| it.is_shared).map(|it| it.range.len() as u64 >> 10).sum();
        let is_large = span > MOST_UNASKED_SPAN || shared_kib > MOST_UNASKED_KIB;
        if is_large && self.is_unasked() { Err(Obstacle::TooLarge) } else { Ok(()) }
    }

    /// Puts the scan's first notes in the trace.
    pub fn begin(&self, writer: &mut Writer, label: &[u8], time_us: u64) {
        let cleared = selection::mode().clears_blocks();
        writer.scan_note(ScanNote::Begin { trigger: self.trigger, time_us, label, cleared });
        self.mark(writer, label, time_us);
    }

    pub fn mark(&self, writer: &mut Writer, label: &[u8], time_us: u64) {
        if self.trigger != Trigger::Exit {
            writer.adjoining_note(&Note::Mark { label, time_us });
        }
    }
}
