//! What each stack has allocated and holds, now and at the peak.

use super::selection::BlockWeight;
use crate::replay::{Began, PeakTracked};
use hashbrown::HashMap;

#[derive(Clone, Copy, Default)]
pub struct BlockTotal {
    pub bytes: u64,
    pub blocks: f64,
}

impl BlockTotal {
    fn add(&mut self, weight: BlockWeight) {
        self.bytes = self.bytes.wrapping_add(weight.bytes);
        self.blocks += weight.blocks;
    }
}

/// The usage of one stack.
#[derive(Clone, Copy, Default)]
pub struct StackUsage {
    pub allocated: BlockTotal,
    pub live: PeakTracked<BlockTotal>,
    /// What was live at the stack's own peak.
    pub most: BlockTotal,
    /// The lifetimes of all its blocks together, until `changed_us`.
    pub lifetimes_us: f64,
    changed_us: u64,
}

impl StackUsage {
    /// Adds the time up to `now_us` to the lifetimes of the live blocks.
    fn catch_up(&mut self, now_us: u64) -> &mut Self {
        self.lifetimes_us += self.live.now().blocks * now_us.saturating_sub(self.changed_us) as f64;
        self.changed_us = now_us;
        self
    }
}

/// The usage of all stacks, each known by its exporter's number.
#[derive(Default)]
pub struct HeapUsage {
    accounts: HashMap<u32, StackUsage>,
    pub now_us: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub peak_us: u64,
    /// How often the peak has risen.
    pub peaks: u64,
}

impl HeapUsage {
    pub fn hold(&mut self, stack: u32, weight: BlockWeight, how: Began) {
        let account = self.accounts.entry(stack).or_default().catch_up(self.now_us);
        account.live.change(self.peaks).add(weight);
        if how == Began::Allocated {
            account.allocated.add(weight);
        }
        if account.live.now().bytes >= account.most.bytes {
            account.most = account.live.now();
        }
        self.live_bytes = self.live_bytes.wrapping_add(weight.bytes);
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_us = self.now_us;
            self.peaks += 1;
        }
    }

    pub fn release(&mut self, stack: u32, BlockWeight { bytes, blocks }: BlockWeight) {
        let account = self.accounts.entry(stack).or_default().catch_up(self.now_us);
        account.live.change(self.peaks).add(BlockWeight { bytes: bytes.wrapping_neg(), blocks: -blocks });
        self.live_bytes = self.live_bytes.wrapping_sub(bytes);
    }

    /// Each stack's usage as it stands now, in no order.
    pub fn accounts(&self) -> impl Iterator<Item = (u32, StackUsage)> {
        self.accounts.iter().map(|(&stack, account)| (stack, *{ *account }.catch_up(self.now_us)))
    }
}
