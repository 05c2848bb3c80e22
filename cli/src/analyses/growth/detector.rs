//! Decides whether a series rises, given how its process has behaved.

use super::series::{StackSeries, accumulate};
use super::trend;
use super::trend::{LEAST_SLOTS, Rise};
use crate::model::figures::combined_error;
use crate::profile::{GrowingStack, Growth, ProcessRise};
use crate::replay::{Ended, HeapSummary, History, ProcessFacts, SeriesKind};

/// What the series of one process are held against.
pub(super) struct GrowthDetector<'a> {
    facts: &'a ProcessFacts,
    heap: &'a HeapSummary,
    /// The slots before its shutdown, if it has had one.
    until: usize,
    /// The slots before it went idle, if it has.
    busy_until: Option<usize>,
}

impl<'a> GrowthDetector<'a> {
    pub fn new(facts: &'a ProcessFacts, heap: &'a HeapSummary) -> Self {
        let count = heap.history.slots.len();
        let mut totals = vec![0.0; count];
        let live = heap.history.changes().filter(|(_, change)| change.course() == SeriesKind::Live);
        live.for_each(|(slot, change)| change.add_to_steps(&mut totals, slot));
        accumulate(&mut totals);

        let most = totals[count / 2..].iter().copied().fold(0.0, f64::max);
        let is_torn_down = facts.ended != Ended::Running && totals[count - 1] < most / 10.0;
        let last_full = totals.iter().rposition(|&total| total >= most * 0.9).filter(|_| is_torn_down);
        let mut detector = Self { facts, heap, until: last_full.map_or(count, |slot| slot + 1), busy_until: None };
        detector.busy_until = detector.end_of_load(&totals);
        detector
    }

    /// A server that leaks under load has not stopped leaking because the load has. A program that has merely filled
    /// its heap is another matter, so the heap must have been steady, and turned over, before the pause.
    fn end_of_load(&self, totals: &[f64]) -> Option<usize> {
        let slots = &self.heap.history.slots[..self.until];
        let calls = |until: usize| slots[until / 2..until].iter().map(|slot| slot.allocations).sum::<u64>();
        let idles_from =
            |&until: &usize| slots[until..].iter().all(|slot| slot.allocations * 25 * (until as u64) < calls(until));
        // The last busy slot is only partly so.
        let until = (LEAST_SLOTS + 1..slots.len()).find(idles_from)? - 1;
        let unseen = if self.facts.has_older_blocks() { slots[until].rss_bytes as f64 } else { 0.0 };
        let was_steady = totals[until - 1] - totals[until / 2] < totals[until - 1].max(unseen) / 4.0;
        (was_steady && calls(until) >= self.heap.recorded_live_blocks).then_some(until)
    }

    pub fn rise(&self, series: &StackSeries) -> Option<Rise> {
        let mut levels = &series.levels[..self.until];
        if self.facts.ended != Ended::Running {
            // A shutdown may free this and little else.
            let falling = levels.windows(2).rev().take_while(|pair| pair[1] <= pair[0]).count();
            let top = levels[levels.len() - 1 - falling];
            let fallen = levels.iter().rev().take(falling).take_while(|&&level| level < top).count();
            levels = &levels[..levels.len() - if fallen <= levels.len() / 8 { fallen } else { 0 }];
        }
        trend::rise(levels, series.noise()).or_else(|| {
            let rise = trend::rise(levels.get(..self.busy_until?)?, series.noise())?;
            (levels[rise.until - 1] - levels[levels.len() - 1] < rise.bytes / 4.0).then_some(rise)
        })
    }

    /// The frees of blocks from before the recording take nothing off any series, so what replaces them seems to grow.
    pub fn seems_to_replace(&self, series: &StackSeries, rise: Rise) -> bool {
        if !self.facts.has_older_blocks() {
            return false;
        }
        let gain = |levels: &[f64]| levels.get(rise.until - 1).map_or(0.0, |last| last - levels[rise.until / 2]);
        let took_their_addresses = gain(&series.replacing) > gain(&series.levels).max(0.0) / 3.0;

        let slots = &self.heap.history.slots[rise.from..rise.until];
        let mean_size = series.figures.allocated_bytes as f64 / series.figures.allocations.max(1) as f64;
        let older_frees = slots.iter().map(|slot| slot.older_frees as f64).sum::<f64>();
        // A sample has no trace of those frees.
        let may_have_freed_as_much = self.heap.sampled || older_frees * mean_size >= rise.bytes / 2.0;
        let (before, after) = (slots[0].rss_bytes as f64, slots[slots.len() - 1].rss_bytes as f64);
        let rss_stayed = before != 0.0 && after - before < rise.bytes / 2.0 && rise.bytes >= f64::from(256 << 10);
        took_their_addresses || may_have_freed_as_much && rss_stayed
    }

    pub fn record(&self, growth: &mut Option<Growth>, series: &StackSeries, rise: Rise) -> ProcessRise {
        let History { start_us, slot_us, .. } = self.heap.history;
        let (time_us, per_second) = (|slot: usize| start_us + slot as u64 * slot_us, 1e6 / slot_us as f64);
        let (from_us, until_us, bytes_per_second) =
            (time_us(rise.from), time_us(rise.until), rise.per_slot * per_second);
        let growth = growth.get_or_insert(Growth {
            bytes_per_second: 0.0,
            error: None,
            bytes: 0,
            from_us,
            until_us,
            until_idle: true,
            stacks: Vec::new(),
        });
        growth.bytes_per_second += bytes_per_second;
        let error = self.heap.sampled.then_some(rise.error * per_second);
        growth.error = error.map(|error| combined_error(growth.error.unwrap_or(0.0), error)).or(growth.error);
        growth.bytes = growth.bytes.saturating_add(rise.bytes.round() as i64);
        growth.from_us = growth.from_us.min(from_us);
        growth.until_us = growth.until_us.max(until_us);
        let until_idle = self.busy_until == Some(rise.until);
        growth.until_idle &= until_idle;
        let stack = GrowingStack { node: series.node, bytes_per_second, with_others: series.stacks > 1 };
        match growth.stacks.iter_mut().find(|known| (known.node, known.with_others) == (stack.node, stack.with_others))
        {
            Some(known) => known.bytes_per_second += bytes_per_second,
            None => growth.stacks.push(stack),
        }
        growth.stacks.sort_by(|one, other| other.bytes_per_second.total_cmp(&one.bytes_per_second));
        ProcessRise { process: self.facts.key, stack, error, from_us, until_us, until_idle }
    }
}
