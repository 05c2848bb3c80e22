//! How peak RSS is compared. Unlike the heaps' figures, it differs a little between any two runs.

use super::tolerance::{Measurement, NoiseFloor};
use crate::model::metrics::{Metric, Metrics};

const METRIC: Metric = Metric::PeakRssBytes;
/// A smaller RSS is mostly the pages of the machine's libraries. A base keeps only that it was below this, so that a
/// small program's baseline changes only with its allocations.
const SMALL_RSS_BYTES: i64 = 8 << 20;
/// The part of the base by which an RSS varies, with the timing of threads and of huge pages.
const VARIES_BY_ONE_IN: i64 = 50;
/// The least by which it varies. The recorder's share is exact only at a reading.
const VARIES_BY_BYTES: i64 = 4 << 20;

fn only_rss(bytes: i64) -> Metrics {
    Metrics::from_fn(|metric| if metric == METRIC { bytes } else { 0 })
}

/// The measurement of one run, which has no other metric.
pub fn of_run(bytes: i64) -> Measurement {
    Measurement::exact(only_rss(bytes))
}

/// The median of several runs, widened to cover them all. It is unknown if any one is.
pub fn of_runs(runs: impl Iterator<Item = Option<Measurement>>) -> Option<Measurement> {
    let mut runs = runs.collect::<Option<Vec<_>>>()?;
    runs.sort_by_key(|run| run.value[METRIC]);
    let mut typical = *runs.get(runs.len() / 2)?;
    for run in &runs {
        typical.widen(run);
    }
    Some(typical)
}

/// The measurement as a base keeps it.
pub fn as_base(measured: Measurement) -> Measurement {
    let bound = Measurement { low: Metrics::default(), ..of_run(SMALL_RSS_BYTES) };
    if measured.high[METRIC] <= SMALL_RSS_BYTES { bound } else { measured }
}

/// Whether a base says only that its RSS was small.
pub fn is_bound(measured: &Measurement) -> bool {
    measured.low[METRIC] == 0 && measured.high[METRIC] == SMALL_RSS_BYTES
}

/// The noise floor, raised to what is usual for an RSS of the base's size.
pub fn noise_floor(noise: NoiseFloor, base: &Measurement) -> NoiseFloor {
    NoiseFloor {
        bytes: Some(noise.of(METRIC).max(VARIES_BY_BYTES).max(base.ceiling(METRIC) / VARIES_BY_ONE_IN)),
        ..noise
    }
}
