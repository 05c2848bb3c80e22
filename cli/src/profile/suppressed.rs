//! Moves what the suppressions cover from the leaked figures to the suppressed ones.

use super::naming::NamedStacks;
use crate::model::figures::{Figure, Figures, Sampling, Variances};
use crate::model::ids::{FrameId, NodeId};
use crate::replay::{HeapSummary, Row, Snapshot};
use crate::suppressions::Suppressions;
use crate::symbols::Location;
use hashbrown::HashSet;
use std::path::Path;

pub(crate) struct Suppressed<'a> {
    named: &'a NamedStacks,
    stacks: HashSet<NodeId>,
    /// Whether some process was sampled.
    sampled: bool,
}

impl<'a> Suppressed<'a> {
    pub fn find(snapshot: &Snapshot, named: &'a NamedStacks, suppressions: &Suppressions) -> Self {
        let mut stacks = HashSet::new();
        for (process, nodes) in snapshot.processes.iter().zip(&named.nodes) {
            let rows = process.heaps.iter().flat_map(|heap| &heap.rows);
            stacks.extend(rows.filter(|row| row.figures.leaked_allocations != 0).map(|row| nodes[row.stack as usize]));
            stacks.extend(process.stacks.scanned_stacks().map(|stack| nodes[stack as usize]));
        }
        let mut clues = vec![None; named.tree.frames.len()];
        let mut clue = |&id: &FrameId| {
            *clues[id as usize].get_or_insert_with(|| {
                let frame = named.tree.frame(id);
                let (function, file) = (frame.function.clone(), frame.file.clone());
                let module = frame.module.as_ref().map_or(Path::new(""), |module| &module.path);
                suppressions.clue(&Location { function, file, line: frame.line, inlined: frame.inlined }, module)
            })
        };
        stacks
            .retain(|&node| suppressions.cover(named.tree.calls_of(node).flat_map(|call| &call.frames).map(&mut clue)));
        Self { named, stacks, sampled: snapshot.sample_bytes().is_some() }
    }

    /// Whether the suppressions cover a stack that leaks, or that has blocks in a scan.
    pub fn covers(&self, node: NodeId) -> bool {
        self.stacks.contains(&node)
    }

    /// The figures of a row of the process at this position.
    #[inline]
    pub fn figures(&self, process: usize, row: &Row) -> (Figures, Variances) {
        let (mut figures, mut errors) = (row.figures, row.errors.clone());
        if figures.leaked_allocations != 0 && self.stacks.contains(&self.named.nodes[process][row.stack as usize]) {
            for (leaked, suppressed) in [
                (Figure::LeakedBytes, Figure::SuppressedBytes),
                (Figure::LeakedAllocations, Figure::SuppressedAllocations),
            ] {
                figures[suppressed] = std::mem::take(&mut figures[leaked]);
                errors.set_variance(suppressed, errors.variance(leaked));
                errors.set_variance(leaked, 0.0);
            }
        }
        if self.sampled {
            for &figure in Figure::ALL {
                if figure.info().sampling == Sampling::Lost {
                    figures[figure] = 0;
                }
            }
        }
        (figures, errors)
    }

    pub fn totals(&self, process: usize, heap: &HeapSummary) -> (Figures, Variances) {
        let mut totals = (Figures::default(), Variances::empty(heap.sampled));
        let mut add = |figures: &Figures, errors: &Variances| {
            totals.0 += *figures;
            totals.1 += errors;
        };
        for row in &heap.rows {
            if row.figures.leaked_allocations == 0 && !self.sampled {
                add(&row.figures, &row.errors);
            } else {
                let (figures, errors) = self.figures(process, row);
                add(&figures, &errors);
            }
        }
        totals
    }
}
