//! A hash table for the blocks in 64 KiB of addresses.
//!
//! A bucket's keys are compared all at once, so an ordinary operation has no branch that is hard to predict. A full
//! bucket passes keys on to the next, and counts them, so that a removal neither moves anything nor leaves a mark.

pub type Offset = u16;
pub type Value = [u64; 2];

const SLOTS: usize = 14;
const ALL_SLOTS: u16 = (1 << SLOTS) - 1;
/// The mean number of blocks in a bucket after a refit, and at most.
const FITTED_LOAD: usize = 7;
const FULL_LOAD: usize = 12;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Bucket {
    offsets: [Offset; SLOTS],
    /// A bit for each slot, set if the slot is in use.
    used: u16,
    /// How many keys have gone past it, to a later bucket.
    passed: u16,
    values: [Value; SLOTS],
}

impl Bucket {
    #[inline(always)]
    fn slot_of(&self, offset: Offset) -> Option<usize> {
        let slot = (self.matches(offset) & self.used).trailing_zeros() as usize;
        (slot < SLOTS).then_some(slot)
    }

    /// A bit for each slot that has this offset, used or not. The bits above them mean nothing.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn matches(&self, offset: Offset) -> u16 {
        use std::arch::x86_64::*;
        let head = std::ptr::from_ref(self).cast::<__m128i>();
        // SAFETY: every x86-64 processor has these instructions, and the bucket starts with 32 bytes of plain numbers.
        unsafe {
            let compare = |half| _mm_cmpeq_epi16(_mm_loadu_si128(head.add(half)), _mm_set1_epi16(offset as i16));
            _mm_movemask_epi8(_mm_packs_epi16(compare(0), compare(1))) as u16
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn matches(&self, offset: Offset) -> u16 {
        self.offsets.iter().enumerate().fold(0, |bits, (slot, &own)| bits | u16::from(own == offset) << slot)
    }

    /// Tells whether there was room.
    #[inline(always)]
    fn put(&mut self, offset: Offset, value: Value) -> bool {
        let slot = self.used.trailing_ones() as usize;
        if slot < SLOTS {
            self.offsets[slot] = offset;
            self.values[slot] = value;
            self.used |= 1 << slot;
        }
        slot < SLOTS
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (Offset, Value)> {
        let mut left = self.used & ALL_SLOTS;
        std::iter::from_fn(move || {
            let slot = left.trailing_zeros() as usize;
            left &= left.wrapping_sub(1);
            Some((*self.offsets.get(slot)?, self.values[slot]))
        })
    }
}

/// The table of one region. It must be [fitted](Self::refit) before any other use.
#[derive(Default)]
pub struct Region {
    buckets: Box<[Bucket]>,
    count: usize,
}

impl Region {
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.count < self.buckets.len() * FULL_LOAD
    }

    pub fn is_sparse(&self) -> bool {
        self.buckets.len() > self.fitting_buckets() * 9 / 8
    }

    fn fitting_buckets(&self) -> usize {
        self.count / FITTED_LOAD + 1
    }

    /// Grows or shrinks to suit its blocks, with room for more.
    pub fn refit(&mut self) {
        let mut fitted = Self { buckets: vec![Bucket::default(); self.fitting_buckets()].into(), count: 0 };
        self.iter().for_each(|(offset, value)| fitted.add(offset, value));
        *self = fitted;
    }

    /// The golden ratio spreads evenly spaced offsets evenly. They are nearly all multiples of 16.
    #[inline(always)]
    fn home(&self, offset: Offset) -> usize {
        let hash = u32::from(offset.rotate_right(4)).wrapping_mul(0x9e37_79b9);
        ((u64::from(hash) * self.buckets.len() as u64) >> u32::BITS) as usize
    }

    /// The bucket and the slot.
    #[inline(always)]
    fn find(&self, offset: Offset) -> Option<(usize, usize)> {
        let home = self.home(offset);
        match self.buckets[home].slot_of(offset) {
            Some(slot) => Some((home, slot)),
            None if self.buckets[home].passed == 0 => None,
            None => self.find_after(home, offset),
        }
    }

    #[inline(never)]
    fn find_after(&self, home: usize, offset: Offset) -> Option<(usize, usize)> {
        for position in (home + 1..self.buckets.len()).chain(0..home) {
            match self.buckets[position].slot_of(offset) {
                None if self.buckets[position].passed != 0 => {}
                slot => return Some((position, slot?)),
            }
        }
        None
    }

    #[inline(always)]
    fn after(&self, position: usize) -> usize {
        if position + 1 == self.buckets.len() { 0 } else { position + 1 }
    }

    #[inline(always)]
    fn add(&mut self, offset: Offset, value: Value) {
        let mut position = self.home(offset);
        while !self.buckets[position].put(offset, value) {
            self.buckets[position].passed += 1;
            position = self.after(position);
        }
        self.count += 1;
    }

    /// Inserts a value, and gives the one that was there. The table must have room.
    #[inline(always)]
    pub fn insert(&mut self, offset: Offset, value: Value) -> Option<Value> {
        if let Some((position, slot)) = self.find(offset) {
            return Some(std::mem::replace(&mut self.buckets[position].values[slot], value));
        }
        self.add(offset, value);
        None
    }

    #[inline(always)]
    pub fn remove(&mut self, offset: Offset) -> Option<Value> {
        let (found, slot) = self.find(offset)?;
        let mut position = self.home(offset);
        while position != found {
            self.buckets[position].passed -= 1;
            position = self.after(position);
        }
        self.count -= 1;
        let bucket = &mut self.buckets[found];
        bucket.used &= !(1 << slot);
        Some(bucket.values[slot])
    }

    pub fn get(&self, offset: Offset) -> Option<Value> {
        self.find(offset).map(|(position, slot)| self.buckets[position].values[slot])
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (Offset, Value)> {
        self.buckets.iter().flat_map(Bucket::iter)
    }

    #[inline(always)]
    pub fn prefetch(&self, offset: Offset) {
        let bucket = self.buckets.as_ptr().wrapping_add(self.home(offset));
        for line in (0..size_of::<Bucket>()).step_by(64) {
            prefetch(bucket.wrapping_byte_add(line));
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch(line: *const Bucket) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it does not fault on any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const Bucket) {}
