//! The addresses of the live blocks that were sampled. Every `free` asks, so a miss is a load or two.
//!
//! No lock is taken, and a forked child finds it whole. Only the owner of a block adds or removes its address.

use crate::base::cold::cold;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU16, AtomicU64, AtomicUsize, Ordering};

const BUCKETS: usize = 1 << 16;
const COARSE_SLOTS: usize = 4096;
const VACANT: usize = 0;
const ONE_INSERTION: u64 = 1 << 32;

/// A link in a bucket's chain. It is never freed or unlinked.
struct ChainNode {
    address: AtomicUsize,
    next: Option<&'static ChainNode>,
}

/// How many addresses fall in each slot. It is small enough to stay in the cache, and settles most misses.
static COARSE: [AtomicU16; COARSE_SLOTS] = [const { AtomicU16::new(0) }; COARSE_SLOTS];
/// A filter for each bucket. The low half has a bit for each address of the bucket, which others may share. The high
/// half counts insertions.
static FILTERS: [AtomicU64; BUCKETS] = [const { AtomicU64::new(0) }; BUCKETS];
static CHAINS: [AtomicPtr<ChainNode>; BUCKETS] = [const { AtomicPtr::new(null_mut()) }; BUCKETS];

/// Hashes an address. Neighbours share a bucket, so the filter is as local as the program's own accesses.
#[inline(always)]
fn bucket(address: usize) -> usize {
    (address >> 9 ^ address >> 25) % BUCKETS
}

#[inline(always)]
fn bit(address: usize) -> u32 {
    1 << ((address >> 4) % 32)
}

#[inline(always)]
fn coarse(address: usize) -> &'static AtomicU16 {
    &COARSE[(address >> 10) % COARSE_SLOTS]
}

/// Changes the count of an address's coarse slot. A count that has reached its limit stays there.
fn count(address: usize, change: i16) {
    let changed = |count: u16| (count != u16::MAX).then(|| count.wrapping_add_signed(change));
    let _ = coarse(address).fetch_update(Ordering::Relaxed, Ordering::Relaxed, changed);
}

fn nodes(address: usize) -> impl Iterator<Item = &'static ChainNode> {
    nodes_from(&CHAINS[bucket(address)])
}

fn nodes_from(chain: &AtomicPtr<ChainNode>) -> impl Iterator<Item = &'static ChainNode> + use<> {
    // SAFETY: null, or a node that `insert` leaked.
    std::iter::successors(unsafe { chain.load(Ordering::Acquire).as_ref() }, |node| node.next)
}

#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    coarse(address).load(Ordering::Relaxed) != 0
        && FILTERS[bucket(address)].load(Ordering::Relaxed) as u32 & bit(address) != 0
}

pub fn insert(address: usize) {
    if nodes(address).any(|node| node.address.load(Ordering::Acquire) == address) {
        return;
    }
    count(address, 1);
    let occupy =
        |node: &ChainNode| node.address.compare_exchange(VACANT, address, Ordering::AcqRel, Ordering::Relaxed).is_ok();
    if !nodes(address).any(occupy) {
        cold(|_| {
            let node = ChainNode { address: AtomicUsize::new(address), next: nodes(address).next() };
            CHAINS[bucket(address)].store(Box::into_raw(Box::new(node)), Ordering::Release);
        });
    }
    let with_bit = |filter: u64| Some(filter.wrapping_add(ONE_INSERTION) | u64::from(bit(address)));
    let _ = FILTERS[bucket(address)].fetch_update(Ordering::AcqRel, Ordering::Acquire, with_bit);
}

/// Forgets the blocks of an earlier trace. Pages that were never written stay so.
pub fn clear() {
    for chain in &CHAINS {
        let addresses = nodes_from(chain).map(|node| node.address.load(Ordering::Acquire));
        for address in addresses.filter(|&address| address != VACANT) {
            remove(address);
        }
    }
}

/// Tells whether it was there.
pub fn remove(address: usize) -> bool {
    // By exchange, since `clear` may meet a thread that is still in a hook of the earlier trace.
    let vacate =
        |node: &ChainNode| node.address.compare_exchange(address, VACANT, Ordering::SeqCst, Ordering::Relaxed).is_ok();
    if !nodes(address).find(|node| node.address.load(Ordering::Acquire) == address).is_some_and(vacate) {
        return false;
    }
    count(address, -1);
    let shares_bit = |other: usize| other != VACANT && bit(other) == bit(address);
    // An insertion during the search changes the count, and so makes it start again.
    let without_bit = |filter: u64| {
        let is_shared = nodes(address).any(|node| shares_bit(node.address.load(Ordering::SeqCst)));
        (!is_shared).then_some(filter & !u64::from(bit(address)))
    };
    let _ = FILTERS[bucket(address)].fetch_update(Ordering::AcqRel, Ordering::Acquire, without_bit);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_whose_addresses_share_a_bit_never_hide_each_others() {
        let addresses = [1, 2, 3].map(|n: usize| 0x7000 + (n << 41));
        assert!(addresses.iter().all(|&it| (bucket(it), bit(it)) == (bucket(0x7000), bit(0x7000))));
        std::thread::scope(|scope| {
            for address in addresses {
                scope.spawn(move || {
                    for _ in 0..50_000 {
                        insert(address);
                        assert!(may_hold(address) && remove(address) && !remove(address));
                    }
                });
            }
        });
        assert!(!may_hold(addresses[0]));
    }
}
