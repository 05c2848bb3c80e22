//! The path that nearly every event takes: allocations, frees and changes of thread.

use super::blocks::{Birth, Block};
use super::heaps::Heap;
use super::ledger::{Clock, Ledger};
use super::ranges::Ranges;
use super::stacks::Renumbering;
use hashbrown::HashMap;
use track_format::event::{Event, StackId, ThreadId};

/// How many events ahead a block's slot is fetched.
const PREFETCH_DISTANCE: usize = 12;

#[derive(Default)]
struct Thread {
    /// The block that the thread's latest event allocated; 0 if that event was a free.
    just_allocated: Birth,
    /// The address and the block that it has passed to `realloc`.
    reallocating: Option<(u64, Block)>,
    /// Its next mapping is the new place of one that was not recorded.
    remaps_unknown: bool,
}

pub struct Calls {
    pub clock: Clock,
    /// The latest allocation before the window opened.
    pub opened_at: Birth,
    /// Frees of blocks that were not live, since this was last reset.
    pub unknown_frees: u64,
    threads: Vec<Thread>,
    positions: HashMap<ThreadId, usize>,
    current: usize,
    by_thread: bool,
    /// The current thread if threads are kept apart, else 0.
    owner: ThreadId,
}

impl Calls {
    pub fn new(clock: Clock, by_thread: bool) -> Self {
        let (threads, positions) = (vec![Thread::default()], HashMap::from([(0, 0)]));
        Self { clock, opened_at: 0, unknown_frees: 0, threads, positions, current: 0, by_thread, owner: 0 }
    }

    #[inline]
    pub fn switch_to(&mut self, thread: ThreadId) {
        self.current = *self.positions.entry(thread).or_insert(self.threads.len());
        if self.current == self.threads.len() {
            self.threads.push(Thread::default());
        }
        self.owner = if self.by_thread { thread } else { 0 };
    }

    /// Applies events up to the first tick, note or change of heap, or until the birth `last`.
    /// Gives how many it applied.
    pub fn apply(&mut self, heap: &mut Heap, events: &[Event], stacks: Renumbering, last: Birth) -> usize {
        let prefetch = heap.blocks.is_large();
        for (position, &event) in events.iter().enumerate() {
            if prefetch
                && let Some(Event::Alloc { address, .. } | Event::Free { address }) =
                    events.get(position + PREFETCH_DISTANCE)
            {
                heap.blocks.prefetch(*address);
            }
            match event {
                Event::Alloc { address, size, stack } | Event::Realloc { address, size, stack } => {
                    if matches!(event, Event::Realloc { .. }) {
                        self.end_realloc(heap);
                    }
                    self.allocate(heap, address, size, stacks.apply(stack));
                    if self.clock.birth == last {
                        return position + 1;
                    }
                }
                Event::Free { address } => {
                    let block = self.take(heap, address);
                    self.count_free(heap, block);
                }
                Event::ReallocBegin { address } => {
                    self.threads[self.current].reallocating = self.take(heap, address).map(|block| (address, block));
                }
                Event::ReallocFreed => self.end_realloc(heap),
                Event::ReallocFailed => {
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
    fn allocate(&mut self, heap: &mut Heap, address: u64, size: u64, stack: StackId) {
        self.clock.birth += 1;
        let account = heap.ledger.account(stack, self.owner);
        let block = Block { size: size.min(Block::MAX_SIZE), birth: self.clock.birth, account };
        heap.place(address, block);
        heap.ledger.allocate(block, &self.clock);
        self.threads[self.current].just_allocated = block.birth;
    }

    #[inline(always)]
    fn take(&mut self, heap: &mut Heap, address: u64) -> Option<Block> {
        let block = heap.take(address);
        self.unknown_frees += u64::from(block.is_none());
        block
    }

    #[inline(always)]
    fn count_free(&mut self, heap: &mut Heap, block: Option<Block>) {
        let just_allocated = std::mem::take(&mut self.threads[self.current].just_allocated);
        if let Some(block) = block.filter(|block| block.birth == just_allocated && block.birth > self.opened_at) {
            heap.ledger.count_temporary(block);
        }
    }

    fn end_realloc(&mut self, heap: &mut Heap) {
        let old = self.threads[self.current].reallocating.take();
        self.count_free(heap, old.map(|(_, block)| block));
    }

    fn undo_realloc(&mut self, heap: &mut Heap, thread: usize) {
        if let Some((address, block)) = self.threads[thread].reallocating.take() {
            // The block keeps its own birth, but its return may be the peak, which needs a number too.
            self.clock.birth += 1;
            heap.place(address, block);
            heap.ledger.hold(block, &self.clock);
        }
    }

    /// A mapping takes the place of any that it covers, which were unmapped unseen.
    pub fn map(&mut self, (ranges, ledger): (&mut Ranges, &mut Ledger), address: u64, size: u64, stack: StackId) {
        let size = size.min(Block::MAX_SIZE);
        ranges.cut(address, address.saturating_add(size.max(1)), ledger);
        if !std::mem::take(&mut self.threads[self.current].remaps_unknown) {
            self.clock.birth += 1;
            let block = Block { size, birth: self.clock.birth, account: ledger.account(stack, self.owner) };
            ranges.insert(address, block).into_iter().for_each(|old| ledger.release(old));
            ledger.allocate(block, &self.clock);
            self.threads[self.current].just_allocated = block.birth;
        }
    }

    pub fn unmap(&mut self, (ranges, ledger): (&mut Ranges, &mut Ledger), address: u64, size: u64) {
        let just_allocated = std::mem::take(&mut self.threads[self.current].just_allocated);
        let gone = ranges.cut(address, address.saturating_add(size), ledger);
        if let Some(&block) = gone.iter().find(|block| block.birth == just_allocated && block.birth > self.opened_at) {
            ledger.count_temporary(block);
        }
    }

    pub fn remap(&mut self, mappings: (&mut Ranges, &mut Ledger), address: u64, size: u64) {
        let unknown = mappings.0.overlapping(address, address.saturating_add(1)).next().is_none();
        self.threads[self.current].remaps_unknown = unknown;
        self.unmap(mappings, address, size);
    }

    /// Puts back the blocks of the `realloc` calls that never returned.
    pub fn abandon_reallocs(&mut self, malloc: &mut Heap) {
        (0..self.threads.len()).for_each(|thread| self.undo_realloc(malloc, thread));
    }
}
