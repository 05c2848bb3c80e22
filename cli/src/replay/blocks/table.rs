//! The live blocks of one heap, by address.
//!
//! Programs work on few parts of their heap at a time. One large hash table would scatter that over all its pages, and
//! spend most of its time on cache misses and address translation. So each region of addresses has a small table.

use super::block::Block;
use super::region::{Bucket, Offset, Region};

/// The number of an address's region, and its place in that.
#[inline(always)]
fn split(address: u64) -> (u64, Offset) {
    (address >> Offset::BITS, address as Offset)
}

/// The size from which a block covers the whole of the region after its own.
pub const LARGE_BLOCK_BYTES: u64 = 2 << Offset::BITS;

/// The number of buckets that are not worth tidying, and that stay in the processor's nearer caches.
const FEW_BUCKETS: usize = 4096;
/// The number of an unused directory entry. No address has this region.
const VACANT: u64 = u64::MAX;

pub struct BlockTable {
    /// The regions with their numbers: a hash table that probes linearly, and is at most half full.
    directory: Vec<(u64, Region)>,
    regions: usize,
    count: usize,
    buckets: usize,
    /// How many buckets there were after the latest tidying.
    tidy_buckets: usize,
}

impl Default for BlockTable {
    fn default() -> Self {
        Self { directory: vec![(VACANT, Region::default())], regions: 0, count: 0, buckets: 0, tidy_buckets: 0 }
    }
}

impl BlockTable {
    /// Where the region is in the directory, or else where it belongs.
    #[inline(always)]
    fn position_of(&self, number: u64) -> Result<usize, usize> {
        let hash = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut position = ((u128::from(hash) * self.directory.len() as u128) >> u64::BITS) as usize;
        loop {
            match self.directory.get(position) {
                Some(entry) if entry.0 == number => return Ok(position),
                Some((VACANT, _)) => return Err(position),
                Some(_) => position += 1,
                None => position = 0,
            }
        }
    }

    #[inline(always)]
    fn region(&self, number: u64) -> Option<&Region> {
        Some(&self.directory[self.position_of(number).ok()?].1)
    }

    #[inline(always)]
    fn region_mut(&mut self, number: u64) -> Option<&mut Region> {
        let position = self.position_of(number).ok()?;
        Some(&mut self.directory[position].1)
    }

    /// Gives the block that was at this address, if any.
    #[inline(always)]
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        let (number, offset) = split(address);
        let region = match self.region_mut(number) {
            Some(region) if region.has_room() => region,
            _ => self.make_room(number),
        };
        let old = region.insert(offset, block.pack());
        self.count += usize::from(old.is_none());
        old.map(Block::unpack)
    }

    #[cold]
    fn make_room(&mut self, number: u64) -> &mut Region {
        if self.buckets > self.tidy_buckets / 8 * 9 + FEW_BUCKETS || 2 * (self.regions + 1) > self.directory.len() {
            self.tidy();
        }
        let position = self.position_of(number).unwrap_or_else(|vacant| self.enter(vacant, number, Region::default()));
        let (_, region) = &mut self.directory[position];
        self.buckets -= region.buckets();
        region.refit();
        self.buckets += region.buckets();
        region
    }

    fn enter(&mut self, vacant: usize, number: u64, region: Region) -> usize {
        self.regions += 1;
        self.buckets += region.buckets();
        self.directory[vacant] = (number, region);
        vacant
    }

    /// Takes back what removals have left empty. They do not do so themselves, since the room is mostly used again.
    fn tidy(&mut self) {
        const SPARE_REGIONS: usize = 16;
        let kept = self.directory.iter().filter(|(_, region)| !region.is_empty()).count();
        let vacant = std::iter::repeat_with(|| (VACANT, Region::default())).take(4 * (kept + SPARE_REGIONS));
        let old = std::mem::replace(&mut self.directory, vacant.collect());
        self.regions = 0;
        self.buckets = 0;
        for (number, mut region) in old.into_iter().filter(|(_, region)| !region.is_empty()) {
            if region.is_sparse() {
                region.refit();
            }
            let (Ok(position) | Err(position)) = self.position_of(number);
            self.enter(position, number, region);
        }
        self.tidy_buckets = self.buckets;
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let (number, offset) = split(address);
        let value = self.region_mut(number)?.remove(offset)?;
        self.count -= 1;
        Some(Block::unpack(value))
    }

    pub fn get(&self, address: u64) -> Option<Block> {
        let (number, offset) = split(address);
        self.region(number)?.get(offset).map(Block::unpack)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The table's memory in bytes: the most that so many blocks take if they lie close together, or what they do take
    /// if that is more.
    pub fn footprint(&self) -> usize {
        (self.buckets * size_of::<Bucket>() + size_of_val(&self.directory[..])).max(self.count * 48)
    }

    /// Whether the table has outgrown the processor's nearer caches.
    pub fn is_large(&self) -> bool {
        self.buckets > FEW_BUCKETS
    }

    /// Starts loading the place of an address that will soon be inserted or removed.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        let (number, offset) = split(address);
        if let Some(region) = self.region(number) {
            region.prefetch(offset);
        }
    }

    /// Shows each block with its address, the lowest first. It sorts one region at a time.
    pub fn for_each_in_order(&self, mut visit: impl FnMut(u64, Block)) {
        let mut regions: Vec<_> = self.directory.iter().filter(|(_, region)| !region.is_empty()).collect();
        regions.sort_unstable_by_key(|(number, _)| *number);
        let mut blocks = Vec::new();
        for (number, region) in regions {
            blocks.extend(region.iter());
            blocks.sort_unstable_by_key(|&(offset, _)| offset);
            for (offset, value) in blocks.drain(..) {
                visit(number << Offset::BITS | u64::from(offset), Block::unpack(value));
            }
        }
    }

    /// The last block of each region that an empty one follows, in no order. Every large block is among them.
    pub fn landmarks(&self) -> impl Iterator<Item = (u64, Block)> {
        let is_last = |(number, region): &&(u64, Region)| {
            !region.is_empty() && self.region(number + 1).is_none_or(Region::is_empty)
        };
        self.directory.iter().filter(is_last).filter_map(|(number, region)| {
            let (offset, value) = region.iter().max_by_key(|&(offset, _)| offset)?;
            Some((number << Offset::BITS | u64::from(offset), Block::unpack(value)))
        })
    }

    /// Each block with its address, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Block)> {
        self.directory.iter().flat_map(|(number, region)| {
            region.iter().map(move |(offset, value)| (number << Offset::BITS | u64::from(offset), Block::unpack(value)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ids::Birth;
    use std::collections::HashMap;

    fn hash(number: u64) -> u64 {
        let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    }

    fn block(birth: Birth) -> Block {
        let random = hash(hash(birth));
        Block { size: random & Block::MAX_SIZE, birth, account: (random >> 20) as u32 }
    }

    #[test]
    fn it_agrees_with_a_hash_map_through_growth_and_removal() {
        for (step, places) in [(16, 100_000), (1, 70_000), (4096, 20_000), (0x1234_5678_9abc_def1_u64, 20_000)] {
            let (mut table, mut model) = (BlockTable::default(), HashMap::new());
            for birth in 1..places * 2 {
                let random = hash(hash(birth));
                let address = ((random >> 32) % places).wrapping_mul(step);
                assert_eq!(table.get(address), model.get(&address).copied());
                if random.is_multiple_of(4) {
                    assert_eq!(table.remove(address), model.remove(&address));
                } else {
                    assert_eq!(table.insert(address, block(birth)), model.insert(address, block(birth)));
                }
            }
            assert_eq!(table.count(), model.len());
            assert_eq!(table.iter().collect::<HashMap<_, _>>(), model);
        }
    }

    #[test]
    fn a_heap_that_moves_on_and_leaves_stragglers_takes_room_only_for_its_live_blocks() {
        const LIVE: u64 = 20_000;
        let mut table = BlockTable::default();
        for birth in 1..LIVE * 15 {
            table.insert(birth * 48, block(birth));
            if let Some(old) = birth.checked_sub(LIVE).filter(|old| !old.is_multiple_of(100)) {
                assert_eq!(table.remove(old * 48), Some(block(old)));
            }
            assert!(table.footprint() <= table.count() * 48 + (FEW_BUCKETS + 256) * size_of::<Bucket>());
        }
        assert!((100..LIVE * 14).step_by(100).all(|birth| table.get(birth * 48) == Some(block(birth))));
    }
}
