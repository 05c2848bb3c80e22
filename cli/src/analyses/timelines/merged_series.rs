//! Each account's live bytes over time, added up over many ended processes.

use super::peak_series::PeakSeries;
use hashbrown::HashMap;
use std::collections::BTreeMap;

type Changes = HashMap<u32, i64>;

#[derive(Clone)]
pub(crate) struct MergedSeries {
    slot_us: u64,
    /// How the accounts in each slot differ from those in the slot before.
    slots: BTreeMap<u64, Changes>,
}

impl Default for MergedSeries {
    fn default() -> Self {
        Self { slot_us: PeakSeries::slot_us(0), slots: BTreeMap::new() }
    }
}

impl MergedSeries {
    /// Adds a process that ended at `end_us`. `accounts` has the merged number of each of its own.
    pub fn absorb(&mut self, own: &PeakSeries, end_us: u64, accounts: &[u32]) {
        self.widen(PeakSeries::slot_us(end_us));
        let gone = end_us / self.slot_us + 1;
        for reading in own.readings(self.slot_us) {
            for (account, bytes) in reading.changes {
                self.change(reading.time_us / self.slot_us, accounts[account as usize], bytes);
                self.change(gone, accounts[account as usize], bytes.wrapping_neg());
            }
        }
    }

    fn change(&mut self, slot: u64, account: u32, bytes: i64) {
        let changes = self.slots.entry(slot).or_default();
        let change = changes.entry(account).or_default();
        *change = change.wrapping_add(bytes);
        if *change == 0 {
            changes.remove(&account);
        }
    }

    /// Joins the slots in pairs, each of which keeps the higher of its two levels.
    fn widen(&mut self, slot_us: u64) {
        while self.slot_us < slot_us {
            self.slot_us *= 2;
            for (slot, changes) in std::mem::take(&mut self.slots) {
                let rises = changes.values().copied().fold(0, i64::wrapping_add) > 0;
                for (account, bytes) in changes {
                    self.change(if rises { slot / 2 } else { slot.div_ceil(2) }, account, bytes);
                }
            }
        }
    }

    /// Every change in slots of this width, as its time, its account and its bytes.
    pub fn changes(&self, slot_us: u64) -> impl Iterator<Item = (u64, u32, i64)> {
        let mut series = self.clone();
        series.widen(slot_us);
        series.slots.into_iter().flat_map(move |(slot, changes)| {
            changes.into_iter().map(move |(account, bytes)| (slot * series.slot_us, account, bytes))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_add_up_while_they_overlap_and_a_wider_slot_keeps_the_highest_sum() {
        let mut merged = MergedSeries::default();
        for (start_ms, end_ms, bytes) in [(0, 1, 10), (1, 1, 5), (2, 2, 7)] {
            let mut own = PeakSeries::new(start_ms * 1000);
            own.change(0, bytes);
            merged.absorb(&own, end_ms * 1000, &[3]);
        }
        let changes = |slot_us| Vec::from_iter(merged.changes(slot_us));
        assert_eq!(changes(1000), [(0, 3, 10), (1000, 3, 5), (2000, 3, -8), (3000, 3, -7)]);
        assert_eq!(changes(4000), [(0, 3, 15), (4000, 3, -15)]);
    }
}
