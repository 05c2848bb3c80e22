//! What a page needs beyond figures: each stack's bytes over time. It is an observer, so a report pays nothing for it.

use super::cuts::{CutPlan, ProcessCuts};
use super::interval_matrix::{IntervalFigures, IntervalMatrix};
use super::merged_series::MergedSeries;
use super::peak_series::PeakSeries;
use super::segment_flows::{FlowCell, SegmentFlows};
use crate::folded;
use crate::replay::{Began, BlockEvent, Ending, Merging, Observer, Observers, ProcessFacts, SampleEstimator};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{MALLOC_HEAP, StackId, ThreadId};
use track_format::process::ProcessId;

/// The observer that keeps each stack's bytes over time, for one process.
pub struct StackTimelines {
    heaps: Vec<HeapTimelines>,
    positions: HashMap<String, usize>,
    latest: usize,
    sample: Option<SampleEstimator>,
    keeps_flows: bool,
    /// The cuts between which each heap's `segments` lie, if they are kept.
    pub(super) cuts: Option<ProcessCuts>,
    pub(crate) process: ProcessId,
    /// Whether the process has been told to record nothing for now.
    pub(crate) is_stopped: bool,
    /// Whether it went on from a fold, which has no flows.
    pub(super) is_folded: bool,
}

pub struct HeapTimelines {
    name: String,
    accounts: HashMap<(StackId, ThreadId), u32>,
    /// Each account's stack and thread. `levels` and `flows` use these account numbers.
    pub owners: Vec<(StackId, ThreadId)>,
    pub levels: PeakSeries,
    /// What takes the place of `levels` for merged processes.
    pub(crate) merged: MergedSeries,
    pub flows: Option<IntervalMatrix>,
    pub(super) segments: SegmentFlows,
    /// The bytes that were allocated inside the window and never freed. Known once the observer has been given back.
    pub lasting: HashMap<(StackId, ThreadId, Option<Arc<str>>), f64>,
}

impl HeapTimelines {
    #[inline]
    fn account(&mut self, owner: (StackId, ThreadId)) -> u32 {
        *self.accounts.entry(owner).or_insert_with(|| {
            self.owners.push(owner);
            self.owners.len() as u32 - 1
        })
    }
}

impl StackTimelines {
    /// Flows let a saved page answer a range of time. A server replays instead.
    pub fn new(process: &ProcessFacts, keeps_flows: bool) -> Self {
        let sample = Some(process.start.sample_bytes).filter(|&bytes| bytes != 0).map(SampleEstimator::new);
        let (heaps, positions) = Default::default();
        let (process, is_stopped) = (process.id, process.start.paused);
        Self { heaps, positions, latest: 0, sample, keeps_flows, cuts: None, process, is_stopped, is_folded: false }
    }

    /// Keeps flows between the moments of a plan.
    pub(crate) fn cut_by(plan: &Arc<CutPlan>, process: &ProcessFacts) -> Self {
        Self { cuts: Some(ProcessCuts::new(plan, process)), ..Self::new(process, false) }
    }

    pub fn heap(&self, name: &str) -> Option<&HeapTimelines> {
        self.positions.get(name).map(|&position| &self.heaps[position])
    }

    /// Adds the timelines of a process to those of the processes that it is merged with. Flows are not kept.
    pub(crate) fn merge(process: &Merging, merged: &mut Observers) {
        let (Some(own), Some(merged)) = (process.observers.get::<Self>(), merged.get_mut::<Self>()) else { return };
        for own in &own.heaps {
            let heap = merged.heap_of(&own.name, 0);
            let accounts = own.owners.iter().map(|&(stack, _)| heap.account((process.stacks[stack as usize], 0)));
            let accounts: Vec<_> = accounts.collect();
            heap.merged.absorb(&own.levels, process.facts.end_us, &accounts);
            for ((stack, _, name), bytes) in &own.lasting {
                *heap.lasting.entry((process.stacks[*stack as usize], 0, name.clone())).or_default() += bytes;
            }
        }
    }

    fn heap_of(&mut self, name: &str, time_us: u64) -> &mut HeapTimelines {
        if self.heaps.get(self.latest).is_none_or(|heap| heap.name != name) {
            self.latest = *self.positions.entry_ref(name).or_insert_with(|| {
                self.heaps.push(HeapTimelines {
                    name: name.to_owned(),
                    accounts: HashMap::new(),
                    owners: Vec::new(),
                    levels: PeakSeries::new(time_us),
                    merged: MergedSeries::default(),
                    flows: self.keeps_flows.then(|| IntervalMatrix::new(time_us)),
                    segments: SegmentFlows::default(),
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
        let heap = self.heap_of(block.heap, block.time_us);
        let account = heap.account((block.stack, block.allocating_thread));
        heap.levels.change(account, level.wrapping_mul(sign));
        let bytes = blocks * block.size as f64;
        let (allocations, allocated_bytes) = if is_allocation { (blocks, bytes) } else { (0.0, 0.0) };
        let flow = IntervalFigures { bytes, blocks, allocations, allocated_bytes };
        if let Some(flows) = &mut heap.flows {
            flows.add(account, if is_allocation { block.time_us } else { block.born_us() }, block.time_us, flow);
        }
        if let Some(cuts) = &mut self.cuts {
            let cell = FlowCell { account, born: cuts.segment_of(block.birth), at: cuts.current() };
            self.heaps[self.latest].segments.add(cuts, cell, flow);
            if sign > 0 {
                cuts.allocated(block.birth);
            }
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
            *self.heap_of(block.heap, block.time_us).lasting.entry(owner).or_default() += bytes;
        }
    }

    fn mark(&mut self, label: &str, time_us: u64) {
        if let Some(cuts) = &mut self.cuts {
            cuts.mark(label, time_us);
        }
    }

    fn recording(&mut self, on: bool) {
        self.is_stopped = !on;
    }

    fn needs_birth_times(&self) -> bool {
        self.keeps_flows
    }

    fn fold_into(&self, process: &mut folded::Process) {
        for stored in process.heaps.iter_mut().filter(|_| process.merged == 0) {
            let Some(heap) = self.heap(&stored.name) else { continue };
            let numbered = stored.accounts.iter().enumerate().rev();
            let firsts: HashMap<_, _> = numbered.map(|(number, it)| ((it.stack, it.thread), number as u32)).collect();
            let accounts: Option<Vec<_>> = heap.owners.iter().map(|owner| firsts.get(owner).copied()).collect();
            stored.levels = accounts.map(|accounts| heap.levels.fold(&accounts));
        }
    }

    fn unfold(&mut self, process: &folded::Process) -> Result<(), &'static str> {
        (self.is_folded, self.keeps_flows, self.cuts) = (true, false, None);
        self.is_stopped = process.facts.paused_since_us.is_some();
        for stored in process.heaps.iter().filter(|heap| !heap.accounts.is_empty()) {
            let heap = self.heap_of(&stored.name, process.clock.time_us);
            let accounts: Vec<_> = stored.accounts.iter().map(|it| heap.account((it.stack, it.thread))).collect();
            if let Some(levels) = &stored.levels {
                heap.levels = PeakSeries::unfold(stored, levels, &accounts).ok_or("their timeline is damaged")?;
            }
            // Merged processes list no blocks, and have ended.
            for account in stored.accounts.iter().filter(|_| process.merged != 0) {
                let name = stored.names.get((account.name as usize).wrapping_sub(1)).map(|name| name.as_str().into());
                *heap.lasting.entry((account.stack, account.thread, name)).or_default() += account.live_bytes as f64;
            }
        }
        Ok(())
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        for heap in &mut self.heaps {
            heap.levels.tick(time_us);
            if let Some(flows) = &mut heap.flows {
                flows.tick(time_us);
            }
        }
        if let Some(cuts) = &mut self.cuts {
            cuts.tick(time_us);
            self.heaps.iter_mut().for_each(|heap| heap.segments.keep_small(cuts));
        }
    }
}
