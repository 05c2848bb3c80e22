//! Sorts what happens to blocks by the interval in which they were allocated, and the one in which it happens.
//! Sums of these cells give the figures of any window that begins and ends between intervals.
//! It needs no first pass, and serves the library's callers. `tracker report` cuts at marks and peaks too; see `cuts`.

use crate::replay::SlotWidth;
use hashbrown::HashMap;
use std::ops::AddAssign;

const MOST_INTERVALS: u64 = 100;
/// Past this many cells the intervals are widened, down to a few.
const MOST_CELLS: usize = 1 << 21;
const FEWEST_INTERVALS: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MatrixCell {
    pub account: u32,
    pub born: u8,
    pub at: u8,
}

/// The figures of one cell of the matrix. They are fractions, since a sampled block stands for several.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct IntervalFigures {
    /// The change in what is live.
    pub bytes: f64,
    pub blocks: f64,
    pub allocations: f64,
    pub allocated_bytes: f64,
}

impl AddAssign for IntervalFigures {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.blocks += other.blocks;
        self.allocations += other.allocations;
        self.allocated_bytes += other.allocated_bytes;
    }
}

#[derive(Debug, Clone)]
pub struct IntervalMatrix {
    width: SlotWidth,
    time_us: u64,
    cells: HashMap<MatrixCell, IntervalFigures>,
}

impl IntervalMatrix {
    /// An empty matrix, with the intervals for a run that has lasted so long.
    pub fn new(time_us: u64) -> Self {
        Self { width: SlotWidth::from_us(10_000).covering(time_us, MOST_INTERVALS), time_us, cells: HashMap::new() }
    }

    pub fn interval_us(&self) -> u64 {
        self.width.us()
    }

    pub fn cells(&self) -> impl Iterator<Item = (MatrixCell, IntervalFigures)> {
        self.cells.iter().map(|(&cell, &flow)| (cell, flow))
    }

    pub(crate) fn add(&mut self, account: u32, born_us: u64, at_us: u64, flow: IntervalFigures) {
        let [born, at] = [born_us, at_us].map(|time_us| self.width.slot_of(time_us) as u8);
        *self.cells.entry(MatrixCell { account, born, at }).or_default() += flow;
    }

    pub(crate) fn tick(&mut self, time_us: u64) {
        self.time_us = time_us;
        self.widen_to(Self::new(time_us).width);
        self.shrink_to(MOST_CELLS);
    }

    /// Adds another's cells, under new account numbers or not at all.
    pub fn absorb(&mut self, other: &Self, account: impl Fn(u32) -> Option<u32>) {
        self.widen_to(other.width);
        let shift = (self.width.us() / other.width.us()).ilog2();
        for (cell, flow) in other.cells() {
            let [born, at] = [cell.born, cell.at].map(|interval| interval.unbounded_shr(shift));
            if let Some(account) = account(cell.account) {
                *self.cells.entry(MatrixCell { account, born, at }).or_default() += flow;
            }
        }
    }

    pub fn shrink_to(&mut self, most_cells: usize) {
        while self.cells.len() > most_cells && self.width.slot_of(self.time_us) >= 2 * FEWEST_INTERVALS {
            self.widen_to(self.width.doubled());
        }
    }

    fn widen_to(&mut self, width: SlotWidth) {
        if width > self.width {
            let narrow = std::mem::replace(self, Self { width, time_us: self.time_us, cells: HashMap::new() });
            self.absorb(&narrow, Some);
        }
    }
}
