//! Estimates the figures of a sampled heap, and their errors. `docs/guide/production.md` has the method.

use super::summary::Row;
use crate::folded;
use crate::model::figures::{Figure, Figures, Rounder, Variances};
use crate::replay::blocks::Block;
use track_format::process::sample_probability;

/// The value of 1. Weights are in fixed point, so that taking one off leaves no residue.
const UNIT: f64 = (1_u64 << 32) as f64;

/// What some sampled blocks stand for, and the variance of that.
#[derive(Clone, Copy, Default)]
struct Estimate {
    value: i128,
    variance: i128,
}

#[derive(Clone, Copy, Default)]
struct SampleWeight {
    bytes: Estimate,
    blocks: Estimate,
}

impl Estimate {
    fn of(value: f64, chance: f64) -> Self {
        let estimate = value / chance;
        Self { value: (estimate * UNIT) as i128, variance: (estimate * estimate * (1.0 - chance) * UNIT) as i128 }
    }

    fn plus(self, other: Self, times: i64) -> Self {
        let add = |own: i128, other: i128| own.wrapping_add(other.wrapping_mul(times.into()));
        Self { value: add(self.value, other.value), variance: add(self.variance, other.variance) }
    }
}

impl SampleWeight {
    fn add(&mut self, other: Self, times: i64) {
        self.bytes = self.bytes.plus(other.bytes, times);
        self.blocks = self.blocks.plus(other.blocks, times);
    }
}

/// The estimates of one account.
#[derive(Clone, Default)]
struct AccountEstimate {
    allocated: SampleWeight,
    live: SampleWeight,
    /// What was live at the peak numbered `peak_epoch`, as in the heap.
    at_peak: SampleWeight,
    peak_epoch: u64,
    at_opening: SampleWeight,
    /// The survivors, which are known only when the window closes.
    survivors: SampleWeight,
}

impl AccountEstimate {
    fn catch_up(&mut self, peak_epoch: u64) {
        if self.peak_epoch != peak_epoch {
            self.at_peak = self.live;
            self.peak_epoch = peak_epoch;
        }
    }
}

/// What a live block has counted for so far, each as 0 or 1.
#[derive(Clone, Copy)]
pub struct PastCounts {
    pub inside_window: i64,
    pub at_peak: i64,
    pub at_closing: i64,
    pub at_closed_peak: i64,
}

pub struct SampleEstimator {
    mean_bytes: u64,
    tallies: Vec<AccountEstimate>,
    closed: Option<Vec<AccountEstimate>>,
    live: SampleWeight,
}

impl SampleEstimator {
    pub fn new(mean_bytes: u64) -> Self {
        Self { mean_bytes, tallies: Vec::new(), closed: None, live: SampleWeight::default() }
    }

    /// How many blocks a sampled one stands for.
    pub fn blocks_for(&self, size: u64) -> f64 {
        sample_probability(size, self.mean_bytes).recip()
    }

    /// The bytes that it stands for, rounded. That is enough to find the peak and to draw the heap.
    pub fn bytes_for(&self, size: u64) -> u64 {
        ((size as f64 * self.blocks_for(size)).round() as u64).min(Block::MAX_SIZE)
    }

    pub fn live_blocks(&self) -> u64 {
        (self.live.blocks.value as f64 / UNIT) as u64
    }

    fn weight(&self, size: u64) -> SampleWeight {
        let chance = sample_probability(size, self.mean_bytes);
        SampleWeight { bytes: Estimate::of(size as f64, chance), blocks: Estimate::of(1.0, chance) }
    }

    pub fn open_account(&mut self) {
        self.tallies.push(AccountEstimate::default());
        if let Some(closed) = &mut self.closed {
            closed.push(AccountEstimate::default());
        }
    }

    pub fn count_allocation(&mut self, block: Block) {
        let weight = self.weight(block.size);
        self.tallies[block.account as usize].allocated.add(weight, 1);
    }

    pub fn change_live(&mut self, block: Block, sign: i64, peak_epoch: u64) {
        let (weight, tally) = (self.weight(block.size), &mut self.tallies[block.account as usize]);
        tally.catch_up(peak_epoch);
        tally.live.add(weight, sign);
        self.live.add(weight, sign);
    }

    /// Adds a live block's past to its account, or takes it off. It must follow a [`Self::change_live`] of that
    /// account.
    pub fn add_past(&mut self, block: Block, sign: i64, past: PastCounts) {
        let weight = self.weight(block.size);
        let add = |tally: &mut AccountEstimate, sign: i64, at_peak: i64| {
            tally.allocated.add(weight, sign * past.inside_window);
            tally.at_opening.add(weight, sign * (1 - past.inside_window));
            tally.at_peak.add(weight, sign * at_peak);
        };
        add(&mut self.tallies[block.account as usize], sign, past.at_peak);
        if let Some(tally) = self.closed.as_mut().map(|closed| &mut closed[block.account as usize]) {
            let sign = sign * past.at_closing;
            add(tally, sign, past.at_closed_peak);
            tally.live.add(weight, sign);
            tally.survivors.add(weight, sign * past.inside_window);
        }
    }

    pub fn open_window(&mut self) {
        for tally in &mut self.tallies {
            tally.allocated = SampleWeight::default();
            tally.at_opening = tally.live;
        }
    }

    pub fn close_window(&mut self, survivors: impl Iterator<Item = Block>, peak_epoch: u64) {
        self.closed = Some(self.measure(survivors, peak_epoch));
    }

    fn measure(&self, survivors: impl Iterator<Item = Block>, peak_epoch: u64) -> Vec<AccountEstimate> {
        let mut tallies = self.tallies.clone();
        for tally in &mut tallies {
            tally.catch_up(peak_epoch);
        }
        survivors.for_each(|block| tallies[block.account as usize].survivors.add(self.weight(block.size), 1));
        tallies
    }

    /// Replaces the figures of the rows, of which each account has one. Those that cannot be estimated become 0.
    pub fn estimate(&self, rows: &mut [Row], survivors: impl Iterator<Item = Block>, peak_epoch: u64, has_ended: bool) {
        let measured = self.closed.clone().unwrap_or_else(|| self.measure(survivors, peak_epoch));
        let mut rounders = [Rounder::default(); Figure::ALL.len()];
        for ((row, tally), latest) in rows.iter_mut().zip(measured).zip(&self.tallies) {
            let AccountEstimate { allocated, live, at_peak, at_opening, survivors, .. } = tally;
            let leaked = if has_ended { latest.live } else { SampleWeight::default() };
            // A block that is live at both moments is no part of the growth, nor of its error.
            let kept = live.bytes.plus(survivors.bytes, -1);
            let growth = Estimate {
                value: live.bytes.plus(at_opening.bytes, -1).value,
                variance: at_opening.bytes.plus(kept, -1).plus(survivors.bytes, 1).variance,
            };
            row.figures = Figures::default();
            row.errors = Variances::empty(true);
            for (figure, amount) in [
                (Figure::Allocations, allocated.blocks),
                (Figure::AllocatedBytes, allocated.bytes),
                (Figure::PeakBytes, at_peak.bytes),
                (Figure::LeakedBytes, leaked.bytes),
                (Figure::LeakedAllocations, leaked.blocks),
                (Figure::LiveBytes, live.bytes),
                (Figure::LiveAllocations, live.blocks),
                (Figure::GrowthBytes, growth),
                (Figure::SurvivorBytes, survivors.bytes),
            ] {
                row.figures[figure] = rounders[figure as usize].round(amount.value as f64 / UNIT);
                row.errors.set_variance(figure, amount.variance as f64 / UNIT);
            }
        }
    }
}

impl AccountEstimate {
    /// The estimates that a fold keeps, in the order of its numbers for them.
    fn folded(&mut self) -> [&mut Estimate; 6] {
        let Self { allocated, live, at_peak, .. } = self;
        [
            &mut allocated.bytes,
            &mut allocated.blocks,
            &mut live.bytes,
            &mut live.blocks,
            &mut at_peak.bytes,
            &mut at_peak.blocks,
        ]
    }
}

impl SampleEstimator {
    pub(super) fn fold(&self, peak_epoch: u64) -> Vec<folded::Estimate> {
        let halves = |amount: i128| [amount as u64, (amount >> 64) as u64];
        let mut estimates = Vec::new();
        for (account, mut tally) in (0..).zip(self.tallies.iter().cloned()) {
            tally.catch_up(peak_epoch);
            for (what, it) in (0..).zip(tally.folded()).filter(|(_, it)| (it.value, it.variance) != (0, 0)) {
                estimates.push(folded::Estimate {
                    account,
                    what,
                    value: halves(it.value),
                    variance: halves(it.variance),
                });
            }
        }
        estimates
    }

    /// Its accounts must be open, and empty.
    pub(super) fn unfold(
        &mut self,
        estimates: &[folded::Estimate],
        account: impl Fn(u32) -> Option<u32>,
        peak_epoch: u64,
    ) -> Option<()> {
        let whole = |[low, high]: [u64; 2]| i128::from(high as i64) << 64 | i128::from(low);
        for stored in estimates {
            let sum = self.tallies[account(stored.account)? as usize].folded().into_iter().nth(stored.what as usize)?;
            *sum = sum.plus(Estimate { value: whole(stored.value), variance: whole(stored.variance) }, 1);
        }
        for tally in &mut self.tallies {
            tally.peak_epoch = peak_epoch;
            self.live.add(tally.live, 1);
        }
        Some(())
    }
}
