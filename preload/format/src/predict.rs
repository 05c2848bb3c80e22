//! The guesses that packer and unpacker both make, so that a right one need not be written down.
//! They start afresh with each member, which keeps damage local and lets members be unpacked side by side.

use crate::event::StackId;

const CLASSES: usize = 256;
const STACK_SLOTS: usize = 4096;
/// The class of a block whose allocation is not in this member. No size has it.
const UNKNOWN_CLASS: u8 = 0;

/// Gives glibc's chunk size for a request. Other allocators only make the guesses worse.
#[inline]
fn footprint(size: u64) -> u64 {
    (size.wrapping_add(23) & !15).max(32)
}

#[inline]
fn class_of(size: u64) -> u8 {
    (footprint(size) / 16).min(CLASSES as u64 - 1) as u8
}

#[derive(Clone, Copy)]
pub struct PredictedBlock {
    pub address: u64,
    /// For a freed block: the position plus one of the block that was freed before it in its class, or 0.
    below: u32,
    class: u8,
}

#[derive(Clone, Copy, Default)]
struct StackHistory {
    next: StackId,
    size: u32,
}

pub struct Predictor {
    pub allocated: Vec<PredictedBlock>,
    pub freed: Vec<PredictedBlock>,
    /// For each class, the position plus one in `freed` of its top block, or 0.
    tops: [u32; CLASSES],
    stacks: Box<[StackHistory; STACK_SLOTS]>,
    pub last_stack: StackId,
    /// The end of the last block that was not a reused one.
    pub adjacent: u64,
    pub last_freed_position: u64,
    pub last_unknown_free: u64,
}

impl Predictor {
    pub fn new() -> Self {
        Self {
            allocated: Vec::new(),
            freed: Vec::new(),
            tops: [0; CLASSES],
            stacks: crate::table::filled(StackHistory::default()),
            last_stack: 0,
            adjacent: 0,
            last_freed_position: 0,
            last_unknown_free: 0,
        }
    }

    pub fn reset(&mut self) {
        if !self.allocated.is_empty() {
            self.stacks.fill(StackHistory::default());
        }
        self.allocated.clear();
        self.freed.clear();
        self.tops.fill(0);
        self.last_stack = 0;
        self.adjacent = 0;
        self.last_freed_position = 0;
        self.last_unknown_free = 0;
    }

    #[inline]
    pub fn expected_stack(&self) -> StackId {
        self.stacks[self.last_stack as usize % STACK_SLOTS].next
    }

    #[inline]
    pub fn expected_size(&self, stack: StackId) -> u64 {
        self.stacks[stack as usize % STACK_SLOTS].size.into()
    }

    #[inline]
    pub fn top_of_class(&self, size: u64) -> Option<u64> {
        let top = self.tops[usize::from(class_of(size))];
        self.freed.get((top as usize).wrapping_sub(1)).map(|block| block.address)
    }

    #[inline]
    pub fn pop_class(&mut self, size: u64) {
        let top = &mut self.tops[usize::from(class_of(size))];
        *top = self.freed.get((*top as usize).wrapping_sub(1)).map_or(0, |block| block.below);
    }

    #[inline]
    pub fn took_fresh(&mut self, address: u64, size: u64) {
        self.adjacent = address.wrapping_add(footprint(size));
    }

    #[inline(always)]
    pub fn allocate(&mut self, address: u64, size: u64, stack: StackId) {
        self.stacks[self.last_stack as usize % STACK_SLOTS].next = stack;
        self.stacks[stack as usize % STACK_SLOTS].size = size as u32;
        self.last_stack = stack;
        self.allocated.push(PredictedBlock { address, below: 0, class: class_of(size) });
    }

    /// Frees the block at this position in `allocated`, and gives its address.
    #[inline(always)]
    pub fn free_known(&mut self, position: u64) -> Option<u64> {
        let PredictedBlock { address, class, .. } = *self.allocated.get(position as usize)?;
        self.last_freed_position = position;
        self.push_freed(address, class);
        Some(address)
    }

    #[inline(always)]
    pub fn free_unknown(&mut self, address: u64) {
        self.last_unknown_free = address;
        self.push_freed(address, UNKNOWN_CLASS);
    }

    #[inline(always)]
    fn push_freed(&mut self, address: u64, class: u8) {
        let top = &mut self.tops[usize::from(class)];
        self.freed.push(PredictedBlock { address, below: *top, class });
        *top = self.freed.len() as u32;
    }
}
