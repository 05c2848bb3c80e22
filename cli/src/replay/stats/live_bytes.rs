//! A heap's live bytes, their peak, and each account's share of that.

use super::accounts::Account;
use super::summary::Peak;
use crate::replay::blocks::Fullness;
use crate::replay::clock::Clock;

/// Finds the peak of a heap, and notes which accounts have changed since the history was last read.
///
/// An account copies its share of the peak only on its first change after one, as a `PeakTracked` does. Here the same
/// comparison also serves the history, so an ordinary event pays for one.
pub(super) struct LiveBytes {
    pub total: i64,
    pub peak: Peak,
    /// The most that was live since the latest tick.
    pub interval_peak: i64,
    /// A count that rises at each peak and at each reading for the history.
    epoch: u64,
    pub peak_epoch: u64,
    reading_epoch: u64,
    /// The accounts that were changed since the latest reading, and their live bytes then.
    changed: Vec<(u32, i64)>,
}

impl LiveBytes {
    pub fn new(clock: &Clock) -> Self {
        let peak = Peak { birth: clock.birth, time_us: clock.time_us, ..Peak::default() };
        Self { total: 0, peak, interval_peak: 0, epoch: 1, peak_epoch: 0, reading_epoch: 1, changed: Vec::new() }
    }

    /// Adds to what is live in the account at `position`.
    #[inline(always)]
    pub fn change(&mut self, account: &mut Account, position: u32, bytes: i64, blocks: i64) {
        if account.epoch != self.epoch {
            if account.epoch < self.peak_epoch {
                account.peak_bytes = account.live_bytes;
            }
            if account.epoch < self.reading_epoch {
                self.changed.push((position, account.live_bytes));
            }
            account.epoch = self.epoch;
        }
        account.live_bytes = account.live_bytes.wrapping_add(bytes);
        account.live_allocations += blocks;
        self.total = self.total.wrapping_add(bytes);
    }

    /// Looks for a new peak, after the total may have risen.
    #[inline(always)]
    pub fn note_rise(&mut self, fullness: &Fullness, clock: &Clock) {
        self.interval_peak = self.interval_peak.max(self.total);
        if self.total > self.peak.bytes {
            self.set_peak(fullness, clock);
        }
    }

    /// Makes this instant the peak.
    #[inline]
    pub fn set_peak(&mut self, fullness: &Fullness, clock: &Clock) {
        self.peak = Peak { bytes: self.total, birth: clock.birth, time_us: clock.time_us, fullness: *fullness };
        self.epoch += 1;
        self.peak_epoch = self.epoch;
    }

    /// The live bytes that an account had at the peak.
    pub fn share_of_peak(&self, account: &Account) -> i64 {
        if account.epoch >= self.peak_epoch { account.peak_bytes } else { account.live_bytes }
    }

    /// Starts a new reading. Gives the accounts that changed in the last one, with their live bytes at its start.
    pub fn take_changes(&mut self) -> impl Iterator<Item = (u32, i64)> {
        self.epoch += 1;
        self.reading_epoch = self.epoch;
        self.changed.drain(..)
    }
}

impl LiveBytes {
    /// The accounts that were changed since the latest reading, and their live bytes then.
    pub fn changes(&self) -> &[(u32, i64)] {
        &self.changed
    }

    /// Goes on from accounts that each have their share of the peak, and have changed by `unread` since a reading.
    pub fn unfold(accounts: &mut [Account], unread: &[i64], peak: Peak, interval_peak: i64) -> Self {
        let mut live =
            Self { total: 0, peak, interval_peak, epoch: 2, peak_epoch: 1, reading_epoch: 2, changed: Vec::new() };
        for ((position, account), &unread) in (0..).zip(accounts).zip(unread) {
            live.total = live.total.wrapping_add(account.live_bytes);
            account.epoch = if unread == 0 { live.peak_epoch } else { live.epoch };
            live.changed.extend((unread != 0).then_some((position, account.live_bytes.wrapping_sub(unread))));
        }
        live
    }
}
