//! What a saved page needs to answer a range of time: each process's cuts, and the flows between them.

use crate::analyses::timelines::{Breakdown, Cut, IntervalFigures, IntervalMatrix, RunFlows, Segment};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

#[derive(Serialize, Default)]
pub struct FlowColumns {
    interval_us: u64,
    /// The times besides the ends of intervals at which every process is cut.
    times_us: Vec<u64>,
    peak_processes: BTreeMap<String, usize>,
    cuts: Vec<Vec<Cut>>,
    row: Vec<u32>,
    born: Vec<Segment>,
    at: Vec<Segment>,
    bytes: Vec<ShortFloat>,
    blocks: Vec<ShortFloat>,
    allocations: Vec<ShortFloat>,
    allocated_bytes: Vec<ShortFloat>,
}

/// A number that is written with three decimals at most.
struct ShortFloat(f64);

impl Serialize for ShortFloat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() {
            0.0 => serializer.serialize_i64(self.0 as i64),
            _ => serializer.serialize_f64((self.0 * 1000.0).round() / 1000.0),
        }
    }
}

impl FlowColumns {
    /// The flows of a breakdown, if it has any. `account_rows` has the page's row for each account.
    pub fn of(breakdown: &Breakdown, account_rows: &[u32], most_cells: usize) -> Option<Self> {
        let row = |account: u32| account_rows[account as usize];
        let Some(by_account) = &breakdown.flows else {
            return Self::of_segments(&breakdown.layers.flows.fitted(row, most_cells));
        };
        let duration_us = breakdown.profile.duration_us;
        let mut by_row = IntervalMatrix::new(duration_us);
        by_row.absorb(by_account, |account| Some(row(account)));
        by_row.shrink_to(most_cells);
        let interval_us = by_row.interval_us();
        let cuts = (1..=duration_us / interval_us).map(|count| Cut { time_us: count * interval_us, ..Cut::default() });
        let cuts = vec![cuts.collect(); breakdown.profile.processes.len()];
        let cells = by_row.cells().map(|(cell, flow)| ((cell.account, cell.born.into(), cell.at.into()), flow));
        Some(Self { interval_us, cuts, ..Self::default() }.with_cells(cells.collect()))
    }

    fn of_segments(flows: &RunFlows) -> Option<Self> {
        let (plan, coarseness) = (&flows.0.first()?.0.plan, flows.coarseness());
        let mut columns = Self {
            interval_us: plan.interval_us(coarseness),
            times_us: plan.named_times(coarseness),
            peak_processes: plan.peak_processes.clone(),
            ..Self::default()
        };
        let mut cells = Vec::new();
        for (cuts, flows) in &flows.0 {
            let kept = cuts.kept(coarseness);
            let number = |segment| kept.partition_point(|&(begun, _)| begun <= segment) as Segment;
            cells.extend(flows.cells.iter().map(|(it, &flow)| ((it.account, number(it.born), number(it.at)), flow)));
            columns.cuts.push(kept.iter().map(|&(_, cut)| cut.clone()).collect());
        }
        Some(columns.with_cells(cells))
    }

    /// Each cell is named by its row, the segment of its blocks' birth, and its own segment.
    fn with_cells(mut self, mut cells: Vec<((u32, Segment, Segment), IntervalFigures)>) -> Self {
        cells.retain(|(_, flow)| *flow != IntervalFigures::default());
        cells.sort_unstable_by_key(|&(cell, _)| cell);
        (self.row, self.born, self.at) = cells.iter().map(|&(cell, _)| cell).collect();
        let column = |part: fn(&IntervalFigures) -> f64| cells.iter().map(|(_, flow)| ShortFloat(part(flow))).collect();
        Self {
            bytes: column(|flow| flow.bytes),
            blocks: column(|flow| flow.blocks),
            allocations: column(|flow| flow.allocations),
            allocated_bytes: column(|flow| flow.allocated_bytes),
            ..self
        }
    }
}
