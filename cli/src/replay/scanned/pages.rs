//! What a scan tells of the process's resident pages, and of what lies where.

use std::ops::Range;
use track_format::scan::{MappingKind, RangeKind, ScanNote};

/// No address is this high, so sums of two cannot overflow.
pub(crate) const ADDRESS_LIMIT: u64 = 1 << 60;

/// Ascending ranges of addresses that do not overlap, each with a value.
#[derive(Debug)]
pub(crate) struct RangeMap<T = ()>(Vec<(Range<u64>, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> RangeMap<T> {
    /// Adds the part of a range that lies above the others. The mappings of a running process may seem to overlap.
    pub fn push(&mut self, range: Range<u64>, value: T) {
        let range = range.start.max(self.0.last().map_or(0, |last| last.0.end))..range.end.min(ADDRESS_LIMIT);
        if !range.is_empty() {
            self.0.push((range, value));
        }
    }

    pub fn entries(&self) -> &[(Range<u64>, T)] {
        &self.0
    }

    /// The entries that end above an address.
    pub fn onwards(&self, address: u64) -> &[(Range<u64>, T)] {
        &self.0[self.0.partition_point(|(range, _)| range.end <= address)..]
    }

    /// The last entry that ends at or below an address.
    pub fn below(&self, address: u64) -> Option<&(Range<u64>, T)> {
        self.0[..self.0.len() - self.onwards(address).len()].last()
    }

    pub fn at(&self, address: u64) -> Option<&(Range<u64>, T)> {
        self.onwards(address).first().filter(|(range, _)| range.start <= address)
    }

    /// How many addresses of a range are in the map.
    pub fn bytes_in(&self, range: &Range<u64>) -> u64 {
        let parts = self.onwards(range.start).iter().take_while(|(part, _)| part.start < range.end);
        parts.map(|(part, _)| part.end.min(range.end).saturating_sub(part.start.max(range.start))).sum()
    }
}

impl FromIterator<Range<u64>> for RangeMap {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable_by_key(|range| range.start);
        let mut map = Self::default();
        for range in ranges {
            map.push(range, ());
        }
        map
    }
}

/// A mapping, with the kernel's own count of its pages.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ScannedMapping {
    pub kind: MappingKind,
    pub resident_bytes: u64,
    pub swapped_bytes: u64,
}

/// A heap of glibc's `malloc`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GlibcHeap {
    /// The address of its arena, or 0 for the main one.
    pub arena: u64,
    /// Whether it ends with its arena's top.
    pub is_last: bool,
}

/// The maps are those of [`RangeKind`].
#[derive(Debug, Default)]
pub(crate) struct ScannedPages {
    pub page_bytes: u64,
    pub has_glibc_malloc: bool,
    pub mappings: RangeMap<ScannedMapping>,
    pub heaps: RangeMap<GlibcHeap>,
    pub resident: RangeMap,
    pub recorder: RangeMap,
    pub allocator: RangeMap,
    pub stacks: RangeMap,
    pub cached_chunks: RangeMap,
    /// These two are kept only if the process has unseen blocks. Otherwise its live blocks tell more.
    pub free_chunks: RangeMap,
    pub mapped_chunks: RangeMap,
}

impl ScannedPages {
    /// `None` if no machine has such pages.
    pub fn new(page_bytes: u64, has_glibc_malloc: bool) -> Option<Self> {
        let is_likely = page_bytes.is_power_of_two() && (1 << 10..=1 << 20).contains(&page_bytes);
        is_likely.then(|| Self { page_bytes, has_glibc_malloc, ..Self::default() })
    }

    /// The pages that a range touches.
    pub fn pages_around(&self, range: Range<u64>) -> Range<u64> {
        range.start & !(self.page_bytes - 1)..range.end.min(ADDRESS_LIMIT).next_multiple_of(self.page_bytes)
    }

    /// Takes in a note, if it is about pages.
    pub fn add(&mut self, note: ScanNote, has_unseen_blocks: bool) -> Result<(), track_format::Error> {
        match note {
            ScanNote::Mapping { start, end, kind, resident_bytes, swapped_bytes } => {
                let [resident_bytes, swapped_bytes] =
                    [resident_bytes, swapped_bytes].map(|bytes| bytes.min(end.saturating_sub(start)));
                self.mappings.push(start..end, ScannedMapping { kind, resident_bytes, swapped_bytes });
            }
            ScanNote::Heap { start, end, arena, is_last } => self.heaps.push(start..end, GlibcHeap { arena, is_last }),
            ScanNote::Ranges { kind, ranges } => {
                let map = match kind {
                    RangeKind::Resident => &mut self.resident,
                    RangeKind::Recorder => &mut self.recorder,
                    RangeKind::Allocator => &mut self.allocator,
                    RangeKind::Stack => &mut self.stacks,
                    RangeKind::CachedChunk => &mut self.cached_chunks,
                    RangeKind::FreeChunk if has_unseen_blocks => &mut self.free_chunks,
                    RangeKind::MappedChunk if has_unseen_blocks => &mut self.mapped_chunks,
                    _ => return Ok(()),
                };
                for word in ranges.iter() {
                    let word = word?;
                    map.push(word.location..word.value, ());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The memory that the maps of ranges take, with room for them to grow.
    pub fn footprint(&self) -> usize {
        let chunks = [&self.cached_chunks, &self.free_chunks, &self.mapped_chunks];
        let maps = [&self.resident, &self.recorder, &self.allocator, &self.stacks].into_iter().chain(chunks);
        maps.map(|map| 2 * size_of_val(map.entries())).sum()
    }
}
