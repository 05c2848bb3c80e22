//! The numbers that every layer passes on. `docs/reports.md` defines them.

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
}

impl Figure {
    pub fn is_bytes(self) -> bool {
        self.name().ends_with("_bytes")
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
