//! Opens and closes a ledger's window, and turns its accounts into rows.

use super::{Account, Clock, Closed, Ledger};
use crate::model::figures::{Errors, Figures};
use crate::replay::blocks::{Birth, Block};
use crate::replay::history::{Chronicle, Course};
use crate::replay::sample::Sample;
use crate::replay::shapes::{Counters, Shapes};
use crate::replay::summary::{HeapSummary, Row};
use crate::replay::timeline::Timeline;
use std::sync::Arc;

impl Ledger {
    /// Counts, and looks for the peak, from here on.
    pub fn open_window(&mut self, clock: &Clock) {
        self.opened_at = clock.birth;
        self.allocated_before = self.allocated_bytes();
        self.live_at_opening = self.accounts.iter().map(|account| account.live_bytes).collect();
        (self.chronicle, self.shapes) = (Chronicle::new(clock), Shapes::default());
        self.shaped_after = self.shaped_after.max(clock.birth);
        for (position, account) in self.accounts.iter_mut().enumerate() {
            (account.allocations, account.allocated_bytes, account.temporary_allocations) = (0, 0, 0);
            account.counters = Counters::default();
            self.chronicle.add(position as u32, Course::Live, account.live_bytes);
        }
        self.sample.iter_mut().for_each(Sample::open_window);
        self.forget_changes();
        self.set_peak(clock);
    }

    /// Fixes all figures but the leaks. `live` gives all the live blocks.
    pub fn close_window<I: Iterator<Item = Block>>(&mut self, live: impl Fn() -> I, clock: &Clock) {
        let (rows, timeline) = self.measure(live(), clock);
        (self.timeline, self.shaped_after) = (timeline, Birth::MAX);
        if let Some(sample) = &mut self.sample {
            sample.close_window(live().filter(|block| block.birth > self.opened_at), self.peak_epoch);
        }
        let figures = rows.into_iter().map(|row| row.figures).collect();
        self.closed = Some(Closed { figures, peak: self.peak, fullness: self.fullness, birth: clock.birth });
    }

    /// Until the window opens, this is true of every block.
    pub fn is_inside_window(&self, birth: Birth) -> bool {
        birth > self.opened_at && self.closed.as_ref().is_none_or(|closed| birth <= closed.birth)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    fn timeline_until(&self, clock: &Clock) -> Timeline {
        let mut timeline = self.timeline.clone();
        timeline.push(self.current_point(clock));
        timeline
    }

    /// A row for each account, as if the window closed now.
    fn measure(&self, live: impl Iterator<Item = Block>, clock: &Clock) -> (Vec<Row>, Timeline) {
        let at_opening = self.live_at_opening.iter().copied().chain(std::iter::repeat(0));
        let row = |((position, account), at_opening): ((usize, &Account), i64)| {
            self.row(
                position,
                Figures {
                    allocations: account.allocations,
                    allocated_bytes: account.allocated_bytes,
                    temporary_allocations: account.temporary_allocations,
                    peak_bytes: if account.epoch >= self.peak_epoch { account.peak_bytes } else { account.live_bytes },
                    live_bytes: account.live_bytes,
                    live_allocations: account.live_allocations,
                    growth_bytes: account.live_bytes.wrapping_sub(at_opening),
                    ..Figures::default()
                },
            )
        };
        let mut rows: Vec<_> = self.accounts.iter().enumerate().zip(at_opening).map(row).collect();
        let mut timeline = self.timeline_until(clock);
        let survivors = live.filter(|block| block.birth > self.opened_at).map(|block| self.weighed(block));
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
        let ((mut rows, timeline), mut peak, fullness) = match &self.closed {
            None => (self.measure(live(), clock), self.peak, self.fullness),
            Some(closed) => {
                let figures = closed.figures.iter().copied().chain(std::iter::repeat(Figures::default()));
                let rows = (0..self.accounts.len()).zip(figures).map(|(account, figures)| self.row(account, figures));
                ((rows.collect(), self.timeline_until(clock)), closed.peak, closed.fullness)
            }
        };
        self.names.iter().for_each(|(&account, name)| rows[account as usize].name = Some(Arc::clone(name)));
        self.charges.iter().for_each(|(&account, &charges)| rows[account as usize].figures += charges);
        if has_ended {
            for (row, account) in rows.iter_mut().zip(&self.accounts) {
                row.figures.leaked_bytes = account.live_bytes;
                row.figures.leaked_allocations = account.live_allocations;
            }
        }
        if let Some(sample) = &self.sample {
            let survivors = live().filter(|block| block.birth > self.opened_at);
            sample.estimate(&mut rows, survivors, self.peak_epoch, has_ended);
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
            history: self.chronicle.history().clone(),
            recorded_live_blocks: self.accounts.iter().map(|account| account.live_allocations as u64).sum(),
            shapes: self.shapes.clone(),
        }
    }

    fn row(&self, account: usize, figures: Figures) -> Row {
        let ((stack, thread), counters) = (self.owners[account], self.accounts[account].counters);
        Row { account: account as u32, stack, thread, name: None, figures, errors: Errors::default(), counters }
    }
}
