//! What a page needs beyond figures: each stack's bytes over time. It is an observer, so a report pays nothing for it.

use super::interval_matrix::{IntervalFigures, IntervalMatrix};
use super::peak_series::PeakSeries;
use crate::replay::{Began, BlockEvent, Ending, Observer, ProcessFacts, SampleEstimator};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{MALLOC_HEAP, StackId, ThreadId};

/// The observer that keeps each stack's bytes over time, for one process.
pub struct StackTimelines {
    heaps: Vec<HeapTimelines>,
    positions: HashMap<String, usize>,
    latest: usize,
    sample: Option<SampleEstimator>,
    keeps_flows: bool,
}

pub struct HeapTimelines {
    name: String,
    accounts: HashMap<(StackId, ThreadId), u32>,
    /// Each account's stack and thread. `levels` and `flows` use these account numbers.
    pub owners: Vec<(StackId, ThreadId)>,
    pub levels: PeakSeries,
    pub flows: Option<IntervalMatrix>,
    /// The bytes that were allocated inside the window and never freed. Known once the observer has been given back.
    pub lasting: HashMap<(StackId, ThreadId, Option<Arc<str>>), f64>,
}

impl StackTimelines {
    /// IntervalMatrix let a saved page answer a range of time. A server replays instead.
    pub fn new(process: &ProcessFacts, keeps_flows: bool) -> Self {
        let sample = Some(process.start.sample_bytes).filter(|&bytes| bytes != 0).map(SampleEstimator::new);
        Self { heaps: Vec::new(), positions: HashMap::new(), latest: 0, sample, keeps_flows }
    }

    pub fn heap(&self, name: &str) -> Option<&HeapTimelines> {
        self.positions.get(name).map(|&position| &self.heaps[position])
    }

    fn heap_of(&mut self, block: &BlockEvent) -> &mut HeapTimelines {
        if self.heaps.get(self.latest).is_none_or(|heap| heap.name != block.heap) {
            self.latest = *self.positions.entry_ref(block.heap).or_insert_with(|| {
                self.heaps.push(HeapTimelines {
                    name: block.heap.to_owned(),
                    accounts: HashMap::new(),
                    owners: Vec::new(),
                    levels: PeakSeries::new(block.time_us),
                    flows: self.keeps_flows.then(|| IntervalMatrix::new(block.time_us)),
                    lasting: HashMap::new(),
                });
                self.heaps.len() - 1
            });
        }
        &mut self.heaps[self.latest]
    }

    fn sample_of(&self, block: &BlockEvent) -> Option<&SampleEstimator> {
        self.sample.as_ref().filter(|_| block.handle == MALLOC_HEAP)
    }

    /// How many blocks one stands for.
    fn weight(&self, block: &BlockEvent) -> f64 {
        self.sample_of(block).map_or(1.0, |sample| sample.blocks_for(block.size))
    }

    fn change(&mut self, block: &BlockEvent, sign: i64, is_allocation: bool) {
        let level = self.sample_of(block).map_or(block.size, |sample| sample.bytes_for(block.size)) as i64;
        let blocks = self.weight(block) * sign as f64;
        let heap = self.heap_of(block);
        let account = *heap.accounts.entry((block.stack, block.allocating_thread)).or_insert_with_key(|&owner| {
            heap.owners.push(owner);
            heap.owners.len() as u32 - 1
        });
        heap.levels.change(account, level.wrapping_mul(sign));
        if let Some(flows) = &mut heap.flows {
            let bytes = blocks * block.size as f64;
            let (allocations, allocated_bytes) = if is_allocation { (blocks, bytes) } else { (0.0, 0.0) };
            let born_us = if is_allocation { block.time_us } else { block.born_us() };
            flows.add(account, born_us, block.time_us, IntervalFigures { bytes, blocks, allocations, allocated_bytes });
        }
    }
}

impl Observer for StackTimelines {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        self.change(block, 1, how == Began::Allocated);
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        if how != Ending::Live {
            self.change(block, -1, false);
        } else if block.is_born_in_window() {
            let bytes = self.weight(block) * block.size as f64;
            let owner = (block.stack, block.allocating_thread, block.name.cloned());
            *self.heap_of(block).lasting.entry(owner).or_default() += bytes;
        }
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        for heap in &mut self.heaps {
            heap.levels.tick(time_us);
            if let Some(flows) = &mut heap.flows {
                flows.tick(time_us);
            }
        }
    }
}
