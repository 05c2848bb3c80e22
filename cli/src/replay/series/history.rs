//! Each account's live bytes over time, in a bounded number of slots. Only changes take room.

use super::slots::SlotWidth;
use crate::folded;
use crate::replay::clock::Clock;
use std::sync::Arc;

/// The number of slots at which they are joined in pairs.
const MAX_SLOTS: usize = 64;
const FIRST_SLOT_US: u64 = 32_000;
/// The mean number of readings in a slot. There is at most one in the width of a first slot, since a reading visits
/// every account that has changed.
const READINGS_PER_SLOT: u64 = 8;

/// What is followed of an account.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeriesKind {
    Live,
    /// The bytes that it has put where a block older than the recording was just freed.
    Replacing,
}

#[derive(Debug, Clone, Copy)]
pub struct HistoryChange {
    /// Twice the account's number, plus the kind of series.
    key: u32,
    /// What the change adds to the mean of its own slot.
    within_slot: f32,
    pub bytes: i64,
}

impl HistoryChange {
    pub fn account(&self) -> u32 {
        self.key >> 1
    }

    pub fn course(&self) -> SeriesKind {
        if self.key & 1 == 0 { SeriesKind::Live } else { SeriesKind::Replacing }
    }

    /// Adds the change to a series. `steps` has for each slot how its mean differs from that of the one before.
    #[inline]
    pub fn add_to_steps(&self, steps: &mut [f64], slot: usize) {
        steps[slot] += f64::from(self.within_slot);
        if let Some(next) = steps.get_mut(slot + 1) {
            *next += self.bytes as f64 - f64::from(self.within_slot);
        }
    }
}

#[derive(Debug, Clone)]
pub struct HistorySlot {
    /// The changes in the slot, at most one for each series of each account.
    pub changes: Arc<[HistoryChange]>,
    /// The recorded allocations of the process, in any heap.
    pub allocations: u64,
    /// Frees of blocks that are not in the trace.
    pub older_frees: u64,
    /// The RSS at the slot's end; 0 if unknown.
    pub rss_bytes: u64,
}

/// The slots that are complete.
#[derive(Debug, Clone, Default)]
pub struct History {
    pub start_us: u64,
    pub slot_us: u64,
    pub slots: Vec<HistorySlot>,
    /// Frees of blocks that are not in the trace, up to the latest event.
    pub older_frees: u64,
}

impl History {
    /// All changes, each with the number of its slot.
    pub fn changes(&self) -> impl Iterator<Item = (usize, &HistoryChange)> {
        let slots = self.slots.iter().enumerate();
        slots.flat_map(|(position, slot)| slot.changes.iter().map(move |change| (position, change)))
    }
}

pub(crate) struct HistoryBuilder {
    history: History,
    width: SlotWidth,
    open: Vec<HistoryChange>,
    /// The frees of older blocks before the open slot. `opened_at` is the latest allocation before it.
    older_frees_before: u64,
    opened_at: u64,
    next_reading_us: u64,
    /// How much of the open slot was left at the latest reading.
    share_left: f32,
}

impl HistoryBuilder {
    pub fn new(clock: &Clock) -> Self {
        Self {
            history: History { start_us: clock.time_us, slot_us: FIRST_SLOT_US, ..History::default() },
            width: SlotWidth::from_us(FIRST_SLOT_US),
            open: Vec::new(),
            older_frees_before: 0,
            opened_at: clock.birth,
            next_reading_us: 0,
            share_left: 1.0,
        }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn count_older_free(&mut self) {
        self.history.older_frees += 1;
    }

    pub fn count(&self) -> usize {
        self.open.len() + self.history.slots.iter().map(|slot| slot.changes.len()).sum::<usize>()
    }

    /// Moves on to this time if a reading is due, and tells whether it is.
    pub fn begin_reading(&mut self, clock: &Clock) -> bool {
        if clock.time_us < self.next_reading_us {
            return false;
        }
        let elapsed = clock.time_us.saturating_sub(self.history.start_us);
        while self.width.slot_of(elapsed) > self.history.slots.len() as u64 {
            self.close_slot(clock);
        }
        let slot_us = self.history.slot_us;
        self.share_left = 1.0 - (elapsed % slot_us) as f32 / slot_us as f32;
        // Even readings would turn a timer of nearly the same period into a slow ramp.
        let scattered = clock.time_us.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
        let spacing_us = FIRST_SLOT_US.max(slot_us / READINGS_PER_SLOT);
        self.next_reading_us = clock.time_us.saturating_add(spacing_us / 2 + scattered % spacing_us);
        true
    }

    /// Records a change of an account, as of the latest reading.
    pub fn add(&mut self, account: u32, course: SeriesKind, bytes: i64) {
        if bytes != 0 {
            let within_slot = bytes as f32 * self.share_left;
            self.open.push(HistoryChange { key: account << 1 | course as u32, within_slot, bytes });
        }
    }

    fn close_slot(&mut self, clock: &Clock) {
        let older_frees = self.history.older_frees;
        self.history.slots.push(HistorySlot {
            changes: joined(&mut self.open),
            allocations: clock.birth - std::mem::replace(&mut self.opened_at, clock.birth),
            older_frees: older_frees - std::mem::replace(&mut self.older_frees_before, older_frees),
            rss_bytes: clock.rss_bytes,
        });
        if self.history.slots.len() == MAX_SLOTS {
            let slots = std::mem::take(&mut self.history.slots);
            self.history.slots = slots.chunks(2).map(|pair| widened(&pair[0], &pair[1])).collect();
            self.width = self.width.doubled();
            self.history.slot_us = self.width.us();
        }
    }
}

fn widened(first: &HistorySlot, second: &HistorySlot) -> HistorySlot {
    let earlier = |&change: &HistoryChange| HistoryChange {
        within_slot: (change.within_slot + change.bytes as f32) / 2.0,
        ..change
    };
    let later = |&change: &HistoryChange| HistoryChange { within_slot: change.within_slot / 2.0, ..change };
    let mut changes = first.changes.iter().map(earlier).chain(second.changes.iter().map(later)).collect();
    HistorySlot {
        changes: joined(&mut changes),
        allocations: first.allocations + second.allocations,
        older_frees: first.older_frees + second.older_frees,
        rss_bytes: second.rss_bytes,
    }
}

/// Takes the changes, and makes one of those with the same key.
fn joined(changes: &mut Vec<HistoryChange>) -> Arc<[HistoryChange]> {
    changes.sort_by_key(|change| change.key);
    changes.dedup_by(|next, sum| {
        if next.key == sum.key {
            sum.bytes = sum.bytes.wrapping_add(next.bytes);
            sum.within_slot += next.within_slot;
        }
        next.key == sum.key
    });
    changes.drain(..).collect()
}

impl HistoryBuilder {
    pub fn fold(&self) -> folded::History {
        let History { start_us, slot_us, ref slots, older_frees } = self.history;
        let slot = |&HistorySlot { ref changes, allocations, older_frees, rss_bytes }: &HistorySlot| folded::Slot {
            changes: changes.len() as u32,
            allocations,
            older_frees,
            rss_bytes,
        };
        let change = |change: &HistoryChange| folded::Change {
            account: change.account(),
            is_replacing: change.course() == SeriesKind::Replacing,
            bytes: change.bytes,
            within_slot: change.within_slot.into(),
        };
        folded::History {
            start_us,
            slot_us,
            slots: slots.iter().map(slot).collect(),
            changes: slots.iter().flat_map(|slot| &*slot.changes).chain(&self.open).map(change).collect(),
            older_frees,
            older_frees_before: self.older_frees_before,
            opened_at: self.opened_at,
            next_reading_us: self.next_reading_us,
        }
    }

    pub fn unfold(stored: &folded::History, account: impl Fn(u32) -> Option<u32>, clock: &Clock) -> Option<Self> {
        let folded::History { start_us, slot_us, older_frees, older_frees_before, opened_at, next_reading_us, .. } =
            *stored;
        if stored.slots.len() >= MAX_SLOTS || opened_at > clock.birth || older_frees_before > older_frees {
            return None;
        }
        let change = |it: &folded::Change| {
            let key = account(it.account)? << 1 | u32::from(it.is_replacing);
            Some(HistoryChange { key, within_slot: it.within_slot as f32, bytes: it.bytes })
        };
        let mut changes = stored.changes.iter().map(change);
        let slot = |&folded::Slot { changes: count, allocations, older_frees, rss_bytes }: &folded::Slot| {
            let changes = joined(&mut changes.by_ref().take(count as usize).collect::<Option<_>>()?);
            Some(HistorySlot { changes, allocations, older_frees, rss_bytes })
        };
        let slots = stored.slots.iter().map(slot).collect::<Option<_>>()?;
        Some(Self {
            history: History { start_us, slot_us, slots, older_frees },
            width: SlotWidth::unfold(slot_us)?,
            open: changes.collect::<Option<_>>()?,
            older_frees_before,
            opened_at,
            next_reading_us,
            share_left: 1.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_slots_and_the_right_means() {
        let (mut builder, mut level) = (HistoryBuilder::new(&Clock::default()), 0);
        for time_us in (0..10_000_000_000).step_by(100_000) {
            if builder.begin_reading(&Clock { time_us, ..Clock::default() }) {
                builder.add(3, SeriesKind::Live, time_us as i64 - std::mem::replace(&mut level, time_us as i64));
            }
            assert!(builder.count() < MAX_SLOTS + 32);
        }
        let (History { slot_us, slots, .. }, mut before) = (builder.history(), 0.0);
        assert!(slots.len() >= MAX_SLOTS / 2);
        for (position, slot) in slots.iter().enumerate() {
            let mean = (before + f64::from(slot.changes[0].within_slot)) / *slot_us as f64;
            assert!((mean - (position as f64 + 0.5)).abs() < 0.15, "{mean} in slot {position}");
            before += slot.changes[0].bytes as f64;
        }
    }
}
