//! Finds the peak that the malloc heap would have without the harness's blocks.

use super::stacks::HarnessStacks;
use crate::folded;
use crate::replay::{
    Began, BlockEvent, Ending, MALLOC, Observer, Observers, PeakTracked, ProcessFacts, ProcessSummary,
};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{MALLOC_HEAP, StackId};

/// Follows the live bytes of each stack that is not the harness's.
pub(crate) struct TestsPeak {
    is_of_harness: Arc<[bool]>,
    stacks: HashMap<StackId, PeakTracked<i64>>,
    live_bytes: i64,
    peak_bytes: i64,
    peaks: u64,
}

impl TestsPeak {
    /// The observers of a process, which are none unless it runs a harness and is recorded exactly.
    pub fn observers(harness: &HarnessStacks, facts: &ProcessFacts) -> Observers {
        match harness.of_process.get(&facts.key).filter(|_| facts.start.sample_bytes == 0) {
            Some(flags) => Observers::of(Self {
                is_of_harness: Arc::clone(flags),
                stacks: HashMap::new(),
                live_bytes: 0,
                peak_bytes: 0,
                peaks: 0,
            }),
            None => Observers::default(),
        }
    }

    fn change(&mut self, block: &BlockEvent, sign: i64) {
        if block.handle != MALLOC_HEAP || self.is_of_harness.get(block.stack as usize) == Some(&true) {
            return;
        }
        let bytes = sign * block.size as i64;
        for sum in [self.stacks.entry(block.stack).or_default().change(self.peaks), &mut self.live_bytes] {
            *sum = sum.wrapping_add(bytes);
        }
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peaks += 1;
        }
    }

    fn harness_accounts(&self, heap: &folded::Heap) -> Vec<u32> {
        let is_of_harness = |account: &folded::Account| self.is_of_harness.get(account.stack as usize) == Some(&true);
        (0..).zip(&heap.accounts).filter(|(_, account)| is_of_harness(account)).map(|(number, _)| number).collect()
    }

    /// Gives the process's rows their shares of this peak. The first row of a stack gets all that the stack has.
    pub fn write_into(mut self, process: &mut ProcessSummary) {
        for heap in process.heaps.iter_mut().filter(|heap| heap.name == MALLOC) {
            for row in &mut heap.rows {
                row.figures.peak_bytes = self.stacks.remove(&row.stack).map_or(0, |bytes| bytes.at_peak(self.peaks));
            }
            heap.peak.bytes = self.peak_bytes;
        }
    }
}

impl Observer for TestsPeak {
    fn began(&mut self, block: &BlockEvent, _: Began) {
        self.change(block, 1);
    }

    fn ended(&mut self, block: &BlockEvent, _: Ending) {
        self.change(block, -1);
    }

    fn fold_into(&self, process: &mut folded::Process) {
        let heap = &mut process.heaps[MALLOC_HEAP as usize];
        // The first account of a stack gets all that the stack has.
        let mut stacks = self.stacks.clone();
        let shares = (0..).zip(&heap.accounts).filter_map(|(account, it)| {
            Some(folded::Share { account, bytes: stacks.remove(&it.stack)?.at_peak(self.peaks) })
                .filter(|it| it.bytes != 0)
        });
        heap.tests = Some(folded::TestsPeak { harness: self.harness_accounts(heap), shares: shares.collect() });
    }

    fn unfold(&mut self, process: &folded::Process) -> Result<(), &'static str> {
        const UNKNOWN: &str = "its peak without the test harness's own blocks is not known; --no-skip counts those too";
        let heap = &process.heaps[MALLOC_HEAP as usize];
        let tests = heap.tests.as_ref().filter(|tests| tests.harness == self.harness_accounts(heap)).ok_or(UNKNOWN)?;
        let mut stacks = HashMap::<StackId, (i64, i64)>::new();
        for account in heap.accounts.iter().filter(|it| self.is_of_harness.get(it.stack as usize) != Some(&true)) {
            for sum in [&mut stacks.entry(account.stack).or_default().0, &mut self.live_bytes] {
                *sum = sum.wrapping_add(account.live_bytes);
            }
        }
        for share in &tests.shares {
            stacks.entry(heap.accounts.get(share.account as usize).ok_or(UNKNOWN)?.stack).or_default().1 = share.bytes;
            self.peak_bytes = self.peak_bytes.wrapping_add(share.bytes);
        }
        self.stacks =
            stacks.into_iter().map(|(stack, (now, at_peak))| (stack, PeakTracked::new(now, at_peak, 0))).collect();
        Ok(())
    }
}
