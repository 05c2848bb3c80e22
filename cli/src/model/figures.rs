//! The figures that every layer passes on, and the one table that describes them to every view, rule and baseline.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut, Sub};

/// What a figure counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FigureUnit {
    Bytes,
    /// Blocks or events.
    Count,
}

/// What becomes of a figure in a run in which malloc was sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sampling {
    /// The figure is estimated in the sampled heap, and exact in the others.
    Survives,
    /// The figure is unknown in the sampled heap, as when an event seldom finds its block in the sample.
    LostInSampledHeap,
    /// The figure is unknown in every heap, as when it needs a thread's next event.
    Lost,
}

/// The description of one figure: a row of the table below.
#[derive(Debug)]
pub(crate) struct FigureInfo {
    /// The name in JSON, in rules, in baselines and on the command line.
    pub name: &'static str,
    pub unit: FigureUnit,
    /// The title of a total, and of a column of the web page.
    pub title: &'static str,
    /// The title of a column in text and Markdown, of at most 13 characters.
    pub label: &'static str,
    /// The title of a column of `tracker top`, of at most 11 characters.
    pub top_title: &'static str,
    /// The words that follow an amount, as in `12 MiB at the peak`.
    pub phrase: &'static str,
    /// The heading of a list of sites. `{since}` and `{at}` stand for the ends of the window.
    pub heading: &'static str,
    /// The name of the sample type in a pprof profile.
    pub pprof_type: &'static str,
    /// The definition that the web page shows.
    pub meaning: &'static str,
    /// Whether the values of the sites add up to the total.
    pub adds_up: bool,
    /// Whether a value may be negative. Such a figure is shown with its sign.
    pub signed: bool,
    pub sampling: Sampling,
    /// Whether the figure is the highest of many values, so that its estimate needs a wider margin.
    pub is_maximum: bool,
    /// Whether a site's value can change when only other sites allocate differently.
    pub follows_other_sites: bool,
    /// Whether the figure is known only once the process has ended.
    pub needs_exit: bool,
    /// Whether the figure counts leaks, which a comparison never puts down to the machine.
    pub is_leak: bool,
    /// Whether only the GPU's heaps have the figure.
    pub needs_gpu_heap: bool,
    /// The earlier figures whose sum this one is when a baseline leaves it out. Stored baselines depend on this.
    pub implied_by: &'static [Figure],
}

impl FigureInfo {
    /// A row with the usual properties, whose titles are all its name.
    const fn new(name: &'static str, unit: FigureUnit) -> Self {
        Self {
            name,
            unit,
            title: name,
            label: name,
            top_title: name,
            phrase: name,
            heading: name,
            pprof_type: name,
            meaning: "",
            adds_up: true,
            signed: false,
            sampling: Sampling::Survives,
            is_maximum: false,
            follows_other_sites: false,
            needs_exit: false,
            is_leak: false,
            needs_gpu_heap: false,
            implied_by: &[],
        }
    }

    /// Whether a site's value can be shown as a share of the total. Parts with a sign may cancel.
    pub fn has_shares(&self) -> bool {
        self.adds_up && !self.signed
    }

    /// The heading of a list of sites, for the window from `since` to `at`.
    pub fn heading_for(&self, since: &str, at: &str) -> String {
        let parts: Vec<_> = self.heading.split("{since}").map(|part| part.replace("{at}", at)).collect();
        parts.join(since)
    }
}

/// Makes [`Figures`], [`Figure`] and each figure's [`FigureInfo`] of the rows of the table.
macro_rules! figures {
    ($($variant:ident $field:ident in $unit:ident { $($property:ident: $value:expr,)* })*) => {
        /// A value for each figure. The values are signed, so that a difference of two is of the same type.
        /// Sums wrap, since a trace may claim any size.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Figures {
            $(pub $field: i64,)*
        }

        /// The name of one field of [`Figures`].
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Figure {
            $($variant,)*
        }

        impl Figure {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The figure's row of the table.
            pub(crate) const fn info(self) -> &'static FigureInfo {
                match self {
                    $(Self::$variant => &const {
                        FigureInfo { $($property: $value,)* ..FigureInfo::new(stringify!($field), FigureUnit::$unit) }
                    },)*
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
    Allocations allocations in Count {
        title: "Allocations", label: "allocations", top_title: "Allocs", phrase: "allocations",
        heading: "Most allocations", pprof_type: "alloc_objects",
        meaning: "Every block that was allocated",
    }
    AllocatedBytes allocated_bytes in Bytes {
        title: "Allocated", label: "allocated", top_title: "Allocated", phrase: "allocated",
        heading: "Most bytes allocated", pprof_type: "alloc_space",
        meaning: "The requested size of every block, freed or not",
    }
    PeakBytes peak_bytes in Bytes {
        title: "Peak", label: "peak", top_title: "At peak", phrase: "at the peak",
        heading: "At the peak", pprof_type: "peak_space",
        meaning: "The most bytes live at once. A site has its share at that instant",
        is_maximum: true, follows_other_sites: true,
    }
    LeakedBytes leaked_bytes in Bytes {
        title: "Leaked", label: "leaked", top_title: "Leaked", phrase: "leaked",
        heading: "Leaked", pprof_type: "leaked_space",
        meaning: "Still live when the process ended, and not suppressed",
        needs_exit: true, is_leak: true,
    }
    LeakedAllocations leaked_allocations in Count {
        title: "Leaked blocks", label: "leaked blocks", top_title: "Leaks", phrase: "leaked blocks",
        heading: "Leaked blocks", pprof_type: "leaked_objects",
        meaning: "Blocks still live when the process ended, and not suppressed",
        needs_exit: true, is_leak: true,
    }
    SuppressedBytes suppressed_bytes in Bytes {
        title: "Suppressed", label: "suppressed", top_title: "Suppressed", phrase: "suppressed",
        heading: "Suppressed", pprof_type: "suppressed_space",
        meaning: "Left out of the leaks by a suppression",
        needs_exit: true,
    }
    SuppressedAllocations suppressed_allocations in Count {
        title: "Suppressed blocks", label: "suppr. blocks", top_title: "Suppr. blks", phrase: "suppressed blocks",
        heading: "Suppressed blocks", pprof_type: "suppressed_objects",
        meaning: "Blocks left out of the leaks by a suppression",
        needs_exit: true,
    }
    TemporaryAllocations temporary_allocations in Count {
        title: "Temporary", label: "temporary", top_title: "Temporary", phrase: "temporary",
        heading: "Most temporary allocations", pprof_type: "temporary_objects",
        meaning: "Blocks that their thread freed before it did anything else",
        sampling: Sampling::Lost, follows_other_sites: true,
    }
    LiveBytes live_bytes in Bytes {
        title: "Live", label: "live", top_title: "Live", phrase: "live",
        heading: "Live at {at}", pprof_type: "inuse_space",
        meaning: "Live at the end of the range, or of the trace",
        implied_by: &[Figure::LeakedBytes, Figure::SuppressedBytes],
    }
    LiveAllocations live_allocations in Count {
        title: "Live blocks", label: "live blocks", top_title: "Blocks", phrase: "live blocks",
        heading: "Live blocks at {at}", pprof_type: "inuse_objects",
        meaning: "Blocks live at the end of the range, or of the trace",
        implied_by: &[Figure::LeakedAllocations, Figure::SuppressedAllocations],
    }
    GrowthBytes growth_bytes in Bytes {
        title: "Growth", label: "growth", top_title: "Growth", phrase: "growth",
        heading: "Growth from {since} to {at}", pprof_type: "growth_space",
        meaning: "Live at the end of the range, less live at its start",
        signed: true, implied_by: &[Figure::LiveBytes],
    }
    SurvivorBytes survivor_bytes in Bytes {
        title: "Survivors", label: "survivor", top_title: "Survivors", phrase: "surviving",
        heading: "Allocated after {since} and live at {at}", pprof_type: "survivor_space",
        meaning: "Allocated in the range, and still live at its end",
        implied_by: &[Figure::LiveBytes],
    }
    ToDeviceBytes to_device_bytes in Bytes {
        title: "To the device", label: "to device", top_title: "To device", phrase: "to the device",
        heading: "Sent to the device", pprof_type: "to_device_space",
        meaning: "Bytes sent to the device",
        sampling: Sampling::LostInSampledHeap,
    }
    ToHostBytes to_host_bytes in Bytes {
        title: "To the host", label: "to host", top_title: "To host", phrase: "to the host",
        heading: "Sent to the host", pprof_type: "to_host_space",
        meaning: "Bytes sent to the host",
        sampling: Sampling::LostInSampledHeap,
    }
    PeerBytes peer_bytes in Bytes {
        title: "Between devices", label: "peer", top_title: "Peer", phrase: "between devices",
        heading: "Sent between devices", pprof_type: "peer_space",
        meaning: "Bytes moved from one device to another",
        needs_gpu_heap: true,
    }
    CpuFaults cpu_faults in Count {
        title: "CPU faults", label: "CPU faults", top_title: "CPU faults", phrase: "CPU faults",
        heading: "CPU page faults", pprof_type: "cpu_faults",
        meaning: "Page faults of the host in managed memory",
        needs_gpu_heap: true,
    }
    GpuFaults gpu_faults in Count {
        title: "GPU faults", label: "GPU faults", top_title: "GPU faults", phrase: "GPU faults",
        heading: "GPU page faults", pprof_type: "gpu_faults",
        meaning: "Groups of page faults of the GPU",
        needs_gpu_heap: true,
    }
}

/// A figure that only the web page has. Its values travel beside [`Figures`], so it has no [`Figure`].
pub(crate) const LASTING_BYTES: FigureInfo = FigureInfo {
    title: "Never freed",
    meaning: "Allocated in the range, and still live at the end of the trace",
    ..FigureInfo::new("lasting_bytes", FigureUnit::Bytes)
};

impl Figure {
    /// The figures that count what moves a block between host and device.
    pub const TRAFFIC: [Self; 5] =
        [Self::ToDeviceBytes, Self::ToHostBytes, Self::PeerBytes, Self::CpuFaults, Self::GpuFaults];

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
        match self.info().sampling {
            Sampling::Survives => true,
            Sampling::LostInSampledHeap => !in_sampled_heap,
            Sampling::Lost => false,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_filled_in_and_fits_its_columns() {
        for (position, figure) in Figure::ALL.iter().enumerate() {
            let info = figure.info();
            assert!(info.title != info.name && info.heading != info.name && !info.meaning.is_empty(), "{figure}");
            assert!(info.label.len() <= 13 && info.top_title.len() <= 11, "{figure}");
            assert!(info.implied_by.iter().all(|&part| (part as usize) < position), "{figure}");
            for earlier in Figure::ALL[..position].iter().map(|earlier| earlier.info()) {
                assert!(earlier.label != info.label && earlier.pprof_type != info.pprof_type, "{figure}");
            }
        }
    }

    #[test]
    fn a_heading_takes_the_labels_of_marks_as_text() {
        let heading = Figure::GrowthBytes.info().heading_for("mark:{at}", "mark:{since}");
        assert_eq!(heading, "Growth from mark:{at} to mark:{since}");
    }
}
