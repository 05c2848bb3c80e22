//! Counts from a moment of a followed run, without a second replay.

use crate::model::figures::{Figure, Figures};
use crate::replay::{ProcessKey, Row, Snapshot};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};

type RowKey = (StackId, ThreadId, Option<Arc<str>>);

fn key_of(row: &Row) -> RowKey {
    (row.stack, row.thread, row.name.clone())
}

/// The running totals of a snapshot, from which later ones can count. The default is the start of the run.
#[derive(Default)]
pub struct Tally(HashMap<(ProcessKey, String), HashMap<RowKey, Row>>);

impl Tally {
    pub fn of(snapshot: &Snapshot) -> Self {
        let counted = |row: &Row| {
            let Figures { allocations, allocated_bytes, temporary_allocations, growth_bytes, .. } = row.figures;
            let figures =
                Figures { allocations, allocated_bytes, temporary_allocations, growth_bytes, ..Figures::default() };
            (key_of(row), Row { figures, ..row.clone() })
        };
        let mut tally = Self::default();
        for process in &snapshot.processes {
            for heap in &process.heaps {
                tally.0.insert((process.facts.key, heap.name.clone()), heap.rows.iter().map(counted).collect());
            }
        }
        tally
    }

    /// Makes a later snapshot's counts and growth start here. Its other figures, such as the peak, stay as they are.
    pub fn subtract_from(&self, snapshot: &mut Snapshot) {
        for process in snapshot.processes.iter_mut().map(Arc::make_mut) {
            for heap in &mut process.heaps {
                let Some(earlier) = self.0.get(&(process.facts.key, heap.name.clone())) else { continue };
                let mut earlier: HashMap<_, _> = earlier.iter().collect();
                for row in &mut heap.rows {
                    if let Some(before) = earlier.remove(&key_of(row)) {
                        subtract(row, before);
                    }
                }
                // A row is left out once all its figures are zero, as when its blocks are given a name.
                let negated = |row: &Row| Row { figures: Figures::default() - row.figures, ..row.clone() };
                heap.rows.extend(earlier.into_values().map(negated));
            }
        }
    }
}

fn subtract(Row { figures, errors, .. }: &mut Row, before: &Row) {
    *figures = *figures - before.figures;
    for figure in [Figure::Allocations, Figure::AllocatedBytes] {
        errors.set_variance(figure, errors.variance(figure) - before.errors.variance(figure));
    }
    // What was live then and has been freed since is in error, and so is what is new and still live. The second is not
    // known here; all that is new, and all that is live, are bounds on it.
    let live = errors.variance(Figure::LiveBytes);
    let new = errors.variance(Figure::AllocatedBytes).min(live);
    errors.set_variance(Figure::GrowthBytes, before.errors.variance(Figure::LiveBytes) - live + 2.0 * new);
}
