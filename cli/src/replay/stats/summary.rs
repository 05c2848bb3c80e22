//! The figures of one heap at some point of a replay, without its blocks.

use super::histograms::{HeapHistograms, HistogramCounters};
use super::misuse::Faults;
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::heap_kind::HeapKind;
use crate::model::ids::Birth;
use crate::replay::blocks::Fullness;
use crate::replay::series::{History, Timeline};
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};

/// The first instant at which the most bytes were live.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Peak {
    pub bytes: i64,
    /// The latest allocation at that instant.
    pub birth: Birth,
    pub time_us: u64,
    pub fullness: Fullness,
}

/// The figures of the blocks of one stack and one name.
#[derive(Debug, Clone)]
pub struct Row {
    /// The row's number in the heap's history and histograms.
    pub account: u32,
    pub stack: StackId,
    /// The allocating thread; 0 unless threads are kept apart.
    pub thread: ThreadId,
    pub name: Option<Arc<str>>,
    pub figures: Figures,
    pub errors: Variances,
    pub counters: HistogramCounters,
}

/// All the heaps of one name in one process.
#[derive(Debug, Clone)]
pub struct HeapSummary {
    pub name: String,
    pub kind: HeapKind,
    pub peak: Peak,
    /// How full the heap was when the window closed.
    pub fullness: Fullness,
    pub faults: Faults,
    pub rows: Vec<Row>,
    pub timeline: Timeline,
    /// Whether its figures are estimates.
    pub sampled: bool,
    /// Each account's live bytes over time, between the window's moments.
    pub history: History,
    /// The number of live blocks after the last event, without weights.
    pub recorded_live_blocks: u64,
    pub shapes: HeapHistograms,
}

impl HeapSummary {
    /// A heap with the name and the kind of another, in which nothing has happened.
    pub(crate) fn empty_like(other: &Self) -> Self {
        Self {
            name: other.name.clone(),
            kind: other.kind,
            peak: Peak::default(),
            fullness: Fullness::default(),
            faults: Faults::new(),
            rows: Vec::new(),
            timeline: Timeline::default(),
            sampled: other.sampled,
            history: History::default(),
            recorded_live_blocks: 0,
            shapes: HeapHistograms::default(),
        }
    }

    /// Adjusts the figures for a window that opens after the last event: nothing happened in it, and what is live stays
    /// so.
    pub(crate) fn empty_window(&mut self) {
        self.history = History::default();
        for Row { figures, errors, counters, .. } in &mut self.rows {
            errors.set_variance(Figure::PeakBytes, errors.variance(Figure::LiveBytes));
            for figure in [Figure::Allocations, Figure::AllocatedBytes, Figure::GrowthBytes, Figure::SurvivorBytes] {
                errors.set_variance(figure, 0.0);
            }
            *counters = HistogramCounters::default();
            let Figures { leaked_bytes, leaked_allocations, live_bytes, live_allocations, .. } = *figures;
            let held = Figures { leaked_bytes, leaked_allocations, live_bytes, live_allocations, ..Figures::default() };
            *figures = Figures { peak_bytes: live_bytes, ..held };
        }
        self.shapes = HeapHistograms::default();
        self.rows.retain(|row| !row.figures.is_zero());
        self.peak.bytes = self.totals().peak_bytes;
        self.peak.fullness = self.fullness;
        self.peak.time_us = self.timeline.points().last().map_or(0, |point| point.time_us);
        self.timeline.clear_survivors();
    }

    /// Completes the figures of merged processes, whose live blocks are not listed.
    pub(crate) fn count_all_as_survivors(&mut self) {
        for Row { figures, errors, .. } in &mut self.rows {
            figures.survivor_bytes = figures.live_bytes;
            for figure in [Figure::SurvivorBytes, Figure::GrowthBytes] {
                errors.set_variance(figure, errors.variance(Figure::LiveBytes));
            }
        }
    }

    /// Adjusts the figures for a window that closes after the process was gone, and may open after that too.
    pub(crate) fn vacate(&mut self, before_opening: bool) {
        for Row { figures, errors, .. } in &mut self.rows {
            // What is lost is all that was live at the opening.
            let [growth, live, survivors] =
                [Figure::GrowthBytes, Figure::LiveBytes, Figure::SurvivorBytes].map(|figure| errors.variance(figure));
            errors
                .set_variance(Figure::GrowthBytes, if before_opening { 0.0 } else { growth + live - 2.0 * survivors });
            let gone = [Figure::LiveBytes, Figure::LiveAllocations, Figure::SurvivorBytes];
            for figure in gone.into_iter().chain(before_opening.then_some(Figure::PeakBytes)) {
                errors.set_variance(figure, 0.0);
            }
            figures.growth_bytes =
                if before_opening { 0 } else { figures.growth_bytes.wrapping_sub(figures.live_bytes) };
            figures.peak_bytes = if before_opening { 0 } else { figures.peak_bytes };
            figures.live_bytes = 0;
            figures.live_allocations = 0;
            figures.survivor_bytes = 0;
        }
        self.rows.retain(|row| !row.figures.is_zero());
        self.peak.bytes = self.totals().peak_bytes;
        self.fullness = Fullness::default();
        if before_opening {
            self.peak.fullness = self.fullness;
        }
        self.timeline.clear_survivors();
    }

    pub fn totals(&self) -> Figures {
        self.rows.iter().map(|row| row.figures).sum()
    }
}
