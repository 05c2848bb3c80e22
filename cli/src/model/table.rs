//! The one table that describes each metric to every view, rule and baseline.

use serde::{Deserialize, Serialize};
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

/// The description of one figure: a row of the table.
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
    /// Whether the figure is known only from a scan.
    pub needs_scan: bool,
    /// Whether the figure is of a whole process, and so of no heap, site or stack.
    pub is_of_process: bool,
    /// Whether only the GPU's heaps have the figure.
    pub needs_gpu_heap: bool,
    /// The earlier figures whose sum this one is when a baseline leaves it out. Stored baselines depend on this.
    pub implied_by: &'static [Metric],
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
            needs_scan: false,
            is_of_process: false,
            needs_gpu_heap: false,
            implied_by: &[],
        }
    }

    /// Whether the figure is known in a run in which malloc was sampled, for the sampled heap or for another.
    pub fn survives_sampling(&self, in_sampled_heap: bool) -> bool {
        match self.sampling {
            Sampling::Survives => true,
            Sampling::LostInSampledHeap => !in_sampled_heap,
            Sampling::Lost => false,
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

/// Makes [`Metric`] of all rows of the table, and [`Figure`] and [`Figures`] of those that the replay counts.
macro_rules! table {
    (counted { $($counted:tt)* } found { $($found:tt)* }) => {
        figures! { $($counted)* }
        metrics! { $($counted)* $($found)* }
    };
}

macro_rules! metrics {
    ($($variant:ident $name:ident in $unit:ident { $($property:ident: $value:expr,)* })*) => {
        /// A row of the table. The [`Figure`]s come first, in their order.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Metric {
            $($variant,)*
        }

        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn info(self) -> &'static FigureInfo {
                match self {
                    $(Self::$variant => &const {
                        FigureInfo { $($property: $value,)* ..FigureInfo::new(stringify!($name), FigureUnit::$unit) }
                    },)*
                }
            }
        }
    };
}

macro_rules! figures {
    ($($variant:ident $field:ident in $unit:ident $properties:tt)*) => {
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

table! {
// These are the fields of a released struct, so the list is closed.
counted {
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
        implied_by: &[Metric::LeakedBytes, Metric::SuppressedBytes],
    }
    LiveAllocations live_allocations in Count {
        title: "Live blocks", label: "live blocks", top_title: "Blocks", phrase: "live blocks",
        heading: "Live blocks at {at}", pprof_type: "inuse_objects",
        meaning: "Blocks live at the end of the range, or of the trace",
        implied_by: &[Metric::LeakedAllocations, Metric::SuppressedAllocations],
    }
    GrowthBytes growth_bytes in Bytes {
        title: "Growth", label: "growth", top_title: "Growth", phrase: "growth",
        heading: "Growth from {since} to {at}", pprof_type: "growth_space",
        meaning: "Live at the end of the range, less live at its start",
        signed: true, implied_by: &[Metric::LiveBytes],
    }
    SurvivorBytes survivor_bytes in Bytes {
        title: "Survivors", label: "survivor", top_title: "Survivors", phrase: "surviving",
        heading: "Allocated after {since} and live at {at}", pprof_type: "survivor_space",
        meaning: "Allocated in the range, and still live at its end",
        implied_by: &[Metric::LiveBytes],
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
// An analysis finds these. A new metric goes at the end, since the columns of CSV keep their places.
found {
    LostBytes lost_bytes in Bytes {
        title: "Lost", label: "lost", top_title: "Lost", phrase: "lost",
        heading: "Lost", pprof_type: "lost_space",
        meaning: "No chain of pointers leads to them from a root",
        needs_scan: true, is_leak: true,
    }
    LostAllocations lost_allocations in Count {
        title: "Lost blocks", label: "lost blocks", top_title: "Lost blocks", phrase: "lost blocks",
        heading: "Lost blocks", pprof_type: "lost_objects",
        meaning: "Blocks to which no chain of pointers leads from a root",
        needs_scan: true, is_leak: true,
    }
    IndirectBytes indirect_bytes in Bytes {
        title: "Indirectly lost", label: "indirect", top_title: "Indirect", phrase: "indirectly lost",
        heading: "Indirectly lost", pprof_type: "indirect_space",
        meaning: "The part of the lost bytes that another lost block points to",
        needs_scan: true, follows_other_sites: true,
    }
    ReachableBytes reachable_bytes in Bytes {
        title: "Still reachable", label: "reachable", top_title: "Reachable", phrase: "reachable",
        heading: "Still reachable", pprof_type: "reachable_space",
        meaning: "Live at the scan, and neither lost nor suppressed",
        needs_scan: true,
    }
    ReachableAllocations reachable_allocations in Count {
        title: "Reachable blocks", label: "reach. blocks", top_title: "Reach. blks", phrase: "reachable blocks",
        heading: "Reachable blocks", pprof_type: "reachable_objects",
        meaning: "Blocks live at the scan, and neither lost nor suppressed",
        needs_scan: true,
    }
    RetainedBytes retained_bytes in Bytes {
        title: "Retained", label: "retained", top_title: "Retained", phrase: "retained",
        heading: "Most bytes retained", pprof_type: "retained_space",
        meaning: "What would become unreachable without these blocks, themselves included",
        needs_scan: true, follows_other_sites: true, adds_up: false,
    }
    OwnedBytes owned_bytes in Bytes {
        title: "Lost, by owner", label: "owned", top_title: "Owned", phrase: "lost with its blocks",
        heading: "Lost, by the site of the owner", pprof_type: "owned_space",
        meaning: "The lost bytes, put down to the lost block or cycle that leads to them",
        needs_scan: true, is_leak: true,
    }
    ResidentBytes resident_bytes in Bytes {
        title: "Resident", label: "resident", top_title: "Resident", phrase: "resident",
        heading: "Live and resident", pprof_type: "resident_space",
        meaning: "The part of the live bytes that is in resident pages",
        needs_scan: true, follows_other_sites: true,
    }
    OverheadBytes overhead_bytes in Bytes {
        title: "Overhead", label: "overhead", top_title: "Overhead", phrase: "of overhead",
        heading: "Headers and rounding", pprof_type: "overhead_space",
        meaning: "The allocator's headers and rounding for the live blocks",
        needs_scan: true, follows_other_sites: true,
    }
    PinnedBytes pinned_bytes in Bytes {
        title: "Pinned", label: "pinned", top_title: "Pinned", phrase: "pinned",
        heading: "Most free memory pinned", pprof_type: "pinned_space",
        meaning: "Free resident memory that the live blocks keep from the kernel",
        needs_scan: true, follows_other_sites: true,
    }
    ShortLivedAllocations short_lived_allocations in Count {
        title: "Short-lived", label: "short-lived", top_title: "Short-lived", phrase: "short-lived",
        heading: "Most short-lived allocations", pprof_type: "short_lived_objects",
        meaning: "Blocks freed within the allocating thread's next 100 allocations",
        sampling: Sampling::Lost, follows_other_sites: true,
    }
    PeakRssBytes peak_rss_bytes in Bytes {
        title: "Peak RSS", label: "peak RSS", top_title: "Peak RSS", phrase: "resident at the most",
        heading: "Peak RSS", pprof_type: "peak_resident_space",
        meaning: "The most resident memory of any process, less the recorder's own",
        is_of_process: true, adds_up: false, is_maximum: true,
    }
}
}

/// A figure that only the web page has. Its values travel beside [`Figures`], so it has no [`Figure`].
pub(crate) const LASTING_BYTES: FigureInfo = FigureInfo {
    title: "Never freed",
    meaning: "Allocated in the range, and still live at the end of the trace",
    ..FigureInfo::new("lasting_bytes", FigureUnit::Bytes)
};
