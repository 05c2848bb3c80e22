//! The metrics that the replay counts for each stack, and their variances.

pub(crate) use super::table::LASTING_BYTES;
use super::table::Metric;
pub use super::table::{Figure, Figures};
pub(crate) use super::table::{FigureInfo, FigureUnit, Sampling};
use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

impl Figure {
    /// The figures that count what moves a block between host and device.
    pub const TRAFFIC: [Self; 5] =
        [Self::ToDeviceBytes, Self::ToHostBytes, Self::PeerBytes, Self::CpuFaults, Self::GpuFaults];

    pub(crate) const fn metric(self) -> Metric {
        Metric::ALL[self as usize]
    }

    /// The figure's row of the table.
    pub(crate) const fn info(self) -> &'static FigureInfo {
        self.metric().info()
    }

    /// The name in JSON and on the command line.
    pub const fn name(self) -> &'static str {
        self.info().name
    }

    /// Whether only the GPU's heaps have the figure.
    pub fn needs_gpu_heap(self) -> bool {
        self.info().needs_gpu_heap
    }

    pub fn is_bytes(self) -> bool {
        self.info().unit == FigureUnit::Bytes
    }

    /// Whether the figure is known in a run in which malloc was sampled, for the sampled heap or for another.
    pub fn survives_sampling(self, in_sampled_heap: bool) -> bool {
        self.info().survives_sampling(in_sampled_heap)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|figure| figure.name() == name)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Figures {
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

/// The variance of each figure that was estimated from a sample. The default value stands for exact figures.
///
/// Blocks are sampled independently, so the variances of disjoint sets of blocks can be added.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Variances {
    variances: Option<Box<[f64; Figure::ALL.len()]>>,
}

impl Variances {
    /// The variances of an estimate from no samples if `estimated` is set, and otherwise those of exact figures.
    pub fn empty(estimated: bool) -> Self {
        Self { variances: estimated.then(Box::default) }
    }

    pub fn is_estimate(&self) -> bool {
        self.variances.is_some()
    }

    /// The standard error of a figure, or `None` if the figure is exact.
    pub fn of(&self, figure: Figure) -> Option<i64> {
        self.is_estimate().then(|| self.variance(figure).sqrt().round() as i64)
    }

    pub fn variance(&self, figure: Figure) -> f64 {
        self.variances.as_ref().map_or(0.0, |variances| variances[figure as usize])
    }

    /// Sets the variance of an estimate. Exact figures stay exact.
    pub fn set_variance(&mut self, figure: Figure, variance: f64) {
        if let Some(variances) = &mut self.variances {
            variances[figure as usize] = variance.max(0.0);
        }
    }
}

impl AddAssign<&Self> for Variances {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        if let Some(more) = &other.variances {
            for (sum, more) in self.variances.get_or_insert_default().iter_mut().zip(&**more) {
                *sum += more;
            }
        }
    }
}

impl<'a> Sum<&'a Self> for Variances {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

/// Rounds fractions one after another, so that they add up to their rounded sum.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rounder {
    carried: f64,
}

impl Rounder {
    pub fn round(&mut self, value: f64) -> i64 {
        let whole = (value + self.carried + 0.5).floor();
        self.carried += value - whole;
        whole as i64
    }
}

/// The error of a sum of two independent estimates. `f64::hypot` would make the binary need glibc 2.35.
pub(crate) fn combined_error(one: f64, other: f64) -> f64 {
    (one * one + other * other).sqrt()
}
