//! Tells whether a block is freed before its thread has allocated much more.

use crate::folded;
use crate::model::ids::Birth;
use hashbrown::HashMap;

/// A block is young while its thread has made at most this many allocations after it.
const YOUTH: u32 = 100;
/// How many of the latest blocks are found by their births alone: so many for each thread, up to a limit.
const SLOTS_PER_THREAD: usize = 128;
const MAX_SLOTS: usize = 1 << 16;
/// The fewest blocks that are displaced between two sweeps.
const SWEEP_STEP: usize = 1024;

/// Where a block stands among its thread's allocations.
#[derive(Clone, Copy, Default)]
struct Ordinal {
    thread: u32,
    count: u32,
}

/// The live blocks that may still be young. The others cost nothing.
#[derive(Default)]
pub(crate) struct YoungBlocks {
    /// How many allocations each thread has made. The counts wrap.
    counts: Vec<u32>,
    /// The latest blocks, each at its birth modulo the length, which is a power of two. A vacant slot has the birth 0.
    latest: Vec<(Birth, Ordinal)>,
    /// The blocks that were still young when they lost their slots, as those of an idle thread are.
    displaced: HashMap<Birth, Ordinal>,
    last_displaced: Birth,
    /// The size at which `displaced` is next rid of the blocks that have aged.
    sweep_at: usize,
}

impl Ordinal {
    #[inline(always)]
    fn is_young(self, counts: &[u32]) -> bool {
        counts[self.thread as usize].wrapping_sub(self.count) <= YOUTH
    }
}

impl YoungBlocks {
    /// Notes an allocation by the thread at this position.
    #[inline(always)]
    pub fn add(&mut self, birth: Birth, thread: usize) {
        if thread >= self.counts.len() {
            self.add_thread(thread);
        }
        let slot = self.slot(birth);
        let count = self.counts[thread].wrapping_add(1);
        self.counts[thread] = count;
        let (old, ordinal) =
            std::mem::replace(&mut self.latest[slot], (birth, Ordinal { thread: thread as u32, count }));
        if ordinal.is_young(&self.counts) && old != 0 {
            self.displace(old, ordinal);
        }
    }

    /// Notes that a block is freed, by any thread, and tells whether it was young.
    #[inline(always)]
    pub fn remove(&mut self, birth: Birth) -> bool {
        let slot = self.slot(birth);
        match self.latest.get_mut(slot) {
            Some((own, ordinal)) if *own == birth => {
                *own = 0;
                ordinal.is_young(&self.counts)
            }
            _ => birth <= self.last_displaced && self.remove_displaced(birth),
        }
    }

    /// About how many bytes it takes.
    pub fn footprint(&self) -> usize {
        size_of_val(&self.latest[..]) + self.displaced.len() * 40
    }

    #[inline(always)]
    fn slot(&self, birth: Birth) -> usize {
        birth as usize & self.latest.len().wrapping_sub(1)
    }

    #[cold]
    fn add_thread(&mut self, thread: usize) {
        self.counts.resize(thread + 1, 0);
        let slots = (self.counts.len() * SLOTS_PER_THREAD).next_power_of_two().min(MAX_SLOTS);
        if slots > self.latest.len() {
            let old = std::mem::replace(&mut self.latest, vec![Default::default(); slots]);
            for entry in old.into_iter().filter(|&(birth, _)| birth != 0) {
                let slot = self.slot(entry.0);
                self.latest[slot] = entry;
            }
        }
    }

    #[inline(never)]
    fn displace(&mut self, birth: Birth, ordinal: Ordinal) {
        if self.displaced.len() >= self.sweep_at {
            self.displaced.retain(|_, ordinal| ordinal.is_young(&self.counts));
            self.sweep_at = 2 * self.displaced.len() + SWEEP_STEP;
        }
        self.displaced.insert(birth, ordinal);
        self.last_displaced = self.last_displaced.max(birth);
    }

    #[inline(never)]
    fn remove_displaced(&mut self, birth: Birth) -> bool {
        self.displaced.remove(&birth).is_some_and(|ordinal| ordinal.is_young(&self.counts))
    }
}

impl YoungBlocks {
    /// `threads` has the id of the thread at each position.
    pub fn fold(&self, threads: &[u32]) -> Vec<folded::YoungBlock> {
        let all = self.latest.iter().copied().chain(self.displaced.iter().map(|(&birth, &ordinal)| (birth, ordinal)));
        let block = |(birth, Ordinal { thread, count }): (Birth, Ordinal)| {
            let age = self.counts[thread as usize].wrapping_sub(count);
            folded::YoungBlock { birth, thread: threads[thread as usize], age }
        };
        let mut young: Vec<_> = all.filter(|&(birth, it)| birth != 0 && it.is_young(&self.counts)).map(block).collect();
        young.sort_unstable_by_key(|block| block.birth);
        young
    }

    pub fn unfold(blocks: &[folded::YoungBlock], position: impl Fn(u32) -> Option<usize>) -> Option<Self> {
        let mut young = Self::default();
        for block in blocks {
            let thread = position(block.thread)?;
            if thread >= young.counts.len() {
                young.add_thread(thread);
            }
            young.displace(block.birth, Ordinal { thread: thread as u32, count: block.age.wrapping_neg() });
        }
        Some(young)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_count_kept_in_every_block() {
        let (mut young, mut counts, mut live) = (YoungBlocks::default(), [0_u32; 200], Vec::new());
        let (mut seed, mut birth, mut answers) = (1_u64, 0, [0; 2]);
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        for _ in 0..300_000 {
            if below(5) < 3 || live.is_empty() {
                // A few threads are busy, and the others all but idle. Some births are no allocations.
                let thread = if below(4) == 0 { below(counts.len()) } else { below(3) };
                birth += 1 + u64::from(below(50) == 0);
                counts[thread] += 1;
                young.add(birth, thread);
                live.push((birth, thread, counts[thread]));
            } else {
                let reach = if below(2) == 0 { live.len() } else { live.len().min(300) };
                let (birth, thread, count) = live.swap_remove(live.len() - 1 - below(reach));
                let is_young = counts[thread] - count <= 100;
                assert_eq!(young.remove(birth), is_young);
                answers[usize::from(is_young)] += 1;
            }
        }
        assert!(answers.iter().all(|&count| count > 10_000), "{answers:?}");
        assert!((1..=2 * counts.len() * 101 + SWEEP_STEP).contains(&young.displaced.len()));
    }
}
