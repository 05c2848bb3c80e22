//! The path that nearly every event takes: allocations, frees and changes of thread.

mod folding;

use super::heap::{CallTarget, HeapMut};
use crate::model::ids::{Birth, LATER_THREADS};
use crate::replay::blocks::{Began, Block, BlockTable, Ending, end_of};
use crate::replay::clock::Clock;
use crate::replay::stats::{CopyChains, ReallocChains, YoungBlocks};
use hashbrown::HashMap;
use std::ops::Range;
use track_format::event::{Event, StackId, ThreadId};

/// How many events ahead a block's slot is fetched.
const PREFETCH_DISTANCE: usize = 12;

#[derive(Default)]
struct ThreadState {
    /// The block that the thread's latest event allocated; 0 if that event was a free.
    just_allocated: Birth,
    /// Its latest block, where growth by copying is followed.
    latest: Option<Block>,
    /// The address and the block that it has passed to `realloc`.
    reallocating: Option<(u64, Block)>,
    /// Whether its next mapping is the new place of one that was not recorded.
    remaps_unknown: bool,
}

/// A `realloc` that had begun and not ended at a scan's instant.
pub struct ReallocInProgress {
    /// The latest birth before that scan.
    scan: Birth,
    thread: usize,
    pub old: Range<u64>,
    /// The new block, once the call has returned. It is empty if the call gave none.
    pub new: Option<Range<u64>>,
}

pub struct Calls {
    pub clock: Clock,
    /// Frees of blocks that were not live, since this was last reset.
    pub unknown_frees: u64,
    threads: Vec<ThreadState>,
    positions: HashMap<ThreadId, usize>,
    current: usize,
    chains: ReallocChains,
    copies: CopyChains,
    young: YoungBlocks,
    watched: Vec<ReallocInProgress>,
    pub by_thread: bool,
    /// The threads after this one are kept apart from the others, but not from each other.
    pub last_thread_apart: ThreadId,
    /// The current thread if threads are kept apart, else 0.
    owner: ThreadId,
}

impl Calls {
    pub fn new(clock: Clock, by_thread: bool) -> Self {
        let (threads, positions) = (vec![ThreadState::default()], HashMap::from([(0, 0)]));
        Self {
            clock,
            unknown_frees: 0,
            threads,
            positions,
            current: 0,
            chains: ReallocChains::default(),
            copies: CopyChains::default(),
            young: YoungBlocks::default(),
            watched: Vec::new(),
            by_thread,
            last_thread_apart: ThreadId::MAX,
            owner: 0,
        }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// About how many bytes it takes to know which blocks are young.
    pub fn young_bytes(&self) -> usize {
        self.young.footprint()
    }

    #[inline]
    pub fn switch_to(&mut self, thread: ThreadId) {
        self.current = *self.positions.entry(thread).or_insert(self.threads.len());
        if self.current == self.threads.len() {
            self.threads.push(ThreadState::default());
        }
        self.clock.thread = thread;
        let apart = if thread <= self.last_thread_apart { thread } else { LATER_THREADS };
        self.owner = if self.by_thread { apart } else { 0 };
    }

    /// Applies events up to the first tick, note or change of heap, or until the birth `last`.
    /// Gives how many it applied.
    #[inline(never)]
    pub fn apply(&mut self, heap: &mut impl CallTarget, events: &[Event], last: Birth) -> usize {
        let prefetch = heap.table().is_some_and(BlockTable::is_large);
        for (position, &event) in events.iter().enumerate() {
            if prefetch
                && let Some(table) = heap.table()
                && let Some(Event::Alloc { address, .. } | Event::Free { address }) =
                    events.get(position + PREFETCH_DISTANCE)
            {
                table.prefetch(*address);
            }
            match event {
                Event::Alloc { address, .. } | Event::Free { address } if heap.ignores(address) => {}
                Event::Alloc { address, size, stack } | Event::Realloc { address, size, stack } => {
                    if matches!(event, Event::Realloc { .. }) {
                        self.reallocate(heap, address, size, stack);
                    } else {
                        let block = self.allocate(heap, address, size, stack);
                        if heap.stats().follows_copies() {
                            self.copies.allocated(block, self.current);
                            self.threads[self.current].latest = Some(block);
                        }
                    }
                    if self.clock.birth == last {
                        return position + 1;
                    }
                }
                Event::Free { address } => {
                    let block = self.take(heap, address, Ending::Freed);
                    if let Some(old) = block.filter(|_| heap.stats().follows_copies()) {
                        self.follow_copy(heap, old);
                    }
                    self.count_free(heap, block);
                }
                Event::ReallocBegin { address } => {
                    let block = self.take(heap, address, Ending::Reallocated);
                    self.threads[self.current].reallocating = block.map(|block| (address, block));
                }
                Event::ReallocFreed => {
                    self.note_returned(0..0);
                    self.end_realloc(heap);
                }
                Event::ReallocFailed => {
                    self.note_returned(0..0);
                    self.undo_realloc(heap, self.current);
                    if self.clock.birth == last {
                        return position + 1;
                    }
                }
                Event::Thread(thread) => self.switch_to(thread),
                Event::Heap(_) | Event::Tick(_) | Event::Note(_) => return position,
            }
        }
        events.len()
    }

    #[inline(always)]
    fn allocate(&mut self, heap: &mut impl CallTarget, address: u64, size: u64, stack: StackId) -> Block {
        self.clock.birth += 1;
        let account = heap.stats().account(stack, self.owner);
        let block = Block { size: size.min(Block::MAX_SIZE), birth: self.clock.birth, account };
        heap.add(address, block, Began::Allocated, &self.clock);
        self.threads[self.current].just_allocated = block.birth;
        self.young.add(block.birth, self.current);
        block
    }

    #[inline(never)]
    fn reallocate(&mut self, heap: &mut impl CallTarget, address: u64, size: u64, stack: StackId) {
        self.note_returned(address..address.saturating_add(size));
        let (old, new) = (self.end_realloc(heap), self.allocate(heap, address, size, stack));
        let old = old.filter(|_| heap.stats().follows_chains());
        if let Some(call) = old.and_then(|old| self.chains.extend(old, (address, new), heap.table())) {
            heap.stats().count_growth(new, &call);
        }
    }

    #[inline]
    fn follow_copy(&mut self, heap: &mut impl CallTarget, old: Block) {
        let ThreadState { just_allocated, latest, .. } = self.threads[self.current];
        let just_allocated = latest.filter(|block| block.birth == just_allocated);
        if let Some((new, step)) = self.copies.freed(old, self.current, just_allocated) {
            heap.stats().count_copy(new, &step);
        }
    }

    #[inline(always)]
    fn take(&mut self, heap: &mut impl CallTarget, address: u64, how: Ending) -> Option<Block> {
        let block = heap.take(address, how, &self.clock);
        if block.is_none() && !heap.absorb(address) {
            self.unknown_frees += 1;
            heap.stats().count_unknown_free(address);
        }
        block
    }

    #[inline(always)]
    fn count_free(&mut self, heap: &mut impl CallTarget, block: Option<Block>) {
        let just_allocated = std::mem::take(&mut self.threads[self.current].just_allocated);
        if let Some(block) = block.filter(|block| block.birth == just_allocated) {
            heap.stats().count_temporary(block);
        }
        if let Some(block) = block {
            self.count_if_young(heap, block);
        }
    }

    #[inline(always)]
    fn count_if_young(&mut self, heap: &mut impl CallTarget, block: Block) {
        if self.young.remove(block.birth) {
            heap.stats().count_short_lived(block);
        }
    }

    fn end_realloc(&mut self, heap: &mut impl CallTarget) -> Option<(u64, Block)> {
        let old = self.threads[self.current].reallocating.take();
        self.count_free(heap, old.map(|(_, block)| block));
        if let Some((_, block)) = old {
            heap.stats().end_realloc(block, &self.clock);
        }
        old
    }

    fn undo_realloc(&mut self, heap: &mut impl CallTarget, thread: usize) {
        if let Some((address, block)) = self.threads[thread].reallocating.take() {
            // The block keeps its own birth, but its return may be the peak, which needs a number too.
            self.clock.birth += 1;
            heap.add(address, block, Began::Restored, &self.clock);
        }
    }

    /// Follows the `realloc` calls now in progress for a scan, and gives their old blocks. Of earlier scans' calls it
    /// keeps those of `kept`.
    pub fn watch_reallocs(&mut self, kept: Option<Birth>) -> Vec<Range<u64>> {
        self.watched.retain(|call| Some(call.scan) == kept);
        let mut old_blocks = Vec::new();
        for (thread, state) in self.threads.iter().enumerate() {
            let Some((address, block)) = state.reallocating else { continue };
            let (scan, old) = (self.clock.birth, address..address.saturating_add(block.size));
            old_blocks.push(old.clone());
            if kept != Some(scan) || !self.watched.iter().any(|call| call.thread == thread && call.new.is_none()) {
                self.watched.push(ReallocInProgress { scan, thread, old, new: None });
            }
        }
        old_blocks
    }

    /// The calls that were in progress at the scan after this birth.
    pub fn watched_reallocs(&self, scan: Birth) -> impl Iterator<Item = &ReallocInProgress> {
        self.watched.iter().filter(move |call| call.scan == scan)
    }

    #[inline]
    fn note_returned(&mut self, new: Range<u64>) {
        for call in self.watched.iter_mut().filter(|call| call.thread == self.current && call.new.is_none()) {
            call.new = Some(new.clone());
        }
    }

    /// Puts back the blocks of the `realloc` calls that never returned, unless a later block has their address.
    pub fn abandon_reallocs(&mut self, malloc: &mut HeapMut) {
        let threads = self.threads.iter().enumerate();
        let mut calls: Vec<_> = threads.filter_map(|(thread, state)| Some((thread, state.reallocating?))).collect();
        calls.sort_unstable_by_key(|&(_, (_, block))| std::cmp::Reverse(block.birth));
        for (thread, (address, block)) in calls {
            if malloc.space.blocks.get(address).is_none() {
                self.undo_realloc(malloc, thread);
            } else {
                self.threads[thread].reallocating = None;
                malloc.stats().end_realloc(block, &self.clock);
            }
        }
    }

    pub fn map(&mut self, mmap: &mut HeapMut, address: u64, size: u64, stack: StackId) {
        if std::mem::take(&mut self.threads[self.current].remaps_unknown) {
            mmap.make_room(address, end_of(address, size), &self.clock);
        } else {
            self.allocate(mmap, address, size, stack);
        }
    }

    pub fn remap(&mut self, mmap: &mut HeapMut, address: u64, size: u64) {
        self.threads[self.current].remaps_unknown = !mmap.holds(address);
        self.free_range(mmap, address, size);
    }

    pub fn free_range(&mut self, heap: &mut HeapMut, address: u64, size: u64) {
        let newest = self.threads[self.current].just_allocated;
        let gone = heap.cut(address, address.saturating_add(size), Ending::Freed, &self.clock);
        for &block in &gone {
            self.count_if_young(heap, block);
        }
        self.count_free(heap, gone.into_iter().find(|block| block.birth == newest));
    }

    pub fn free_all(&mut self, heap: &mut HeapMut) {
        for (_, piece) in heap.space.blocks.iter() {
            if self.young.remove(piece.block.birth) {
                heap.layer.stats.count_short_lived(piece.block);
            }
        }
        let newest = heap.clear(self.threads[self.current].just_allocated, &self.clock);
        self.count_free(heap, newest);
    }

    pub fn split(&mut self, heap: &mut HeapMut, address: u64, old_size: u64, new_size: u64) {
        self.threads[self.current].just_allocated = 0;
        heap.split(address, old_size, new_size, &self.clock);
    }

    pub fn move_block(&mut self, heap: &mut HeapMut, from: u64, to: u64, size: u64) {
        self.threads[self.current].just_allocated = 0;
        // The block may grow, and so make the peak.
        self.clock.birth += 1;
        heap.move_block(from, to, size, &self.clock);
    }
}
