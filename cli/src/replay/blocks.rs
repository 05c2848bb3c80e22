//! The live blocks of one heap, by address.
//!
//! A general hash map doubles, keeps tombstones, and holds both tables while it grows. This one probes linearly,
//! closes gaps on removal and grows one shard at a time by two fifths, so a block never costs more than 47 bytes.

/// Counts from 1 each time that a process's live bytes may rise, in any heap. It orders a block against any moment.
pub type Birth = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Block {
    /// At most [`Block::MAX_SIZE`].
    pub size: u64,
    pub birth: Birth,
    /// The counters that it is charged to, in its heap's ledger.
    pub account: u32,
}

const FIELD_BITS: u32 = 48;
const FIELD_MASK: u64 = (1 << FIELD_BITS) - 1;

/// The address, then the size and the birth, each with half of the account above it. All zero when empty.
type Slot = [u64; 3];

impl Block {
    /// More than an address space holds.
    pub const MAX_SIZE: u64 = FIELD_MASK;

    #[inline]
    fn pack(self, address: u64) -> Slot {
        let account = u64::from(self.account);
        [address, self.size | account << FIELD_BITS, self.birth | account >> 16 << FIELD_BITS]
    }

    #[inline]
    fn unpack([_, size, birth]: Slot) -> Self {
        let account = (size >> FIELD_BITS | birth >> FIELD_BITS << 16) as u32;
        Self { size: size & FIELD_MASK, birth: birth & FIELD_MASK, account }
    }
}

#[inline]
fn is_empty(slot: &Slot) -> bool {
    slot[2] == 0
}

const SHARD_BITS: u32 = 4;
/// Up to this many slots a shard is kept sparse, since speed then matters more than memory.
const SMALL_SHARD: usize = 16 << 10;

#[inline]
fn hash(address: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = address.wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD)
}

#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> (u64::BITS - SHARD_BITS)) as usize
}

/// Probes land anywhere, so a large table spends most of its time on address translation unless its pages are huge.
fn empty_slots(length: usize) -> Vec<Slot> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut slots = vec![[0; 3]; length];
    let start = slots.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let whole_pages = size_of_val(&slots[..]).saturating_sub(skipped) / HUGE_PAGE;
    if whole_pages != 0 {
        // SAFETY: the range lies inside `slots`, and this advice does not change its contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
    slots
}

#[derive(Default)]
struct Shard {
    slots: Vec<Slot>,
    /// How many more blocks fit before it grows. Some slot is always empty, which ends every probe.
    room: usize,
}

impl Shard {
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash << SHARD_BITS) * self.slots.len() as u128) >> u64::BITS) as usize
    }

    #[inline]
    fn after(&self, position: usize) -> usize {
        if position + 1 == self.slots.len() { 0 } else { position + 1 }
    }

    /// The slot that holds the address, or the empty one where it belongs.
    #[inline]
    fn probe(&self, address: u64, hash: u64) -> usize {
        let mut position = self.home(hash);
        while !is_empty(&self.slots[position]) && self.slots[position][0] != address {
            position = self.after(position);
        }
        position
    }

    fn capacity(slots: usize) -> usize {
        if slots <= SMALL_SHARD { slots / 4 } else { slots / 4 * 3 }
    }

    #[cold]
    fn grow(&mut self) {
        let old = self.slots.len();
        let length = if old < SMALL_SHARD { (old * 2).max(16) } else { old / 5 * 7 };
        self.room = Self::capacity(length);
        for slot in std::mem::replace(&mut self.slots, empty_slots(length)) {
            if !is_empty(&slot) {
                let position = self.probe(slot[0], hash(slot[0]));
                self.slots[position] = slot;
                self.room -= 1;
            }
        }
    }

    /// Empties a slot, and moves back each later block that could otherwise not be found.
    #[inline]
    fn vacate(&mut self, mut gap: usize) {
        let mut position = self.after(gap);
        while !is_empty(&self.slots[position]) {
            let slot = self.slots[position];
            // Wrapping differences order the slots as they lie behind `position`, round the end of the table too.
            if position.wrapping_sub(self.home(hash(slot[0]))) >= position.wrapping_sub(gap) {
                self.slots[gap] = slot;
                gap = position;
            }
            position = self.after(position);
        }
        self.slots[gap] = [0; 3];
        self.room += 1;
    }
}

pub struct BlockTable {
    shards: Box<[Shard; 1 << SHARD_BITS]>,
}

impl Default for BlockTable {
    fn default() -> Self {
        Self { shards: Box::new(std::array::from_fn(|_| Shard::default())) }
    }
}

impl BlockTable {
    /// Gives the block that was at this address, if any.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        let hash = hash(address);
        let shard = &mut self.shards[shard_of(hash)];
        if shard.room == 0 {
            shard.grow();
        }
        let position = shard.probe(address, hash);
        let old = std::mem::replace(&mut shard.slots[position], block.pack(address));
        if is_empty(&old) {
            shard.room -= 1;
            return None;
        }
        Some(Block::unpack(old))
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let hash = hash(address);
        let shard = &mut self.shards[shard_of(hash)];
        if shard.slots.is_empty() {
            return None;
        }
        let position = shard.probe(address, hash);
        let slot = shard.slots[position];
        if is_empty(&slot) {
            return None;
        }
        shard.vacate(position);
        Some(Block::unpack(slot))
    }

    pub fn get(&self, address: u64) -> Option<Block> {
        let hash = hash(address);
        let shard = Some(&self.shards[shard_of(hash)]).filter(|shard| !shard.slots.is_empty())?;
        Some(shard.slots[shard.probe(address, hash)]).filter(|slot| !is_empty(slot)).map(Block::unpack)
    }

    pub fn count(&self) -> usize {
        self.shards.iter().map(|shard| Shard::capacity(shard.slots.len()) - shard.room).sum()
    }

    /// Whether the table has outgrown the processor's nearer caches.
    pub fn is_large(&self) -> bool {
        self.shards[0].slots.len() >= 2048
    }

    /// Starts loading the slot of an address that will soon be inserted or removed.
    #[inline]
    pub fn prefetch(&self, address: u64) {
        let hash = hash(address);
        let shard = &self.shards[shard_of(hash)];
        let home = shard.slots.as_ptr().wrapping_add(shard.home(hash));
        prefetch(home);
        // Most probes run on into the next cache line.
        prefetch(home.wrapping_byte_add(64));
    }

    /// Each block with its address, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Block)> {
        let slots = self.shards.iter().flat_map(|shard| &shard.slots);
        slots.filter(|slot| !is_empty(slot)).map(|&slot| (slot[0], Block::unpack(slot)))
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch(slot: *const Slot) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it does not fault on any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(slot.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const Slot) {}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn it_agrees_with_a_hash_map_through_growth_and_removal() {
        let (mut table, mut model) = (BlockTable::default(), HashMap::new());
        for birth in 1..400_000 {
            let random = hash(birth);
            let address = (random >> 40) % 200_000 * 16;
            if random.is_multiple_of(4) {
                assert_eq!(table.remove(address), model.remove(&address));
            } else {
                let block = Block { size: random & Block::MAX_SIZE, birth, account: (random >> 20) as u32 };
                assert_eq!(table.insert(address, block), model.insert(address, block));
            }
        }
        assert_eq!(table.count(), model.len());
        assert!(table.shards[0].slots.len() > SMALL_SHARD);
        assert_eq!(table.iter().collect::<HashMap<_, _>>(), model);
    }
}
