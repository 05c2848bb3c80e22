//! Finds who takes the place of blocks that are older than the recording.
//!
//! The size and the site of such a block are unknown. But allocators soon hand its address out again, for about the same
//! size, and whoever holds it then has not made the heap any larger.

use crate::folded;
use crate::replay::blocks::Block;
use hashbrown::HashMap;
use std::collections::VecDeque;

const MAX_FRESH: usize = 1 << 18;
const MAX_WAITING: usize = 1 << 12;
/// The number of readings for which an address may stay vacant. Whoever takes it later merely fills a hole.
const PATIENCE: u64 = 8;

#[derive(Default)]
pub struct ReusedAddresses {
    /// The addresses that were freed since the latest tick.
    fresh: Vec<u64>,
    /// The addresses that are not yet taken, each with the last reading at which that still counts.
    waiting: VecDeque<(u64, u64)>,
    readings: u64,
    /// The bytes that each account has put in their place since the latest reading.
    taken: HashMap<u32, i64>,
}

impl ReusedAddresses {
    pub fn add(&mut self, address: u64) {
        if self.fresh.len() < MAX_FRESH {
            self.fresh.push(address);
        }
    }

    pub fn tick(&mut self, live_at: impl Fn(u64) -> Option<Block>) {
        for address in self.fresh.drain(..) {
            if !credit(&mut self.taken, live_at(address)) {
                if self.waiting.len() == MAX_WAITING {
                    self.waiting.pop_front();
                }
                self.waiting.push_back((address, self.readings + PATIENCE));
            }
        }
    }

    /// Each account that has replaced something since the last call, with the bytes.
    pub fn read(&mut self, live_at: impl Fn(u64) -> Option<Block>) -> impl Iterator<Item = (u32, i64)> {
        self.readings += 1;
        self.waiting.retain(|&(address, last)| !credit(&mut self.taken, live_at(address)) && self.readings < last);
        self.taken.drain()
    }
}

fn credit(taken: &mut HashMap<u32, i64>, block: Option<Block>) -> bool {
    let Some(block) = block else { return false };
    let bytes = taken.entry(block.account).or_default();
    *bytes = bytes.wrapping_add(block.size as i64);
    true
}

impl ReusedAddresses {
    pub fn fold(&self) -> folded::Reused {
        let waiting = |&(address, last): &(u64, u64)| folded::Waiting {
            address,
            readings_left: last.saturating_sub(self.readings),
        };
        let mut taken: Vec<_> = self.taken.iter().map(|(&account, &bytes)| folded::Share { account, bytes }).collect();
        taken.sort_by_key(|share| share.account);
        folded::Reused { fresh: self.fresh.clone(), waiting: self.waiting.iter().map(waiting).collect(), taken }
    }

    pub fn unfold(stored: &folded::Reused, account: impl Fn(u32) -> Option<u32>) -> Option<Self> {
        let waiting = stored.waiting.iter().map(|it| (it.address, it.readings_left)).collect();
        let mut reused = Self { fresh: stored.fresh.clone(), waiting, ..Self::default() };
        for share in &stored.taken {
            let bytes = reused.taken.entry(account(share.account)?).or_default();
            *bytes = bytes.wrapping_add(share.bytes);
        }
        Some(reused)
    }
}
