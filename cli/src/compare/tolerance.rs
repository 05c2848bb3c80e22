//! All that decides whether a difference is real: the spread of runs, sampling error, and the noise floor.

use crate::model::figures::{Figure, Figures, Variances, combined_error};
use std::ops::AddAssign;

/// Figures, and how far they can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Measurement {
    /// The values of one run, so that the values of sites add up to that of their total.
    pub value: Figures,
    /// The least and the most of all runs.
    pub low: Figures,
    pub high: Figures,
    /// How far an estimate from samples may be off, either way. Zero in an exact run.
    pub error: Figures,
}

impl Measurement {
    pub fn exact(value: Figures) -> Self {
        Self { value, low: value, high: value, error: Figures::default() }
    }

    /// The figures of one run, with the margin that the gate leaves for sampling, if the figures are estimates.
    pub fn of(value: Figures, errors: &Variances, sample_bytes: u64) -> Self {
        let mut measure = Self::exact(value);
        let is_estimated =
            |&&figure: &&Figure| errors.is_estimate() && (value[figure] != 0 || errors.variance(figure) > 0.0);
        for &figure in Figure::ALL.iter().filter(is_estimated) {
            // A peak is the highest of many estimates.
            let spread = errors.variance(figure).sqrt() * if figure.info().is_maximum { 5.0 } else { 3.0 };
            // This much may be missing from the other side's sample altogether, which then shows no error for it.
            let unseen = if figure.is_bytes() { 6.0 * sample_bytes as f64 } else { 3.0 };
            measure.error[figure] = combined_error(spread, unseen).ceil() as i64;
        }
        measure
    }

    /// Widens the spread and the error to cover another run of the same thing.
    pub fn widen(&mut self, other: &Self) {
        for &figure in Figure::ALL {
            self.low[figure] = self.low[figure].min(other.low[figure]);
            self.high[figure] = self.high[figure].max(other.high[figure]);
            self.error[figure] = self.error[figure].max(other.error[figure]);
        }
    }

    pub fn remove(&mut self, part: Figures) {
        self.value = self.value - part;
        self.low = self.low - part;
        self.high = self.high - part;
    }

    /// The most that a later run may have and still be like these.
    pub fn ceiling(&self, figure: Figure) -> i64 {
        self.high[figure].saturating_add(self.error[figure])
    }

    /// The least that these runs can have had.
    pub fn floor(&self, figure: Figure) -> i64 {
        self.low[figure].saturating_sub(self.error[figure])
    }

    /// The value that one of these runs certainly reached. Absolute limits are held against it.
    pub fn reached(&self, figure: Figure) -> i64 {
        self.high[figure].saturating_sub(self.error[figure])
    }
}

impl AddAssign for Measurement {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.low += other.low;
        self.high += other.high;
        // Sites are sampled independently, so their errors add as squares.
        for &figure in Figure::ALL {
            self.error[figure] = combined_error(self.error[figure] as f64, other.error[figure] as f64).ceil() as i64;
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

    pub fn of(self, figure: Figure) -> i64 {
        (if figure.is_bytes() { self.bytes } else { self.allocations }).unwrap_or(0)
    }

    pub fn differs(self, base: &Measurement, new: &Measurement, figure: Figure) -> bool {
        let gap = |lower: &Measurement, upper: &Measurement| upper.floor(figure).saturating_sub(lower.ceiling(figure));
        gap(base, new).max(gap(new, base)) > self.of(figure)
    }

    /// Whether a site differs in what it does itself, whatever the other sites do.
    pub fn differs_in_itself(self, base: &Measurement, new: &Measurement) -> bool {
        own_figures().any(|figure| self.differs(base, new, figure))
    }

    /// Whether the difference at a site of the runtime's can be put down to where the program ran. A leak never can.
    pub fn is_ambient(base: &Measurement, new: &Measurement) -> bool {
        let floor = |figure: Figure| if figure.info().is_leak { Self::default() } else { Self::RUNTIME };
        !Figure::ALL.iter().any(|&figure| floor(figure).differs(base, new, figure))
    }
}

/// The figures that depend on a site alone. Its share of the peak does not, nor do its temporary allocations, which
/// stop being temporary when another site allocates in between.
pub fn own_figures() -> impl Iterator<Item = Figure> {
    Figure::ALL.iter().copied().filter(|figure| !figure.info().follows_other_sites)
}

pub fn alike(one: &Figures, other: &Figures) -> bool {
    own_figures().all(|figure| one[figure] == other[figure])
}

/// How large a difference is: its most bytes, then its most blocks.
pub fn magnitude(delta: &Figures) -> (u64, u64) {
    let most = |bytes: bool| {
        let figures = Figure::ALL.iter().filter(|figure| figure.is_bytes() == bytes);
        figures.map(|&figure| delta[figure].unsigned_abs()).max().unwrap_or(0)
    };
    (most(true), most(false))
}
