//! The RSS at one time, and its parts by the divisions around it.

use super::division::{Division, Levels};
use crate::model::rss_parts::{RssPart, RssShares};
use crate::replay::heaps::BuiltInUsage;
use crate::replay::series::RssBasis;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub(super) struct Sample {
    pub time_us: u64,
    pub levels: Levels,
    /// What the heaps held, and the most that they had held until then.
    pub held: BuiltInUsage,
    pub high_water: BuiltInUsage,
    /// The latest division, which may be of this very tick, and the next.
    pub before: Option<Arc<Division>>,
    pub after: Option<Arc<Division>>,
}

/// A sample's parts, as far as divisions tell them.
pub(super) struct Explained {
    pub shares: RssShares,
    pub basis: RssBasis,
    /// The unexplained part of the nearest division.
    pub stray_bytes: u64,
}

/// The parts that a tick does not tell apart.
fn anonymous(shares: &RssShares) -> RssShares {
    RssShares::from_fn(|part| if matches!(part, RssPart::File | RssPart::Recorder) { 0 } else { shares[part] })
}

impl Sample {
    fn distance(&self, division: &Division) -> u64 {
        let (one, other) = (self.levels, division.levels);
        one.rss_bytes.abs_diff(other.rss_bytes).saturating_add(one.recorder_bytes.abs_diff(other.recorder_bytes))
    }

    /// Gives `None` if the process has no division.
    pub fn explain(&self) -> Option<Explained> {
        let Levels { rss_bytes, file_bytes, recorder_bytes } = self.levels;
        let slack = rss_bytes / 64;
        // Of two that are alike the later is the better: a call that was under way at the earlier has been recorded.
        let nearest = match (self.before.as_deref(), self.after.as_deref()) {
            (Some(before), Some(after)) if self.distance(before).saturating_add(slack) < self.distance(after) => before,
            (before, after) => after.or(before)?,
        };
        let corrected = |bytes: u64, part, then: u64| bytes.saturating_add(nearest.shares[part]).saturating_sub(then);
        let recorder_bytes = corrected(recorder_bytes, RssPart::Recorder, nearest.levels.recorder_bytes).min(rss_bytes);
        let file_bytes =
            corrected(file_bytes, RssPart::File, nearest.levels.file_bytes).min(rss_bytes - recorder_bytes);
        let total = rss_bytes - recorder_bytes - file_bytes;

        let distance = total.abs_diff(anonymous(&nearest.shares).total());
        let between = self.interpolated(total).filter(|_| distance > slack);
        let (mut shares, untouched_bytes) =
            between.unwrap_or_else(|| (self.extrapolated(nearest, total), nearest.untouched_bytes));
        // Blocks come and go within the allocator's memory, and no page need change.
        let touched = self.held.malloc_bytes.saturating_sub(untouched_bytes);
        shares.shift(RssPart::MallocOverhead, RssPart::Malloc, touched.saturating_sub(shares[RssPart::Malloc]));
        let freed = shares[RssPart::Malloc].saturating_sub(self.held.malloc_bytes);
        shares.shift(RssPart::Malloc, RssPart::MallocOverhead, freed);
        shares[RssPart::File] = file_bytes;
        shares[RssPart::Recorder] = recorder_bytes;
        let basis = if distance <= (rss_bytes / 4).max(1 << 20) { RssBasis::Readings } else { RssBasis::Estimate };
        Some(Explained { shares, basis, stray_bytes: nearest.shares[RssPart::Unexplained] })
    }

    /// The mixture of the two divisions that has this total, if it lies between theirs, and their untouched bytes.
    fn interpolated(&self, total: u64) -> Option<(RssShares, u64)> {
        let (before, after) = (self.before.as_ref()?, self.after.as_ref()?);
        let mut ends = [anonymous(&before.shares), anonymous(&after.shares)];
        ends.sort_by_key(RssShares::total);
        let [low, high] = ends;
        let (risen, to_rise) = (total.checked_sub(low.total())?, high.total().checked_sub(total)?);
        let weight = risen as f64 / (risen + to_rise).max(1) as f64;
        let mixed = RssShares::from_fn(|part| (low[part] as f64 * (1.0 - weight) + high[part] as f64 * weight) as u64);
        Some((mixed.scaled_to(total), before.untouched_bytes.max(after.untouched_bytes)))
    }

    /// A division, brought to this total: first as the heaps have changed since, and then as it was changing itself.
    fn extrapolated(&self, division: &Division, total: u64) -> RssShares {
        let mut shares = anonymous(&division.shares);
        let (then, now) = (division.live, self.held);
        let heaps =
            [(RssPart::Malloc, then.malloc_bytes, now.malloc_bytes), (RssPart::Mmap, then.mmap_bytes, now.mmap_bytes)];
        for (part, then, now) in heaps {
            let sum = shares.total();
            shares[part] += now.saturating_sub(then).min(total.saturating_sub(sum));
            shares[part] -= then.saturating_sub(now).min(sum.saturating_sub(total)).min(shares[part]);
        }
        match total.checked_sub(shares.total()) {
            Some(more) => {
                shares += anonymous(&division.growth).scaled_to(more);
                shares
            }
            None => shares.scaled_to(total),
        }
    }
}
