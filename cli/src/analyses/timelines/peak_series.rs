//! Each account's live bytes at the highest instant of each slot of time, so that they add up to the heap's outline.

use crate::folded;
use crate::replay::{PeakTracked, SlotWidth};

const MOST_SLOTS: u64 = 600;

#[derive(Clone, Copy, Default)]
struct AccountLevel {
    live: PeakTracked<i64>,
    /// The live bytes as of the latest reading.
    read: i64,
    is_listed: bool,
}

#[derive(Clone, Default)]
pub struct PeakReading {
    /// The time when its slot's first interval began.
    pub time_us: u64,
    total: i64,
    /// The change of each account that differs from the reading before.
    pub changes: Vec<(u32, i64)>,
}

#[derive(Default)]
pub struct PeakSeries {
    accounts: Vec<AccountLevel>,
    /// The accounts that may differ from the latest reading.
    listed: Vec<u32>,
    live: i64,
    high: i64,
    epoch: u64,
    opened_us: u64,
    readings: Vec<PeakReading>,
}

impl PeakSeries {
    pub fn slot_us(time_us: u64) -> u64 {
        SlotWidth::from_us(1000).covering(time_us, MOST_SLOTS).us()
    }

    pub(crate) fn new(opened_us: u64) -> Self {
        Self { opened_us, ..Self::default() }
    }

    pub(crate) fn change(&mut self, id: u32, bytes: i64) {
        if self.accounts.len() <= id as usize {
            self.accounts.resize(id as usize + 1, AccountLevel::default());
        }
        let account = &mut self.accounts[id as usize];
        if !std::mem::replace(&mut account.is_listed, true) {
            self.listed.push(id);
        }
        let live = account.live.change(self.epoch);
        *live = live.wrapping_add(bytes);
        self.live = self.live.wrapping_add(bytes);
        if self.live > self.high {
            self.high = self.live;
            self.epoch += 1;
        }
    }

    fn open_reading(&self) -> PeakReading {
        let change = |&id: &u32| {
            let account = &self.accounts[id as usize];
            let level = account.live.at_peak(self.epoch);
            (level != account.read).then(|| (id, level.wrapping_sub(account.read)))
        };
        PeakReading {
            time_us: self.opened_us,
            total: self.high,
            changes: self.listed.iter().filter_map(change).collect(),
        }
    }

    pub(crate) fn tick(&mut self, time_us: u64) {
        let slot_us = Self::slot_us(time_us);
        if SlotWidth::from_us(slot_us).is_same_slot(time_us, self.opened_us) {
            return;
        }
        let reading = self.open_reading();
        for &(id, bytes) in &reading.changes {
            let read = &mut self.accounts[id as usize].read;
            *read = read.wrapping_add(bytes);
        }
        self.listed.retain(|&id| {
            let account = &mut self.accounts[id as usize];
            account.is_listed = account.live.now() != account.read;
            account.is_listed
        });
        self.readings.push(reading);
        self.opened_us = time_us;
        self.high = self.live;
        self.epoch += 1;
        if self.readings.len() > 2 * MOST_SLOTS as usize {
            let (readings, carried) = coarsened(std::mem::take(&mut self.readings), slot_us);
            self.readings = readings;
            // It lies in the last slot and can never be its highest, so it only hands its changes on.
            self.readings.push(PeakReading { total: i64::MIN, ..carried });
        }
    }

    /// The readings, at most one for each slot. The width must be that of the latest time, or of a later one.
    pub fn readings(&self, slot_us: u64) -> Vec<PeakReading> {
        coarsened(self.readings.iter().cloned().chain([self.open_reading()]), slot_us).0
    }
}

/// Keeps the highest reading of each slot. Also gives the changes that came after the last one kept.
fn coarsened(readings: impl IntoIterator<Item = PeakReading>, slot_us: u64) -> (Vec<PeakReading>, PeakReading) {
    let width = SlotWidth::from_us(slot_us);
    let (mut kept, mut carried) = (Vec::<PeakReading>::new(), PeakReading::default());
    for mut reading in readings {
        carried.time_us = reading.time_us;
        carried.changes.append(&mut reading.changes);
        match kept.last_mut().filter(|last| width.is_same_slot(last.time_us, reading.time_us)) {
            Some(last) if last.total >= reading.total => {}
            Some(last) => {
                last.total = reading.total;
                last.changes.append(&mut carried.changes);
            }
            None => kept.push(PeakReading { changes: std::mem::take(&mut carried.changes), ..reading }),
        }
    }
    for PeakReading { changes, .. } in &mut kept {
        changes.sort_unstable_by_key(|&(id, _)| id);
        changes.dedup_by(|next, first| {
            first.1 = first.1.wrapping_add(if next.0 == first.0 { next.1 } else { 0 });
            next.0 == first.0
        });
        changes.retain(|&(_, bytes)| bytes != 0);
        changes.shrink_to_fit();
    }
    (kept, carried)
}

impl PeakSeries {
    /// `accounts` has the fold's number for each of its own.
    pub(crate) fn fold(&self, accounts: &[u32]) -> folded::Levels {
        let share = |(id, bytes): (u32, i64)| folded::Share { account: accounts[id as usize], bytes };
        let differences = |level: &dyn Fn(&AccountLevel) -> i64| {
            let all = (0..).zip(&self.accounts).map(|(id, it)| (id, level(it).wrapping_sub(it.live.now())));
            all.filter(|&(_, bytes)| bytes != 0).map(share).collect()
        };
        // Only the highest reading of each slot will ever be shown.
        let (mut readings, carried) = coarsened(self.readings.iter().cloned(), Self::slot_us(self.opened_us));
        readings.extend((!carried.changes.is_empty()).then_some(PeakReading { total: i64::MIN, ..carried }));
        let reading = |it: &PeakReading| folded::Reading {
            time_us: it.time_us,
            total: it.total,
            changes: it.changes.len() as u32,
        };
        folded::Levels {
            readings: readings.iter().map(reading).collect(),
            changes: readings.iter().flat_map(|reading| &reading.changes).copied().map(share).collect(),
            opened_us: self.opened_us,
            high: self.high,
            at_high: differences(&|account| account.live.at_peak(self.epoch)),
            at_reading: differences(&|account| account.read),
        }
    }

    /// `accounts` has its own number for each of the fold's.
    pub(crate) fn unfold(heap: &folded::Heap, stored: &folded::Levels, accounts: &[u32]) -> Option<Self> {
        let change = |share: &folded::Share| Some((*accounts.get(share.account as usize)?, share.bytes));
        let sums = |mut sums: Vec<i64>, changes: &mut dyn Iterator<Item = Option<(u32, i64)>>| {
            for change in changes {
                let (id, bytes) = change?;
                sums[id as usize] = sums[id as usize].wrapping_add(bytes);
            }
            Some(sums)
        };
        let count = accounts.iter().max().map_or(0, |&last| last as usize + 1);
        let now =
            sums(vec![0; count], &mut accounts.iter().zip(&heap.accounts).map(|(&id, it)| Some((id, it.live_bytes))))?;
        let at_high = sums(now.clone(), &mut stored.at_high.iter().map(change))?;
        let read = sums(now.clone(), &mut stored.at_reading.iter().map(change))?;
        let level = |id: usize| AccountLevel {
            live: PeakTracked::new(now[id], at_high[id], 0),
            read: read[id],
            is_listed: true,
        };
        let mut changes = stored.changes.iter().map(change);
        let reading = |&folded::Reading { time_us, total, changes: count }: &folded::Reading| {
            Some(PeakReading { time_us, total, changes: changes.by_ref().take(count as usize).collect::<Option<_>>()? })
        };
        Some(Self {
            accounts: (0..count).map(level).collect(),
            listed: (0..count as u32).collect(),
            live: now.iter().copied().fold(0, i64::wrapping_add),
            high: stored.high,
            epoch: 0,
            opened_us: stored.opened_us,
            readings: stored.readings.iter().map(reading).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn readings_are_the_accounts_at_each_slots_first_highest_instant() {
        const END_US: u64 = 20_000_000;
        let (slot_us, mut levels, mut live) = (PeakSeries::slot_us(END_US), PeakSeries::new(0), [0i64; 5]);
        let (mut highest, mut seed) = (BTreeMap::new(), 1u64);
        for time_us in (0..END_US).step_by(1000) {
            levels.tick(time_us);
            for step in 0..4 {
                if step != 0 {
                    seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                    let (id, level) = ((seed >> 33) as usize % live.len(), (seed >> 54) as i64);
                    levels.change(id as u32, level - std::mem::replace(&mut live[id], level));
                }
                let high = highest.entry(time_us / slot_us).or_insert(live);
                if live.iter().sum::<i64>() > high.iter().sum() {
                    *high = live;
                }
            }
        }
        assert!(levels.readings.len() <= 2 * MOST_SLOTS as usize + 1);
        let read = levels.readings(slot_us).into_iter().scan([0; 5], |sums, reading| {
            for &(id, bytes) in &reading.changes {
                sums[id as usize] += bytes;
            }
            Some((reading.time_us / slot_us, *sums))
        });
        assert_eq!(read.collect::<BTreeMap<_, _>>(), highest);
    }
}
