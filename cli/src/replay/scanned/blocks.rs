//! The blocks of all heaps at one instant, in address order, and the way from an address to its block.

use crate::model::graph::{NO_VERTEX, Vertex};
use crate::model::heap_kind::HeapKind;
use crate::replay::blocks::end_of;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use track_format::event::{HeapId, StackId};

/// The size that stands for one which is kept in the block's origin.
pub(crate) const LARGE: u32 = u32::MAX;
/// Blocks that start further apart than this are indexed apart.
const SEGMENT_GAP: u64 = 1 << 20;
/// Heaps lie in one another no deeper than this, unless the trace is damaged.
const MAX_NESTING: usize = 64;

/// What the blocks of one stack in one heap share.
#[derive(Debug, Clone)]
pub(crate) struct BlockOrigin {
    pub handle: HeapId,
    pub heap: Arc<str>,
    pub kind: HeapKind,
    /// The account of their row.
    pub account: u32,
    pub stack: StackId,
    /// The size of its only block, if that is [`LARGE`].
    pub large_size: u64,
}

/// A block, with the position of its origin.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub start: u64,
    pub size: u32,
    pub origin: u32,
}

/// A dense run of blocks. Its addresses are cut into slots of one size, with about two blocks in each.
#[derive(Debug)]
struct Segment {
    base: u64,
    shift: u32,
    slots: Range<usize>,
}

/// A block's position here is its vertex in the scan's graph.
#[derive(Debug, Default)]
pub(crate) struct ScannedBlocks {
    entries: Vec<Entry>,
    pub origins: Vec<BlockOrigin>,
    /// For each block, the nearest that it starts in. It is empty if no blocks overlap.
    containers: Vec<Vertex>,
    segments: Vec<Segment>,
    /// The first block at or above each slot, and at last the count of blocks.
    slots: Vec<Vertex>,
}

impl ScannedBlocks {
    /// Takes the blocks of each heap in address order, a heap after those that it may be carved from.
    pub fn new(entries: Vec<Entry>, origins: Vec<BlockOrigin>) -> Self {
        let mut blocks = Self { entries, origins, ..Self::default() };
        // This only merges the heaps. It is stable, so of two equal ranges the backing comes first.
        blocks.entries.sort_by_key(|entry| (entry.start, Reverse(entry.size)));
        blocks.find_containers();
        blocks.build_index();
        blocks
    }

    fn find_containers(&mut self) {
        let mut open: Vec<Vertex> = Vec::new();
        for block in 0..self.count() {
            while open.pop_if(|outer| self.end(*outer) <= self.start(block)).is_some() {}
            if let Some(&outer) = open.last() {
                self.containers.resize(self.entries.len(), NO_VERTEX);
                self.containers[block as usize] = outer;
            }
            if open.len() < MAX_NESTING {
                open.push(block);
            }
        }
    }

    fn build_index(&mut self) {
        let mut first = 0;
        for run in self.entries.chunk_by(|low, high| high.start - low.start <= SEGMENT_GAP) {
            let base = run[0].start;
            let spacing = (run[run.len() - 1].start - base) / run.len() as u64;
            let shift = (2 * spacing).next_power_of_two().ilog2();
            let first_slot = self.slots.len();
            for (block, entry) in (first..).zip(run) {
                self.slots.resize(first_slot + ((entry.start - base) >> shift) as usize + 1, block);
            }
            self.segments.push(Segment { base, shift, slots: first_slot..self.slots.len() });
            first += run.len() as Vertex;
        }
        self.slots.push(first);
    }

    pub fn count(&self) -> Vertex {
        self.entries.len() as Vertex
    }

    #[inline]
    pub fn start(&self, block: Vertex) -> u64 {
        self.entries[block as usize].start
    }

    #[inline]
    pub fn size(&self, block: Vertex) -> u64 {
        let Entry { size, origin, .. } = self.entries[block as usize];
        if size == LARGE { self.origins[origin as usize].large_size } else { size.into() }
    }

    /// Where a block's addresses end. An empty block has its own.
    #[inline]
    pub fn end(&self, block: Vertex) -> u64 {
        end_of(self.start(block), self.size(block))
    }

    /// The position of a block's origin.
    #[inline]
    pub fn origin_id(&self, block: Vertex) -> u32 {
        self.entries[block as usize].origin
    }

    #[inline]
    pub fn origin(&self, block: Vertex) -> &BlockOrigin {
        &self.origins[self.origin_id(block) as usize]
    }

    /// The block of another heap that this one was carved from.
    #[inline]
    pub fn container(&self, block: Vertex) -> Option<Vertex> {
        self.containers.get(block as usize).copied().filter(|&outer| outer != NO_VERTEX)
    }

    /// The blocks that start in an address's slot. Those before them start below it, and those after them above.
    #[inline]
    pub fn candidates(&self, address: u64) -> Range<Vertex> {
        let Some(position) = self.segments.partition_point(|segment| segment.base <= address).checked_sub(1) else {
            return 0..0;
        };
        let Segment { base, shift, slots } = &self.segments[position];
        let slot = slots.start + ((address - base) >> shift).min(slots.len() as u64 - 1) as usize;
        self.slots[slot]..self.slots[slot + 1]
    }

    /// The last block that starts at or below an address, given its [`Self::candidates`].
    #[inline]
    pub fn last_among(&self, candidates: Range<Vertex>, address: u64) -> Option<Vertex> {
        let entries = &self.entries[candidates.start as usize..candidates.end as usize];
        (candidates.start + entries.partition_point(|entry| entry.start <= address) as Vertex).checked_sub(1)
    }

    /// The innermost block that holds an address, given the last one that starts at or below it.
    #[inline]
    pub fn innermost_from(&self, mut block: Vertex, address: u64) -> Option<Vertex> {
        while self.end(block) <= address {
            block = self.container(block)?;
        }
        Some(block)
    }

    /// The innermost block that holds an address.
    #[inline]
    pub fn holding(&self, address: u64) -> Option<Vertex> {
        self.innermost_from(self.last_among(self.candidates(address), address)?, address)
    }

    /// Whether any block has an address in the range.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let last = range.end.saturating_sub(1);
        self.holding(range.start).is_some()
            || self.last_among(self.candidates(last), last).is_some_and(|block| self.start(block) >= range.start)
    }
}
