//! What each path has allocated and holds, now and at the peak.

use super::blocks::Weight;
use super::paths::PathId;
use crate::replay::Began;
use hashbrown::HashMap;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: f64,
}

impl Amount {
    fn add(&mut self, weight: Weight) {
        (self.bytes, self.blocks) = (self.bytes.wrapping_add(weight.bytes), self.blocks + weight.blocks);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Account {
    pub allocated: Amount,
    pub live: Amount,
    /// At its own peak.
    pub most: Amount,
    /// At the peak numbered `peaks_seen`. It is copied only on the first change after a peak.
    pub at_peak: Amount,
    peaks_seen: u64,
    /// Of all its blocks together, until `changed_us`.
    pub lifetimes_us: f64,
    changed_us: u64,
}

impl Account {
    fn catch_up(&mut self, peaks: u64, now_us: u64) -> &mut Self {
        if std::mem::replace(&mut self.peaks_seen, peaks) != peaks {
            self.at_peak = self.live;
        }
        self.lifetimes_us +=
            self.live.blocks * now_us.saturating_sub(std::mem::replace(&mut self.changed_us, now_us)) as f64;
        self
    }
}

#[derive(Default)]
pub struct Usage {
    accounts: HashMap<PathId, Account>,
    pub now_us: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub peak_us: u64,
    /// How often the peak has risen.
    pub peaks: u64,
}

impl Usage {
    pub fn hold(&mut self, path: PathId, weight: Weight, how: Began) {
        let account = self.accounts.entry(path).or_default().catch_up(self.peaks, self.now_us);
        account.live.add(weight);
        if how == Began::Allocated {
            account.allocated.add(weight);
        }
        if account.live.bytes >= account.most.bytes {
            account.most = account.live;
        }
        self.live_bytes = self.live_bytes.wrapping_add(weight.bytes);
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_us, self.peaks) = (self.live_bytes, self.now_us, self.peaks + 1);
        }
    }

    pub fn release(&mut self, path: PathId, Weight { bytes, blocks }: Weight) {
        let account = self.accounts.entry(path).or_default().catch_up(self.peaks, self.now_us);
        account.live.add(Weight { bytes: bytes.wrapping_neg(), blocks: -blocks });
        self.live_bytes = self.live_bytes.wrapping_sub(bytes);
    }

    /// As they stand now, in no order.
    pub fn accounts(&self) -> impl Iterator<Item = (PathId, Account)> {
        self.accounts.iter().map(|(&path, account)| (path, *{ *account }.catch_up(self.peaks, self.now_us)))
    }
}
