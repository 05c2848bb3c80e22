//! Finds the peak that the malloc heap would have without the harness's blocks.

use super::stacks::HarnessStacks;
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
}
