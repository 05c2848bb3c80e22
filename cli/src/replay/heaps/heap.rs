//! All that can happen to the blocks of one heap.

use crate::model::heap_kind::HeapKind;
use crate::model::ids::Birth;
use crate::replay::blocks::{
    Backing, Began, Block, BlockStore, BlockTable, Ending, StoredBlock, UnallocatedCells, end_of,
};
use crate::replay::clock::Clock;
use crate::replay::gpu::ManagedBlockHistory;
use crate::replay::observer::{BlockEvent, Observer, ObserverState, Observers};
use crate::replay::stats::{Fault, Faults, HeapStats};
use std::sync::Arc;
use track_format::event::{HeapId, MMAP_HEAP};

/// What the heaps of one name share.
pub struct HeapLayer {
    pub stats: HeapStats,
    pub backing: Backing,
    pub faults: Faults,
}

/// What each handle has for itself.
#[derive(Default)]
pub struct AddressSpace {
    pub layer: usize,
    pub blocks: BlockStore,
    pub cells: UnallocatedCells,
    /// The number of gaps in the recording at which all its blocks were known. They stay known until the next gap.
    pub known_at_gap: Option<u64>,
}

/// What ordinary allocations and frees need of a heap.
pub trait CallTarget {
    fn stats(&mut self) -> &mut HeapStats;
    /// The heap's hash table, if it has one, whose slots can be fetched ahead.
    fn table(&self) -> Option<&BlockTable>;
    /// Whether a call with this address stands for one that failed, or that did nothing.
    fn ignores(&self, address: u64) -> bool;
    /// Makes a block live, in the place of any that were freed unseen.
    fn add(&mut self, address: u64, block: Block, how: Began, clock: &Clock);
    fn take(&mut self, address: u64, how: Ending, clock: &Clock) -> Option<Block>;
    /// Whether a free that found no block was announced.
    fn absorb(&mut self, address: u64) -> bool;
}

/// The malloc heap, while it is not sampled and nothing is asked of it but its figures.
pub struct PlainHeap<'a> {
    pub blocks: &'a mut BlockTable,
    pub stats: &'a mut HeapStats,
}

impl CallTarget for PlainHeap<'_> {
    #[inline(always)]
    fn stats(&mut self) -> &mut HeapStats {
        self.stats
    }

    #[inline(always)]
    fn table(&self) -> Option<&BlockTable> {
        Some(self.blocks)
    }

    #[inline(always)]
    fn ignores(&self, _: u64) -> bool {
        false
    }

    #[inline(always)]
    fn add(&mut self, address: u64, block: Block, how: Began, clock: &Clock) {
        if let Some(old) = self.blocks.insert(address, block) {
            self.stats.release(old, Ending::Overwritten, clock);
        }
        self.stats.hold_exact(block, how, clock);
    }

    #[inline(always)]
    fn take(&mut self, address: u64, how: Ending, clock: &Clock) -> Option<Block> {
        let block = self.blocks.remove(address)?;
        self.stats.release_exact(block, how, clock);
        Some(block)
    }

    #[inline(always)]
    fn absorb(&mut self, _: u64) -> bool {
        false
    }
}

/// Any heap, ready for any event.
pub struct HeapMut<'a> {
    pub(crate) id: HeapId,
    pub(crate) space: &'a mut AddressSpace,
    pub(crate) layer: &'a mut HeapLayer,
    /// The mappings and the malloc blocks, if this heap may lie in them.
    pub(crate) below: Option<[&'a mut BlockStore; 2]>,
    /// The history of managed blocks, if this heap may lie in managed memory.
    pub(crate) managed: Option<&'a mut ManagedBlockHistory>,
    pub(crate) watch: Option<&'a mut ObserverState>,
    /// Every live block is known, so a call for another is a mistake.
    pub(crate) knows_all: bool,
}

impl CallTarget for HeapMut<'_> {
    fn stats(&mut self) -> &mut HeapStats {
        &mut self.layer.stats
    }

    fn table(&self) -> Option<&BlockTable> {
        match &self.space.blocks {
            BlockStore::Hashed(table) | BlockStore::Indexed(table, _) => Some(table),
            BlockStore::Ordered(_) => None,
        }
    }

    fn ignores(&self, address: u64) -> bool {
        address == 0 && self.id > MMAP_HEAP
    }

    fn add(&mut self, address: u64, block: Block, how: Began, clock: &Clock) {
        let (kind, end) = (self.layer.stats.kind, end_of(address, block.size));
        if kind != HeapKind::Malloc && self.space.blocks.overlapping(address, end).next().is_some() {
            self.fault(Fault::Overlap, u64::from(kind != HeapKind::Mmap));
            self.make_room(address, end, clock);
        }
        self.insert(address, block.into(), how, clock);
    }

    fn take(&mut self, address: u64, how: Ending, clock: &Clock) -> Option<Block> {
        self.remove(address, how, clock).map(|piece| piece.block)
    }

    fn absorb(&mut self, address: u64) -> bool {
        self.space.cells.absorb(address)
    }
}

impl HeapMut<'_> {
    pub fn fault(&mut self, fault: Fault, count: u64) {
        let expected = !self.knows_all && matches!(fault, Fault::UnknownFree | Fault::UnknownBlock);
        if count != 0 && !expected {
            *self.layer.faults.entry(fault).or_default() += count;
        }
    }

    fn notify(&mut self, address: u64, block: Block, clock: &Clock, news: impl FnOnce(&mut Observers, &BlockEvent)) {
        if let Some(watch) = &mut self.watch {
            let (observer, event) = watch.event_for((self.id, &self.layer.stats), address, block, clock);
            news(observer, &event);
        }
    }

    fn insert(&mut self, address: u64, mut piece: StoredBlock, how: Began, clock: &Clock) {
        // Only malloc's blocks are not kept from overlapping. No range holds the very last address.
        if self.layer.stats.kind == HeapKind::Malloc || address == u64::MAX {
            self.remove(address, Ending::Overwritten, clock);
        }
        let HeapLayer { stats, backing, .. } = &mut *self.layer;
        let below = self.below.iter_mut().flatten().find_map(|blocks| blocks.holding(address));
        piece.backing_id = below.map(|below| backing.enter(below, address, piece.block.size, &mut stats.fullness));
        self.space.blocks.insert(address, piece);
        stats.hold(piece.block, how, clock);
        if let Some(managed) = &mut self.managed {
            managed.begin(self.space.layer, stats.kind, address, piece.block);
        }
        self.notify(address, piece.block, clock, |observer, block| observer.began(block, how));
    }

    fn remove(&mut self, address: u64, how: Ending, clock: &Clock) -> Option<StoredBlock> {
        let piece = self.space.blocks.remove(address)?;
        self.release(address, piece, how, clock);
        Some(piece)
    }

    fn release(&mut self, address: u64, piece: StoredBlock, how: Ending, clock: &Clock) {
        let HeapLayer { stats, backing, .. } = &mut *self.layer;
        if let Some(backing_id) = piece.backing_id {
            backing.leave(backing_id, address, piece.block.size, &mut stats.fullness);
        }
        stats.release(piece.block, how, clock);
        if let Some(managed) = &mut self.managed {
            managed.end(self.space.layer, stats.kind, address, piece.block);
        }
        self.notify(address, piece.block, clock, |observer, block| observer.ended(block, how));
    }

    /// Pages lose only the bytes that are covered. Objects are lost whole.
    pub fn make_room(&mut self, start: u64, end: u64, clock: &Clock) {
        if matches!(self.layer.stats.kind, HeapKind::Mmap | HeapKind::Pages) {
            self.cut(start, end, Ending::Overwritten, clock);
        } else {
            for (address, _) in self.space.blocks.overlapping(start, end).collect::<Vec<_>>() {
                self.remove(address, Ending::Overwritten, clock);
            }
        }
    }

    /// Puts these parts of a block, each an address and a size, in its place.
    fn divide(&mut self, address: u64, block: Block, parts: [(u64, u64); 2], clock: &Clock) {
        self.remove(address, Ending::Cut, clock);
        for (address, size) in parts.into_iter().filter(|&(_, size)| size != 0) {
            self.insert(address, StoredBlock { altered: true, ..Block { size, ..block }.into() }, Began::Cut, clock);
        }
    }

    /// Ends every byte in `start..end`, and gives the blocks of which nothing is left.
    pub fn cut(&mut self, start: u64, end: u64, how: Ending, clock: &Clock) -> Vec<Block> {
        self.space.cells.remove(start, end);
        let mut gone = Vec::new();
        for (address, block) in self.space.blocks.overlapping(start, end).collect::<Vec<_>>() {
            match (start.saturating_sub(address), address.saturating_add(block.size).saturating_sub(end)) {
                (0, 0) => gone.extend(self.take(address, how, clock)),
                (head, tail) => self.divide(address, block, [(address, head), (end, tail)], clock),
            }
        }
        gone
    }

    /// Empties the heap, and gives the block of this birth if there was one.
    pub fn clear(&mut self, wanted: Birth, clock: &Clock) -> Option<Block> {
        self.space.cells = UnallocatedCells::default();
        let mut found = None;
        for (address, piece) in std::mem::take(&mut self.space.blocks).iter() {
            self.release(address, piece, Ending::Cleared, clock);
            found = found.or((piece.block.birth == wanted).then_some(piece.block));
        }
        found
    }

    pub fn split(&mut self, address: u64, old_size: u64, new_size: u64, clock: &Clock) {
        let block = self.space.blocks.order().get(&address).map(|piece| piece.block);
        match (block, address.checked_add(new_size).filter(|_| new_size <= old_size)) {
            (_, None) => self.fault(Fault::BadSize, 1),
            (None, _) => self.fault(Fault::UnknownBlock, 1),
            // The tail is the whole block, or nothing.
            _ if new_size == 0 || new_size == old_size => {}
            // The allocator rounded the size that it now gives, so the tail that it will free was never recorded.
            (Some(block), Some(tail)) if new_size >= block.size => self.space.cells.add(tail, end_of(tail, 1), 1),
            (Some(block), Some(tail)) => {
                self.divide(address, block, [(address, new_size), (tail, block.size - new_size)], clock);
            }
        }
    }

    pub fn add_cells(&mut self, begin: u64, end: u64, cell: u64) {
        if cell == 0 || end < begin {
            return self.fault(Fault::BadSize, 1);
        }
        self.space.cells.add(begin, end, cell);
    }

    pub fn move_block(&mut self, from: u64, to: u64, size: u64, clock: &Clock) {
        if from == to {
            return;
        }
        let (size, moved) = (size.min(Block::MAX_SIZE), self.remove(from, Ending::Moved, clock));
        self.make_room(to, end_of(to, size), clock);
        let Some(StoredBlock { block, altered, .. }) = moved else { return self.fault(Fault::UnknownBlock, 1) };
        let piece = StoredBlock { altered: altered || size != block.size, ..Block { size, ..block }.into() };
        self.insert(to, piece, Began::Moved, clock);
    }

    /// Names the block that holds the address. A program can name a block only once it has it, so the first name
    /// counts from the allocation on.
    pub fn name(&mut self, address: u64, name: Arc<str>, clock: &Clock) {
        let AddressSpace { blocks, .. } = &mut *self.space;
        let found = blocks.holding(address).and_then(|(start, _)| Some((start, blocks.remove(start)?)));
        let Some((start, mut piece)) = found else { return self.fault(Fault::UnknownBlock, 1) };
        let is_first = self.layer.stats.owner_of(piece.block.account).2.is_none();
        piece.block.account = self.layer.stats.rename(piece.block, name, !piece.altered);
        blocks.insert(start, piece);
        if let Some(managed) = &mut self.managed {
            managed.rename(self.space.layer, start, piece.block, is_first);
        }
        self.notify(start, piece.block, clock, |observer, block| observer.named(block));
    }

    pub fn holds(&mut self, address: u64) -> bool {
        self.space.blocks.holding(address).is_some()
    }
}
