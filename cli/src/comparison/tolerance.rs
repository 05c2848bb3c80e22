//! All that decides whether a difference is real: the spread of runs, sampling error, and the noise floor.

use crate::model::figures::{Figure, Variances, combined_error};
use crate::model::metrics::{Metric, Metrics};
use std::ops::AddAssign;

/// How far the figures of a site's pages may move between two runs that allocate alike.
pub(super) const PAGES_MOVED: i64 = 4 << 20;

/// Figures, and how far they can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Measurement {
    /// The values of one run, so that the values of sites add up to that of their total.
    pub value: Metrics,
    /// The least and the most of all runs.
    pub low: Metrics,
    pub high: Metrics,
    /// How far an estimate from samples may be off, either way. Zero in an exact run.
    pub error: Metrics,
}

impl Measurement {
    pub fn exact(value: Metrics) -> Self {
        Self { value, low: value, high: value, error: Metrics::default() }
    }

    /// The figures of one run, with the margin that the gate leaves for sampling, if the figures are estimates.
    pub fn of(value: Metrics, errors: &Variances, sample_bytes: u64) -> Self {
        let mut measure = Self::exact(value);
        let is_estimated =
            |&&figure: &&Figure| errors.is_estimate() && (value[figure.metric()] != 0 || errors.variance(figure) > 0.0);
        for &figure in Figure::ALL.iter().filter(is_estimated) {
            let metric = figure.metric();
            // A peak is the highest of many estimates.
            let spread = errors.variance(figure).sqrt() * if metric.info().is_maximum { 5.0 } else { 3.0 };
            // This much may be missing from the other side's sample altogether, which then shows no error for it.
            let unseen = if metric.is_bytes() { 6.0 * sample_bytes as f64 } else { 3.0 };
            measure.error[metric] = combined_error(spread, unseen).ceil() as i64;
        }
        measure
    }

    /// Widens the spread and the error to cover another run of the same thing.
    pub fn widen(&mut self, other: &Self) {
        for &metric in Metric::ALL {
            self.low[metric] = self.low[metric].min(other.low[metric]);
            self.high[metric] = self.high[metric].max(other.high[metric]);
            self.error[metric] = self.error[metric].max(other.error[metric]);
        }
    }

    /// The measurement with 0 for the metrics that are not wanted.
    pub fn only(self, is_wanted: impl Fn(Metric) -> bool) -> Self {
        let [value, low, high, error] = [self.value, self.low, self.high, self.error].map(|it| it.only(&is_wanted));
        Self { value, low, high, error }
    }

    pub fn remove(&mut self, part: Metrics) {
        self.value = self.value - part;
        self.low = self.low - part;
        self.high = self.high - part;
    }

    /// The most that a later run may have and still be like these.
    pub fn ceiling(&self, metric: Metric) -> i64 {
        self.high[metric].saturating_add(self.error[metric])
    }

    /// The least that these runs can have had.
    pub fn floor(&self, metric: Metric) -> i64 {
        self.low[metric].saturating_sub(self.error[metric])
    }

    /// The value that one of these runs certainly reached. Absolute limits are held against it.
    pub fn reached(&self, metric: Metric) -> i64 {
        self.high[metric].saturating_sub(self.error[metric])
    }
}

impl AddAssign for Measurement {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.low += other.low;
        self.high += other.high;
        // Sites are sampled independently, so their errors add as squares.
        for &metric in Metric::ALL {
            self.error[metric] = combined_error(self.error[metric] as f64, other.error[metric] as f64).ceil() as i64;
        }
    }
}

/// The largest changes that count as none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct NoiseFloor {
    pub bytes: Option<i64>,
    pub allocations: Option<i64>,
}

impl NoiseFloor {
    /// The floor for the loader and a runtime's start-up, whose blocks depend on paths and on the machine's libraries.
    const RUNTIME: Self = Self { bytes: Some(16 << 10), allocations: Some(16) };

    /// This floor, with what it does not set taken from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self { bytes: self.bytes.or(fallback.bytes), allocations: self.allocations.or(fallback.allocations) }
    }

    pub fn of(self, metric: Metric) -> i64 {
        (if metric.is_bytes() { self.bytes } else { self.allocations }).unwrap_or(0)
    }

    pub fn differs(self, base: &Measurement, new: &Measurement, metric: Metric) -> bool {
        let gap = |lower: &Measurement, upper: &Measurement| upper.floor(metric).saturating_sub(lower.ceiling(metric));
        gap(base, new).max(gap(new, base)) > self.of(metric)
    }

    /// Whether a site differs in what it does itself, whatever the other sites do.
    pub fn differs_in_itself(self, base: &Measurement, new: &Measurement) -> bool {
        own_figures().any(|metric| self.differs(base, new, metric))
    }

    /// Whether a site allocates or frees differently, whatever a scan makes of its blocks.
    pub fn allocates_differently(self, base: &Measurement, new: &Measurement) -> bool {
        own_figures().any(|metric| metric.figure().is_some() && self.differs(base, new, metric))
    }

    /// Whether the difference at a site of the runtime's can be put down to where the program ran. A leak never can.
    pub fn is_ambient(base: &Measurement, new: &Measurement) -> bool {
        let floor = |metric: Metric| if metric.info().is_leak { Self::default() } else { Self::RUNTIME };
        let mut metrics = Metric::ALL.iter().filter(|metric| !Metric::OF_PAGES.contains(metric));
        !metrics.any(|&metric| floor(metric).differs(base, new, metric))
    }

    /// Whether a site's pages differ by far more than the order of other sites' blocks usually does to them.
    pub fn differs_in_pages(self, base: &Measurement, new: &Measurement) -> bool {
        Metric::OF_PAGES.into_iter().any(|metric| {
            let usual = PAGES_MOVED.max(base.value[metric].max(new.value[metric]) / 4);
            Self { bytes: Some(self.of(metric).max(usual)), ..self }.differs(base, new, metric)
        })
    }
}

/// The figures that depend on a site alone. Its share of the peak does not, nor do its temporary allocations, which
/// stop being temporary when another site allocates in between.
pub fn own_figures() -> impl Iterator<Item = Metric> {
    Metric::ALL.iter().copied().filter(|metric| !metric.info().follows_other_sites)
}

pub fn alike(one: &Metrics, other: &Metrics) -> bool {
    own_figures().all(|metric| one[metric] == other[metric])
}

/// Whether two sets of blocks are allocated and freed alike, which is what tells them to be the same in two builds.
pub fn allocate_alike(one: &Metrics, other: &Metrics) -> bool {
    own_figures().all(|metric| metric.figure().is_none() || one[metric] == other[metric])
}

/// How large a difference is: its most bytes, then its most blocks.
pub fn magnitude(delta: &Metrics) -> (u64, u64) {
    let most = |bytes: bool| {
        let figures = Metric::ALL.iter().filter(|metric| metric.is_bytes() == bytes && metric.info().adds_up);
        let is_chance = |&&metric: &&Metric| {
            Metric::OF_PAGES.contains(&metric) && delta[metric].unsigned_abs() <= PAGES_MOVED as u64
        };
        figures.filter(|metric| !is_chance(metric)).map(|&metric| delta[metric].unsigned_abs()).max().unwrap_or(0)
    };
    (most(true), most(false))
}
