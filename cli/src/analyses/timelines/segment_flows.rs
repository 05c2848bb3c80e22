//! Sorts what happens to blocks by the segment in which they were allocated, and the one in which it happens.
//! Sums of these cells give the figures of any window that begins and ends at a cut.

use super::cuts::{COARSEST, Coarseness, ProcessCuts, Segment};
use super::interval_matrix::IntervalFigures;
use hashbrown::HashMap;

/// Past this many cells a process's segments are joined.
const MOST_CELLS: usize = 1 << 21;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FlowCell {
    pub account: u32,
    pub born: Segment,
    pub at: Segment,
}

/// The flows of one heap in one process.
#[derive(Default)]
pub(crate) struct SegmentFlows {
    pub coarseness: Coarseness,
    pub cells: HashMap<FlowCell, IntervalFigures>,
}

impl SegmentFlows {
    pub fn add(&mut self, cuts: &ProcessCuts, FlowCell { account, born, at }: FlowCell, flow: IntervalFigures) {
        let [born, at] = [born, at].map(|segment| cuts.joined(segment, self.coarseness));
        *self.cells.entry(FlowCell { account, born, at }).or_default() += flow;
    }

    /// A copy that is at least so coarse, with its accounts under new numbers or left out.
    pub fn renumbered(&self, cuts: &ProcessCuts, coarseness: Coarseness, number: impl Fn(u32) -> Option<u32>) -> Self {
        let mut copy = Self { coarseness: coarseness.max(self.coarseness), cells: HashMap::new() };
        for (&cell, &flow) in &self.cells {
            if let Some(account) = number(cell.account) {
                copy.add(cuts, FlowCell { account, ..cell }, flow);
            }
        }
        copy
    }

    pub fn keep_small(&mut self, cuts: &ProcessCuts) {
        while self.cells.len() > MOST_CELLS && self.coarseness < COARSEST {
            *self = self.renumbered(cuts, self.coarseness + 1, Some);
        }
    }
}

/// The flows of one heap in each process of a run.
#[derive(Default)]
pub(crate) struct RunFlows(pub Vec<(ProcessCuts, SegmentFlows)>);

impl RunFlows {
    /// A copy with new account numbers, in which all processes are just so coarse that the cells fit.
    pub fn fitted(&self, number: impl Fn(u32) -> u32, most_cells: usize) -> Self {
        let copy = |flows: &Self, coarseness, number: &dyn Fn(u32) -> u32| {
            let copy = |(cuts, flows): &(ProcessCuts, SegmentFlows)| {
                (cuts.clone(), flows.renumbered(cuts, coarseness, |account| Some(number(account))))
            };
            Self(flows.0.iter().map(copy).collect())
        };
        let mut fitted = copy(self, self.coarseness(), &number);
        while fitted.cell_count() > most_cells && fitted.coarseness() < COARSEST {
            fitted = copy(&fitted, fitted.coarseness() + 1, &|account| account);
        }
        fitted
    }

    pub fn coarseness(&self) -> Coarseness {
        self.0.iter().map(|(_, flows)| flows.coarseness).max().unwrap_or(0)
    }

    fn cell_count(&self) -> usize {
        self.0.iter().map(|(_, flows)| flows.cells.len()).sum()
    }
}
