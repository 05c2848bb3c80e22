//! The heaps of one name in many ended processes.

use super::levels::Levels;
use crate::model::figures::{Figure, Figures, Variances};
use crate::replay::series::{Point, Timeline};
use crate::replay::stats::{HeapSummary, Row};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::StackId;

pub(super) struct MergedHeap {
    /// All but the timeline. A row's account is its position.
    sums: HeapSummary,
    accounts: HashMap<(StackId, Option<Arc<str>>), u32>,
    levels: Levels<Point>,
}

fn clear_peak(figures: &mut Figures, errors: &mut Variances) {
    figures.peak_bytes = 0;
    errors.set_variance(Figure::PeakBytes, 0.0);
}

impl MergedHeap {
    /// An empty heap with the name and the kind of this one.
    pub fn like(first: &HeapSummary) -> Self {
        Self { sums: HeapSummary::empty_like(first), accounts: HashMap::new(), levels: Levels::default() }
    }

    /// Adds a process's heap. `stacks` has the merged number of each of its stacks.
    pub fn absorb(&mut self, heap: &HeapSummary, stacks: &[StackId]) {
        let sums = &mut self.sums;
        let has_peak = sums.rows.is_empty() || heap.peak.bytes > sums.peak.bytes;
        if has_peak {
            sums.peak = heap.peak;
            for row in &mut sums.rows {
                clear_peak(&mut row.figures, &mut row.errors);
            }
        }
        for row in &heap.rows {
            let (stack, name) = (stacks[row.stack as usize], row.name.clone());
            let account = *self.accounts.entry((stack, name.clone())).or_insert_with(|| {
                let (account, errors) = (sums.rows.len() as u32, Variances::empty(heap.sampled));
                let (figures, counters) = Default::default();
                sums.rows.push(Row { account, stack, thread: 0, name, figures, errors, counters });
                account
            });
            let (mut figures, mut errors) = (row.figures, row.errors.clone());
            if !has_peak {
                clear_peak(&mut figures, &mut errors);
            }
            let sum = &mut sums.rows[account as usize];
            sum.figures += figures;
            sum.errors += &errors;
            sums.shapes.absorb((account, &mut sum.counters), &heap.shapes, (row.account, row.counters));
        }
        for (&fault, count) in &heap.faults {
            *sums.faults.entry(fault).or_default() += count;
        }
        sums.fullness.add(heap.fullness.held_bytes, heap.fullness.backing_bytes);
        sums.recorded_live_blocks += heap.recorded_live_blocks;
        self.levels.add(heap.timeline.points().iter().map(|&point| (point.time_us, point)));
    }

    pub fn summary(&self) -> HeapSummary {
        let mut timeline = Timeline::default().coarsened(self.levels.slot_us());
        for (time_us, point) in self.levels.points() {
            timeline.push(Point { time_us, last_bytes: point.most_bytes, ..point });
        }
        HeapSummary { timeline, ..self.sums.clone() }
    }
}
