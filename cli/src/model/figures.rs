//! The numbers that every layer passes on. `docs/figures.md` defines them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut, Sub};

macro_rules! figures {
    ($($variant:ident $field:ident),* $(,)?) => {
        /// Signed, so that a difference of two is of the same type. Sums wrap: a trace may claim any size.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Figures {
            $(pub $field: i64,)*
        }

        /// Names one field of [`Figures`].
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Figure {
            $($variant,)*
        }

        impl Figure {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As in JSON and on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($field),)*
                }
            }
        }

        impl Index<Figure> for Figures {
            type Output = i64;

            #[inline]
            fn index(&self, figure: Figure) -> &i64 {
                match figure {
                    $(Figure::$variant => &self.$field,)*
                }
            }
        }

        impl IndexMut<Figure> for Figures {
            #[inline]
            fn index_mut(&mut self, figure: Figure) -> &mut i64 {
                match figure {
                    $(Figure::$variant => &mut self.$field,)*
                }
            }
        }

        impl AddAssign for Figures {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                $(self.$field = self.$field.wrapping_add(other.$field);)*
            }
        }

        impl Sub for Figures {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self { $($field: self.$field.wrapping_sub(other.$field),)* }
            }
        }
    };
}

figures! {
    Allocations allocations,
    AllocatedBytes allocated_bytes,
    PeakBytes peak_bytes,
    LeakedBytes leaked_bytes,
    LeakedAllocations leaked_allocations,
    SuppressedBytes suppressed_bytes,
    SuppressedAllocations suppressed_allocations,
    TemporaryAllocations temporary_allocations,
    LiveBytes live_bytes,
    LiveAllocations live_allocations,
    GrowthBytes growth_bytes,
    SurvivorBytes survivor_bytes,
    ToDeviceBytes to_device_bytes,
    ToHostBytes to_host_bytes,
    PeerBytes peer_bytes,
    CpuFaults cpu_faults,
    GpuFaults gpu_faults,
}

impl Figure {
    /// What is done to a block between host and device.
    pub const TRAFFIC: [Self; 5] =
        [Self::ToDeviceBytes, Self::ToHostBytes, Self::PeerBytes, Self::CpuFaults, Self::GpuFaults];

    /// No block of the host's has it.
    pub fn needs_gpu_heap(self) -> bool {
        matches!(self, Self::PeerBytes | Self::CpuFaults | Self::GpuFaults)
    }

    pub fn is_bytes(self) -> bool {
        self.name().ends_with("_bytes")
    }

    /// Whether it can be known of a run in which malloc was sampled, for that heap or for another. A thread's next
    /// event is seldom in the sample, and a transfer seldom finds its block there.
    pub fn survives_sampling(self, in_sampled_heap: bool) -> bool {
        match self {
            Self::TemporaryAllocations => false,
            Self::ToDeviceBytes | Self::ToHostBytes => !in_sampled_heap,
            _ => true,
        }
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
        parts.for_each(|part| total += part);
        total
    }
}

/// How far figures that were estimated from a sample may be off. The default is that of exact figures.
///
/// Blocks are sampled independently, so the errors of disjoint sets of blocks can be added.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Errors {
    variances: Option<Box<[f64; Figure::ALL.len()]>>,
}

impl Errors {
    /// Those of a sum of no samples, or of exact figures.
    pub fn empty(estimated: bool) -> Self {
        Self { variances: estimated.then(Box::default) }
    }

    pub fn is_estimate(&self) -> bool {
        self.variances.is_some()
    }

    /// The standard error; `None` if the figure is exact.
    pub fn of(&self, figure: Figure) -> Option<i64> {
        self.is_estimate().then(|| self.variance(figure).sqrt().round() as i64)
    }

    pub fn variance(&self, figure: Figure) -> f64 {
        self.variances.as_ref().map_or(0.0, |variances| variances[figure as usize])
    }

    /// Exact figures stay exact.
    pub fn set_variance(&mut self, figure: Figure, variance: f64) {
        if let Some(variances) = &mut self.variances {
            variances[figure as usize] = variance.max(0.0);
        }
    }
}

impl AddAssign<&Self> for Errors {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        if let Some(more) = &other.variances {
            self.variances.get_or_insert_default().iter_mut().zip(&**more).for_each(|(sum, more)| *sum += more);
        }
    }
}

impl<'a> Sum<&'a Self> for Errors {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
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
