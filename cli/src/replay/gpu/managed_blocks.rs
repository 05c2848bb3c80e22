//! Which block lay at an address of managed memory at an earlier time, for the records that come late.

use super::transfers::Share;
use crate::folded;
use crate::model::heap_kind::HeapKind;
use crate::replay::blocks::{Block, end_of};
use std::collections::{BTreeMap, VecDeque};

/// How many lifespans that have ended are remembered. Records are some tenths of a second late.
const MAX_ENDED: usize = 1 << 18;
const STILL_THERE: u64 = u64::MAX;

/// A group of blocks of one heap. Blocks of like size are kept together, which bounds how far before an address one
/// that holds it can start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SizeGroup {
    layer: usize,
    size_bits: u32,
}

/// The group, the block's start, and when the lifespan ended.
type LifespanKey = (SizeGroup, u64, u64);

#[derive(Clone, Copy)]
struct Lifespan {
    from_ns: u64,
    size: u64,
    account: u32,
}

#[derive(Default)]
pub struct ManagedBlockHistory {
    /// The time when the changes that are being replayed were made.
    pub now_ns: u64,
    lifespans: BTreeMap<LifespanKey, Lifespan>,
    /// How many lifespans each has.
    groups: BTreeMap<SizeGroup, usize>,
    /// The lifespans that have ended, oldest first.
    ended: VecDeque<LifespanKey>,
    forgotten_until_ns: u64,
    /// The end of each live managed block, by its start.
    managed: BTreeMap<u64, u64>,
}

fn live_key(layer: usize, address: u64, block: Block) -> LifespanKey {
    (SizeGroup { layer, size_bits: block.size.max(1).ilog2() + 1 }, address, STILL_THERE)
}

impl ManagedBlockHistory {
    /// Keeps only the blocks of managed memory, and those that the program's own heaps have inside it.
    pub fn begin(&mut self, layer: usize, kind: HeapKind, address: u64, block: Block) {
        if kind == HeapKind::Managed {
            self.managed.insert(address, end_of(address, block.size));
        }
        if self.managed.range(..=address).next_back().is_some_and(|(_, &end)| address < end) {
            let lifespan = Lifespan { from_ns: self.now_ns, size: block.size, account: block.account };
            self.insert(live_key(layer, address, block), lifespan);
        }
    }

    pub fn end(&mut self, layer: usize, kind: HeapKind, address: u64, block: Block) {
        if kind == HeapKind::Managed {
            self.managed.remove(&address);
        }
        let key = live_key(layer, address, block);
        if let Some(lifespan) = self.remove(key) {
            self.remember(key, lifespan);
        }
    }

    /// The block has a new account. A first name holds for its whole lifespan, and any other from now on.
    pub fn rename(&mut self, layer: usize, address: u64, block: Block, is_first: bool) {
        let key = live_key(layer, address, block);
        let Some(lifespan) = self.remove(key) else { return };
        let from_ns = if is_first { lifespan.from_ns } else { self.now_ns };
        self.insert(key, Lifespan { from_ns, account: block.account, ..lifespan });
        if !is_first {
            self.remember(key, lifespan);
        }
    }

    fn remember(&mut self, (group, address, _): LifespanKey, lifespan: Lifespan) {
        let key = (group, address, self.now_ns.min(STILL_THERE - 1));
        if lifespan.from_ns < key.2 {
            self.insert(key, lifespan);
            self.ended.push_back(key);
        }
        if let Some(oldest) = (self.ended.len() > MAX_ENDED).then(|| self.ended.pop_front()).flatten() {
            self.remove(oldest);
            self.forgotten_until_ns = oldest.2;
        }
    }

    fn insert(&mut self, key: LifespanKey, lifespan: Lifespan) {
        if self.lifespans.insert(key, lifespan).is_none() {
            *self.groups.entry(key.0).or_default() += 1;
        }
    }

    fn remove(&mut self, key: LifespanKey) -> Option<Lifespan> {
        let (lifespan, count) = (self.lifespans.remove(&key)?, self.groups.get_mut(&key.0)?);
        *count -= 1;
        if *count == 0 {
            self.groups.remove(&key.0);
        }
        Some(lifespan)
    }

    pub fn count(&self) -> usize {
        self.lifespans.len()
    }

    /// Whether the blocks of that time are all still known.
    pub fn remembers(&self, time_ns: u64) -> bool {
        time_ns >= self.forgotten_until_ns
    }

    /// What each block had of `start..end` at that time.
    pub fn shares(&self, start: u64, end: u64, time_ns: u64) -> Vec<Share> {
        let (mut shares, later) = (Vec::new(), time_ns.saturating_add(1));
        for &group in self.groups.keys() {
            let mut address = start.saturating_sub(1_u64.checked_shl(group.size_bits).unwrap_or(u64::MAX));
            // At each start, only the first lifespan that ends after that time can have held it.
            while let Some((&(_, found, until_ns), lifespan)) =
                self.lifespans.range((group, address, later)..).next().filter(|(key, _)| key.0 == group && key.1 < end)
            {
                address = found;
                if until_ns < later {
                    continue;
                }
                let bytes = found.saturating_add(lifespan.size).min(end).saturating_sub(found.max(start));
                if lifespan.from_ns <= time_ns && bytes != 0 {
                    shares.push(Share { layer: group.layer, account: lifespan.account, bytes });
                }
                address += 1;
            }
        }
        shares
    }
}

impl ManagedBlockHistory {
    pub fn fold(&self, gpu: &mut folded::Gpu) {
        let lifespan = |key @ &(group, address, until_ns): &LifespanKey| {
            let &Lifespan { from_ns, size, account } = self.lifespans.get(key)?;
            Some(folded::Lifespan {
                heap: group.layer as u32,
                account,
                address,
                size,
                time_ns: (from_ns..until_ns).into(),
            })
        };
        let live = self.lifespans.keys().filter(|key| key.2 == STILL_THERE);
        gpu.lifespans = self.ended.iter().chain(live).filter_map(lifespan).collect();
        gpu.lifespans_from_ns = self.forgotten_until_ns;
        gpu.managed = self.managed.iter().map(|(&start, &end)| folded::Span { start, end }).collect();
        gpu.now_ns = self.now_ns;
    }

    /// `accounts` has for each heap its number for each of the fold's accounts.
    pub fn unfold(&mut self, gpu: &folded::Gpu, accounts: &[Vec<u32>]) -> Option<()> {
        for &folded::Lifespan { heap, account, address, size, time_ns } in &gpu.lifespans {
            let account = *accounts.get(heap as usize)?.get(account as usize)?;
            let key = (live_key(heap as usize, address, Block { size, birth: 0, account }).0, address, time_ns.end);
            self.insert(key, Lifespan { from_ns: time_ns.start, size, account });
            self.ended.extend((time_ns.end != STILL_THERE).then_some(key));
        }
        self.forgotten_until_ns = gpu.lifespans_from_ns;
        self.managed = gpu.managed.iter().map(|span| (span.start, span.end)).collect();
        self.now_ns = gpu.now_ns;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_what_was_forgotten_is_known() {
        let mut lifespans = ManagedBlockHistory::default();
        for round in 0..MAX_ENDED as u64 + 10 {
            let block = Block { size: 4096, birth: round, account: round as u32 };
            lifespans.begin(2, HeapKind::Managed, 0x1000, block);
            lifespans.now_ns += 10;
            lifespans.end(2, HeapKind::Managed, 0x1000, block);
        }
        assert_eq!((lifespans.count(), lifespans.remembers(99), lifespans.remembers(100)), (MAX_ENDED, false, true));
        let accounts = |time_ns| Vec::from_iter(lifespans.shares(0x1800, 0x1900, time_ns).iter().map(|it| it.account));
        assert_eq!([99, 100, 109, 110].map(accounts), [vec![], vec![10], vec![10], vec![11]]);
    }
}
