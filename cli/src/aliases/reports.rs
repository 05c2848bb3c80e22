//! The released ways to build and show a [`Profile`]. Each treats it as a report without findings.

use crate::analyses::timelines::{Breakdown, StackTimelines};
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::profile::{Findings, NodeId, Profile, ProfileOptions, Report};
use crate::replay::Snapshot;
use crate::symbols::Symbolizer;
use crate::views::listing;
use crate::views::top::{ProfileUpdate, Top};
use anyhow::Result;
use std::io::{self, Write};

impl Profile {
    /// Names only the stacks that it has figures for.
    pub fn build(snapshot: &Snapshot, symbolizer: &mut Symbolizer, options: &ProfileOptions) -> Result<Self> {
        Ok(Report::build(snapshot, symbolizer, options)?.profile)
    }

    /// Names every stack, and gives for each process the tree's node for each of its own.
    pub fn with_nodes(
        snapshot: &Snapshot,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        let (report, nodes) = Report::with_nodes(snapshot, symbolizer, options)?;
        Ok((report.profile, nodes))
    }
}

impl Breakdown {
    /// Builds the profile and its parts. `all_timelines` has an entry for each of the snapshot's processes.
    pub fn build(
        snapshot: &Snapshot,
        all_timelines: &[&StackTimelines],
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<Self> {
        Ok(Self::with_findings(snapshot, all_timelines, symbolizer, options)?.0)
    }
}

impl Top {
    pub fn show(&mut self, update: ProfileUpdate) {
        self.show_with(update, &Findings::default());
    }
}

/// The order and the length of a report's lists. A field that is `None` is left to the format. A count of 0 means all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Listing {
    pub sort: Option<Figure>,
    pub top: Option<usize>,
    pub stacks: Option<usize>,
}

impl Listing {
    /// The figure that a single list is ordered by.
    pub fn order(&self, profile: &Profile) -> Figure {
        self.current().order(profile).figure().expect("a profile is ordered by a figure")
    }

    fn current(&self) -> listing::Listing {
        listing::Listing { sort: self.sort.map(Metric::from), top: self.top, stacks: self.stacks }
    }
}

/// Makes the released `write` of each view that takes a listing.
macro_rules! listed_views {
    ($($view:ident)*) => {$(
        pub mod $view {
            use super::*;

            pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
                crate::views::$view::write_report(out, &profile.clone().into(), &listing.current())
            }
        }
    )*};
}

listed_views!(csv json markdown);

/// Makes the released `write` of each export that weighs stacks by a figure.
macro_rules! weighted_exports {
    ($($view:ident)*) => {$(
        pub mod $view {
            use super::*;

            pub fn write(out: &mut dyn Write, profile: &Profile, figure: Figure) -> io::Result<()> {
                crate::views::export::$view::write_report(out, &profile.clone().into(), figure.metric())
            }
        }
    )*};
}

weighted_exports!(flamegraph folded heapprofile speedscope);

pub mod text {
    use super::*;
    pub use crate::views::text::TextOptions as Page;
    use crate::views::text::{write_report, write_totals};

    /// Writes the whole report.
    pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing, page: &Page) -> io::Result<()> {
        write_report(out, &profile.clone().into(), &listing.current(), page)
    }

    /// Writes the totals, the warnings and how to see more.
    pub fn write_summary(out: &mut dyn Write, profile: &Profile, page: &Page) -> io::Result<()> {
        write_totals(out, &profile.clone().into(), page)
    }
}

pub mod pprof {
    use super::*;
    use crate::views::export::pprof::{PprofContents, write_report};
    use std::time::{Duration, SystemTime};

    /// The figures and the times that a pprof profile is to hold.
    pub struct Contents {
        pub figures: Vec<Figure>,
        /// The figure that viewers open on.
        pub shown: Figure,
        /// When the counting began, and for how long it went on.
        pub start: SystemTime,
        pub duration: Duration,
    }

    impl Contents {
        /// The contents that Go serves at `/debug/pprof/heap`.
        pub fn heap(profile: &Profile) -> Self {
            Self::of(PprofContents::heap(profile), Figure::LiveBytes)
        }

        /// The contents that Go serves at `/debug/pprof/allocs`.
        pub fn allocs(profile: &Profile) -> Self {
            Self::of(PprofContents::allocs(profile), Figure::AllocatedBytes)
        }

        /// Go's figures, and then those that only a trace can give.
        pub fn all(profile: &Profile, shown: Figure) -> Self {
            Self::of(PprofContents::all(&profile.clone().into(), shown.metric()), shown)
        }

        fn of(PprofContents { figures, start, duration, .. }: PprofContents, shown: Figure) -> Self {
            Self { figures: figures.into_iter().filter_map(Metric::figure).collect(), shown, start, duration }
        }
    }

    pub fn write(out: &mut dyn Write, profile: &Profile, contents: &Contents) -> io::Result<()> {
        let figures = contents.figures.iter().copied().map(Metric::from).collect();
        let &Contents { shown, start, duration, .. } = contents;
        write_report(out, &profile.clone().into(), &PprofContents { figures, shown: shown.metric(), start, duration })
    }
}
