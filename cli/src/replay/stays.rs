//! Which block lay at an address of managed memory at an earlier time, for the records that come late.

use super::blocks::Block;
use super::store::end_of;
use super::summary::HeapKind;
use super::transfers::Share;
use std::collections::{BTreeMap, VecDeque};

/// How many stays that have ended are remembered. Records are some tenths of a second late.
const MAX_ENDED: usize = 1 << 18;
const STILL_THERE: u64 = u64::MAX;

/// Blocks of like size are kept together, which bounds how far before an address one that holds it can start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shelf {
    layer: usize,
    size_bits: u32,
}

/// The shelf, the block's start, and when the stay ended.
type Key = (Shelf, u64, u64);

#[derive(Clone, Copy)]
struct Stay {
    from_ns: u64,
    size: u64,
    account: u32,
}

#[derive(Default)]
pub struct Stays {
    /// When the changes that are being replayed were made.
    pub now_ns: u64,
    stays: BTreeMap<Key, Stay>,
    /// How many stays each has.
    shelves: BTreeMap<Shelf, usize>,
    /// Oldest first.
    ended: VecDeque<Key>,
    forgotten_until_ns: u64,
    /// The end of each live managed block, by its start.
    managed: BTreeMap<u64, u64>,
}

fn live_key(layer: usize, address: u64, block: Block) -> Key {
    (Shelf { layer, size_bits: block.size.max(1).ilog2() + 1 }, address, STILL_THERE)
}

impl Stays {
    /// Keeps only the blocks of managed memory, and those that the program's own heaps have inside it.
    pub fn begin(&mut self, layer: usize, kind: HeapKind, address: u64, block: Block) {
        if kind == HeapKind::Managed {
            self.managed.insert(address, end_of(address, block.size));
        }
        if self.managed.range(..=address).next_back().is_some_and(|(_, &end)| address < end) {
            let stay = Stay { from_ns: self.now_ns, size: block.size, account: block.account };
            self.insert(live_key(layer, address, block), stay);
        }
    }

    pub fn end(&mut self, layer: usize, kind: HeapKind, address: u64, block: Block) {
        if kind == HeapKind::Managed {
            self.managed.remove(&address);
        }
        let key = live_key(layer, address, block);
        if let Some(stay) = self.remove(key) {
            self.remember(key, stay);
        }
    }

    /// The block has a new account. A first name holds for its whole stay, and any other from now on.
    pub fn rename(&mut self, layer: usize, address: u64, block: Block, is_first: bool) {
        let key = live_key(layer, address, block);
        let Some(stay) = self.remove(key) else { return };
        let from_ns = if is_first { stay.from_ns } else { self.now_ns };
        self.insert(key, Stay { from_ns, account: block.account, ..stay });
        if !is_first {
            self.remember(key, stay);
        }
    }

    fn remember(&mut self, (shelf, address, _): Key, stay: Stay) {
        let key = (shelf, address, self.now_ns.min(STILL_THERE - 1));
        if stay.from_ns < key.2 {
            self.insert(key, stay);
            self.ended.push_back(key);
        }
        if let Some(oldest) = (self.ended.len() > MAX_ENDED).then(|| self.ended.pop_front()).flatten() {
            self.remove(oldest);
            self.forgotten_until_ns = oldest.2;
        }
    }

    fn insert(&mut self, key: Key, stay: Stay) {
        if self.stays.insert(key, stay).is_none() {
            *self.shelves.entry(key.0).or_default() += 1;
        }
    }

    fn remove(&mut self, key: Key) -> Option<Stay> {
        let (stay, count) = (self.stays.remove(&key)?, self.shelves.get_mut(&key.0)?);
        *count -= 1;
        if *count == 0 {
            self.shelves.remove(&key.0);
        }
        Some(stay)
    }

    pub fn count(&self) -> usize {
        self.stays.len()
    }

    /// False if a block of that time may have been forgotten.
    pub fn remembers(&self, time_ns: u64) -> bool {
        time_ns >= self.forgotten_until_ns
    }

    /// What each block had of `start..end` at that time.
    pub fn shares(&self, start: u64, end: u64, time_ns: u64) -> Vec<Share> {
        let (mut shares, later) = (Vec::new(), time_ns.saturating_add(1));
        for &shelf in self.shelves.keys() {
            let mut address = start.saturating_sub(1_u64.checked_shl(shelf.size_bits).unwrap_or(u64::MAX));
            // At each start, only the first stay that ends after that time can have held it.
            while let Some((&(_, found, until_ns), stay)) =
                self.stays.range((shelf, address, later)..).next().filter(|(key, _)| key.0 == shelf && key.1 < end)
            {
                address = found;
                if until_ns < later {
                    continue;
                }
                let bytes = found.saturating_add(stay.size).min(end).saturating_sub(found.max(start));
                if stay.from_ns <= time_ns && bytes != 0 {
                    shares.push(Share { layer: shelf.layer, account: stay.account, bytes });
                }
                address += 1;
            }
        }
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_what_was_forgotten_is_known() {
        let mut stays = Stays::default();
        for round in 0..MAX_ENDED as u64 + 10 {
            let block = Block { size: 4096, birth: round, account: round as u32 };
            stays.begin(2, HeapKind::Managed, 0x1000, block);
            stays.now_ns += 10;
            stays.end(2, HeapKind::Managed, 0x1000, block);
        }
        assert_eq!((stays.count(), stays.remembers(99), stays.remembers(100)), (MAX_ENDED, false, true));
        let accounts = |time_ns| Vec::from_iter(stays.shares(0x1800, 0x1900, time_ns).iter().map(|it| it.account));
        assert_eq!([99, 100, 109, 110].map(accounts), [vec![], vec![10], vec![10], vec![11]]);
    }
}
