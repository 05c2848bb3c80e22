//! What lies at the addresses outside the live `malloc` blocks. Each claim rests on something that the scan found.

use super::footprints::HEADER_BYTES;
use crate::model::rss_parts::RssPart;
use crate::replay::{GlibcHeap, RangeMap, Scan, ScannedPages};
use std::ops::Range;
use track_format::event::{MALLOC_HEAP, MMAP_HEAP};
use track_format::scan::MappingKind;

#[derive(Debug, Clone)]
pub enum Region {
    /// Whatever of these addresses is in no live block is free memory of glibc's. `malloc_trim` stops at `trim_end`.
    GlibcFree {
        extent: Range<u64>,
        trim_end: u64,
    },
    /// Another allocator's free memory, its rounding or its tables.
    Spare,
    Other(RssPart),
}

pub struct Regions<'a> {
    pages: &'a ScannedPages,
    has_unseen_blocks: bool,
    /// The program's own anonymous mappings.
    mapped: RangeMap,
    modules: RangeMap,
    /// The memory below the program break, if a replacement for `malloc` has blocks there.
    allocator_break: RangeMap,
}

/// A search through maps, which notes how far its answer holds.
struct Probe {
    address: u64,
    until: u64,
}

impl Probe {
    fn find<'a, T>(&mut self, map: &'a RangeMap<T>) -> Option<&'a (Range<u64>, T)> {
        let entry = map.onwards(self.address).first()?;
        let is_inside = entry.0.start <= self.address;
        self.until = self.until.min(if is_inside { entry.0.end } else { entry.0.start });
        is_inside.then_some(entry)
    }

    fn is_in(&mut self, map: &RangeMap) -> bool {
        self.find(map).is_some()
    }
}

impl<'a> Regions<'a> {
    pub fn new(scan: &'a Scan, pages: &'a ScannedPages) -> Self {
        let blocks = &scan.blocks;
        let mappings = (0..blocks.count()).filter(|&block| blocks.origin(block).handle == MMAP_HEAP);
        let has_malloc_block = |range: &Range<u64>| {
            let last = blocks.last_among(blocks.candidates(range.end - 1), range.end - 1);
            let inside = (0..last.map_or(0, |last| last + 1)).rev().take_while(|&it| blocks.start(it) >= range.start);
            inside.into_iter().any(|block| blocks.origin(block).handle == MALLOC_HEAP)
        };
        let breaks = pages.mappings.entries().iter().filter(|(_, mapping)| mapping.kind == MappingKind::Break);
        let breaks = Vec::from_iter(breaks.map(|(range, _)| range.clone()));
        let is_allocators = !pages.has_glibc_malloc && breaks.iter().any(has_malloc_block);
        Self {
            pages,
            has_unseen_blocks: scan.has_unseen_blocks,
            mapped: mappings.map(|block| pages.pages_around(blocks.start(block)..blocks.end(block))).collect(),
            modules: scan.modules.values().map(|module| pages.pages_around(module.addresses.clone())).collect(),
            allocator_break: breaks.into_iter().filter(|_| is_allocators).collect(),
        }
    }

    /// The region that an address lies in, and an address up to which that goes on.
    pub fn at(&self, address: u64) -> (Region, u64) {
        let mut probe = Probe { address, until: u64::MAX };
        (self.find(&mut probe), probe.until)
    }

    fn find(&self, probe: &mut Probe) -> Region {
        let pages = self.pages;
        for (map, part) in [(&pages.recorder, RssPart::Recorder), (&pages.stacks, RssPart::Stack)] {
            if probe.is_in(map) {
                return Region::Other(part);
            }
        }
        if let Some((range, heap)) = probe.find(&pages.heaps) {
            return self.find_in_heap(probe, range, heap);
        }
        for (map, part) in [(&self.mapped, RssPart::Mmap), (&self.modules, RssPart::Static)] {
            if probe.is_in(map) {
                return Region::Other(part);
            }
        }
        if probe.is_in(&pages.mapped_chunks) {
            return Region::Other(RssPart::Inherited);
        }
        let mapped = probe.find(&pages.mappings).map(|(_, mapping)| part_of(mapping.kind));
        match mapped.unwrap_or(RssPart::Unexplained) {
            RssPart::Unexplained if probe.is_in(&pages.allocator) || probe.is_in(&self.allocator_break) => {
                if self.has_unseen_blocks { Region::Other(RssPart::Inherited) } else { Region::Spare }
            }
            part => Region::Other(part),
        }
    }

    fn find_in_heap(&self, probe: &mut Probe, range: &Range<u64>, heap: &GlibcHeap) -> Region {
        let mut extent = range.clone();
        if self.has_unseen_blocks {
            let Some((chunk, ())) = probe.find(&self.pages.free_chunks) else {
                return Region::Other(RssPart::Inherited);
            };
            extent = chunk.start..range.end.min(chunk.end + HEADER_BYTES);
        }
        // `malloc_trim` shortens only the main arena. The top of another reaches down to its last block or cached chunk.
        let trim_end = if heap.arena != 0 && heap.is_last && extent.end == range.end {
            self.pages.cached_chunks.below(range.end).map_or(0, |(chunk, ())| chunk.start)
        } else {
            extent.end
        };
        Region::GlibcFree { extent, trim_end }
    }
}

/// The part that has those pages of a mapping which nothing else claims.
pub fn part_of(kind: MappingKind) -> RssPart {
    match kind {
        MappingKind::Stack => RssPart::Stack,
        MappingKind::File => RssPart::File,
        MappingKind::Recorder => RssPart::Recorder,
        _ => RssPart::Unexplained,
    }
}
