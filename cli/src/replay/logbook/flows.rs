//! Sorts what happens to blocks by the interval in which they were allocated, and the one in which it happens.
//! Sums of these cells give the figures of any window that begins and ends between intervals.

use super::slot_width;
use hashbrown::HashMap;
use std::ops::AddAssign;

const MOST_INTERVALS: u64 = 100;
/// Past this many cells the intervals are widened, down to a few.
const MOST_CELLS: usize = 1 << 21;
const FEWEST_INTERVALS: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cell {
    pub account: u32,
    pub born: u8,
    pub at: u8,
}

/// Fractions, since a sampled block stands for several.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Flow {
    /// The change in what is live.
    pub bytes: f64,
    pub blocks: f64,
    pub allocations: f64,
    pub allocated_bytes: f64,
}

impl AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.blocks += other.blocks;
        self.allocations += other.allocations;
        self.allocated_bytes += other.allocated_bytes;
    }
}

#[derive(Debug, Clone)]
pub struct Flows {
    interval_us: u64,
    time_us: u64,
    cells: HashMap<Cell, Flow>,
}

impl Flows {
    /// With the intervals for a run that has lasted so long.
    pub fn new(time_us: u64) -> Self {
        Self { interval_us: slot_width(time_us, 10_000, MOST_INTERVALS), time_us, cells: HashMap::new() }
    }

    pub fn interval_us(&self) -> u64 {
        self.interval_us
    }

    pub fn cells(&self) -> impl Iterator<Item = (Cell, Flow)> {
        self.cells.iter().map(|(&cell, &flow)| (cell, flow))
    }

    pub(super) fn add(&mut self, account: u32, born_us: u64, at_us: u64, flow: Flow) {
        let [born, at] = [born_us, at_us].map(|time_us| (time_us / self.interval_us) as u8);
        *self.cells.entry(Cell { account, born, at }).or_default() += flow;
    }

    pub(super) fn tick(&mut self, time_us: u64) {
        self.time_us = time_us;
        self.widen_to(Self::new(time_us).interval_us);
        self.shrink_to(MOST_CELLS);
    }

    /// Adds another's cells, under new account numbers or not at all.
    pub fn absorb(&mut self, other: &Self, account: impl Fn(u32) -> Option<u32>) {
        self.widen_to(other.interval_us);
        let shift = (self.interval_us / other.interval_us).ilog2();
        for (cell, flow) in other.cells() {
            let [born, at] = [cell.born, cell.at].map(|interval| interval.unbounded_shr(shift));
            if let Some(account) = account(cell.account) {
                *self.cells.entry(Cell { account, born, at }).or_default() += flow;
            }
        }
    }

    pub fn shrink_to(&mut self, most_cells: usize) {
        while self.cells.len() > most_cells && self.time_us / self.interval_us >= 2 * FEWEST_INTERVALS {
            self.widen_to(self.interval_us * 2);
        }
    }

    fn widen_to(&mut self, interval_us: u64) {
        if interval_us > self.interval_us {
            let narrow = std::mem::replace(self, Self { interval_us, time_us: self.time_us, cells: HashMap::new() });
            self.absorb(&narrow, Some);
        }
    }
}
