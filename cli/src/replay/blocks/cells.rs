//! The cells that a collector will sweep although it never handed them out. Each absorbs one free.

use crate::folded;
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
struct CellRun {
    last: u64,
    cell: u64,
}

/// Runs of cells by their first address, so that any number costs the same. Runs never overlap.
#[derive(Default)]
pub struct UnallocatedCells {
    runs: BTreeMap<u64, CellRun>,
}

impl UnallocatedCells {
    /// The number of runs of cells.
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The whole cells in `begin..end` take the place of any that start there. `cell` is not 0.
    pub fn add(&mut self, begin: u64, end: u64, cell: u64) {
        self.remove(begin, end);
        if let Some(later_cells) = (end.saturating_sub(begin) / cell).checked_sub(1) {
            self.runs.insert(begin, CellRun { last: begin + later_cells * cell, cell });
        }
    }

    /// Whether a cell started at the address. It is then gone.
    pub fn absorb(&mut self, address: u64) -> bool {
        let run = self.runs.range(..=address).next_back();
        let found = run.is_some_and(|(first, run)| address <= run.last && (address - first).is_multiple_of(run.cell));
        if found {
            self.remove(address, address + 1);
        }
        found
    }

    /// Removes the cells that start in `start..end`.
    pub fn remove(&mut self, start: u64, end: u64) {
        let below = self.runs.range(..end).rev().map(|(&first, &run)| (first, run));
        let touched: Vec<_> = below.take_while(|(_, run)| start < end && run.last >= start).collect();
        for (first, CellRun { last, cell }) in touched {
            self.runs.remove(&first);
            if first < start {
                self.runs.insert(first, CellRun { last: first + (start - 1 - first) / cell * cell, cell });
            }
            if last >= end {
                self.runs.insert(last - (last - end) / cell * cell, CellRun { last, cell });
            }
        }
    }
}

impl UnallocatedCells {
    pub fn fold(&self) -> Vec<folded::Cells> {
        self.runs.iter().map(|(&first, &CellRun { last, cell })| folded::Cells { first, last, cell }).collect()
    }

    pub fn unfold(&mut self, folded::Cells { first, last, cell }: folded::Cells) -> Option<()> {
        (cell != 0).then_some(())?;
        self.add(first, last.checked_add(cell)?, cell);
        Some(())
    }
}
