//! Opens and closes a heap's window, and turns its accounts into rows.

use super::accounts::Account;
use super::heap_stats::HeapStats;
use super::histograms::HistogramCounters;
use super::summary::{HeapSummary, Row};
use super::window::Closed;
use crate::model::figures::{Figures, Variances};
use crate::model::ids::Birth;
use crate::replay::blocks::Block;
use crate::replay::clock::Clock;
use crate::replay::series::{HistoryBuilder, SeriesKind, Timeline};
use std::sync::Arc;

impl HeapStats {
    /// Counts, and looks for the peak, from here on.
    pub fn open_window(&mut self, clock: &Clock) {
        self.window.opened_at = clock.birth;
        self.window.allocated_before = self.allocated_bytes();
        self.window.live_at_opening = self.accounts.iter().map(|account| account.live_bytes).collect();
        self.series.history = HistoryBuilder::new(clock);
        self.histograms.open_window(clock);
        for (position, account) in self.accounts.iter_mut().enumerate() {
            account.allocations = 0;
            account.allocated_bytes = 0;
            account.temporary_allocations = 0;
            account.counters = HistogramCounters::default();
            self.series.history.add(position as u32, SeriesKind::Live, account.live_bytes);
        }
        if let Some(sample) = &mut self.sample {
            sample.open_window();
        }
        drop(self.live.take_changes());
        self.live.set_peak(&self.fullness, clock);
    }

    /// Fixes all figures but the leaks. `live` gives all the live blocks.
    pub fn close_window<I: Iterator<Item = Block>>(&mut self, live: impl Fn() -> I, clock: &Clock) {
        let (rows, timeline) = self.measure(live(), clock);
        self.series.timeline = timeline;
        self.histograms.close_window();
        if let Some(sample) = &mut self.sample {
            sample.close_window(live().filter(|block| block.birth > self.window.opened_at), self.live.peak_epoch);
        }
        let figures = rows.into_iter().map(|row| row.figures).collect();
        self.window.closed =
            Some(Closed { figures, peak: self.live.peak, fullness: self.fullness, birth: clock.birth });
    }

    /// Whether a block was allocated inside the window. Until the window opens, that is true of every block.
    pub fn is_inside_window(&self, birth: Birth) -> bool {
        self.window.contains(birth)
    }

    pub fn is_closed(&self) -> bool {
        self.window.closed.is_some()
    }

    fn timeline_until(&self, clock: &Clock) -> Timeline {
        let mut timeline = self.series.timeline.clone();
        timeline.push(self.current_point(clock));
        timeline
    }

    /// A row for each account, as if the window closed now.
    fn measure(&self, live: impl Iterator<Item = Block>, clock: &Clock) -> (Vec<Row>, Timeline) {
        let at_opening = self.window.live_at_opening.iter().copied().chain(std::iter::repeat(0));
        let row = |((position, account), at_opening): ((usize, &Account), i64)| {
            self.row(
                position,
                Figures {
                    allocations: account.allocations,
                    allocated_bytes: account.allocated_bytes,
                    temporary_allocations: account.temporary_allocations,
                    peak_bytes: self.live.share_of_peak(account),
                    live_bytes: account.live_bytes,
                    live_allocations: account.live_allocations,
                    growth_bytes: account.live_bytes.wrapping_sub(at_opening),
                    ..Figures::default()
                },
            )
        };
        let mut rows: Vec<_> = self.accounts.iter().enumerate().zip(at_opening).map(row).collect();
        let mut timeline = self.timeline_until(clock);
        let survivors = live.filter(|block| block.birth > self.window.opened_at).map(|block| self.weighed(block));
        timeline.add_survivors(survivors.inspect(|block| {
            let bytes = &mut rows[block.account as usize].figures.survivor_bytes;
            *bytes = bytes.wrapping_add(block.size as i64);
        }));
        (rows, timeline)
    }

    /// The figures so far. What is live counts as leaked if the process `has_ended`.
    pub fn summary<I: Iterator<Item = Block>>(
        &self,
        live: impl Fn() -> I,
        clock: &Clock,
        has_ended: bool,
    ) -> HeapSummary {
        let ((mut rows, timeline), mut peak, fullness) = match &self.window.closed {
            None => (self.measure(live(), clock), self.live.peak, self.fullness),
            Some(closed) => {
                let figures = closed.figures.iter().copied().chain(std::iter::repeat(Figures::default()));
                let rows = (0..self.accounts.len()).zip(figures).map(|(account, figures)| self.row(account, figures));
                ((rows.collect(), self.timeline_until(clock)), closed.peak, closed.fullness)
            }
        };
        for (&account, name) in self.index.names() {
            rows[account as usize].name = Some(Arc::clone(name));
        }
        for (&account, &charges) in &self.charges {
            rows[account as usize].figures += charges;
        }
        if has_ended {
            for (row, account) in rows.iter_mut().zip(&self.accounts) {
                row.figures.leaked_bytes = account.live_bytes;
                row.figures.leaked_allocations = account.live_allocations;
            }
        }
        if let Some(sample) = &self.sample {
            let survivors = live().filter(|block| block.birth > self.window.opened_at);
            sample.estimate(&mut rows, survivors, self.live.peak_epoch, has_ended);
            peak.bytes = rows.iter().map(|row| row.figures.peak_bytes).fold(0, i64::wrapping_add);
        }
        rows.retain(|row| !row.figures.is_zero());
        HeapSummary {
            name: self.name.clone(),
            kind: self.kind,
            peak,
            fullness,
            rows,
            timeline,
            faults: Default::default(),
            sampled: self.sample.is_some(),
            history: self.series.history.history().clone(),
            recorded_live_blocks: self.accounts.iter().map(|account| account.live_allocations as u64).sum(),
            shapes: self.histograms.tables.clone(),
        }
    }

    fn row(&self, account: usize, figures: Figures) -> Row {
        let ((stack, thread), counters) = (self.index.owner(account as u32), self.accounts[account].counters);
        Row { account: account as u32, stack, thread, name: None, figures, errors: Variances::default(), counters }
    }
}
