//! The figures of one heap of one or more runs, by site, with all that a view says about them.

use super::grouping::GroupBy;
use super::growth::{Growth, GrowthSurvey};
use super::ranking::{Ranked, rank};
use super::site::Site;
use super::traffic::Traffic;
use super::tree::CallTree;
use super::warnings::Warning;
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::heap_kind::HeapKind;
use crate::model::moment::Window;
use crate::replay::{Ended, Fullness, Mark, RssParts, Transfers, UnwinderComparison};
use std::cmp::Reverse;
use std::time::SystemTime;

#[derive(Debug, Clone)]
pub struct Profile {
    /// Whether no event is known to be missing.
    pub complete: bool,
    /// The mean bytes between samples of the malloc heap. See [`Self::errors`] and [`Self::knows`].
    pub sample_bytes: Option<u64>,
    pub warnings: Vec<Warning>,
    /// Whether some process has a malloc of its own, whose calls are not recorded.
    pub hides_malloc: bool,
    pub unwinders: Option<UnwinderComparison>,
    pub window: Window,
    /// When the run began.
    pub started: SystemTime,
    pub duration_us: u64,
    pub processes: Vec<ProcessTotals>,
    /// Every heap, unfiltered.
    pub heaps: Vec<HeapTotals>,
    /// The heap that all other figures are of.
    pub heap: String,
    /// The position of the process whose peak counts, and the time of that peak.
    pub peak_process: usize,
    pub peak_time_us: u64,
    /// The pattern that stacks were chosen by.
    pub filter: Option<String>,
    /// The sum of `sites`.
    pub totals: Figures,
    /// The variances of `totals`. They tell whether this heap's figures are estimates.
    pub errors: Variances,
    /// See [`Self::growing`].
    pub growth: GrowthSurvey,
    /// The transfers of all heaps, unfiltered.
    pub transfers: Transfers,
    /// The traffic of this heap, or if that is malloc, of those on the GPU. See [`Self::traffic_by`].
    pub traffic: Vec<Traffic>,
    pub timeline: Vec<TimelinePoint>,
    pub marks: Vec<Mark>,
    pub group_by: GroupBy,
    /// The sites, in no order; see [`Self::ranked`].
    pub sites: Vec<Site>,
    pub tree: CallTree,
}

#[derive(Debug, Clone)]
pub struct ProcessTotals {
    pub pid: u32,
    pub parent: u32,
    /// The position of the process that forked, spawned or became this one. It is lower than this one's.
    pub started_by: Option<usize>,
    /// Whether it is a copy of its parent, and runs the same program.
    pub forked: bool,
    /// A later entry took its place by an exec.
    pub replaced: bool,
    /// The label, as in `cc1plus (pid 4711)`.
    pub label: String,
    pub program: String,
    pub command: Vec<String>,
    pub host: String,
    pub ended: Ended,
    /// Whether `tracker attach` has left it running.
    pub detached: bool,
    pub start_us: u64,
    pub end_us: u64,
    pub peak_rss_bytes: Option<u64>,
    pub rss_parts: Option<RssParts>,
    /// The figures, unfiltered, and with the process's own peak.
    pub figures: Figures,
    pub errors: Variances,
    /// Whether it ran unrecorded before.
    pub attached: bool,
    /// For how long recording was stopped, if it ever was.
    pub paused_us: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct HeapTotals {
    pub name: String,
    pub kind: HeapKind,
    /// How full the heap was at its peak; `None` if no live block then lay in a malloc block or a mapping.
    pub peak_fullness: Option<Fullness>,
    /// How full the heap was when the window closed.
    pub live_fullness: Option<Fullness>,
    pub figures: Figures,
    pub errors: Variances,
}

/// What happened from `time_us` until the next point, summed over the processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct TimelinePoint {
    pub time_us: u64,
    /// The most that was live.
    pub live_bytes: i64,
    pub rss_bytes: Option<u64>,
    pub survivor_bytes: i64,
}

impl Profile {
    /// The rows of traffic in which the figure is not 0, the largest first.
    pub fn traffic_by(&self, figure: Figure) -> Vec<&Traffic> {
        let mut rows: Vec<_> = self.traffic.iter().filter(|row| row.site.figures[figure] != 0).collect();
        rows.sort_by_key(|row| Reverse(row.site.figures[figure]));
        rows
    }

    /// Whether a figure of this heap means anything. One that sampling hides is 0, and must not be shown.
    pub fn knows(&self, figure: Figure) -> bool {
        self.knows_with(figure, &self.errors)
    }

    /// Whether a figure with these variances means anything.
    pub fn knows_with(&self, figure: Figure, errors: &Variances) -> bool {
        let hides_transfers = errors.is_estimate() && self.transfers != Transfers::default();
        self.sample_bytes.is_none() || figure.survives_sampling(hides_transfers)
    }

    /// The sites whose live bytes keep rising, the fastest first.
    pub fn growing(&self) -> Vec<(&Site, &Growth)> {
        let mut sites: Vec<_> = self.sites.iter().filter_map(|site| Some((site, site.growth.as_ref()?))).collect();
        sites.sort_by(|one, other| {
            other.1.bytes_per_second.total_cmp(&one.1.bytes_per_second).then_with(|| one.0.id.cmp(&other.0.id))
        });
        sites
    }

    /// The `count` sites with the most of a figure; all if `count` is 0.
    pub fn ranked(&self, by: Figure, count: usize) -> Ranked<'_, Site> {
        rank(self.sites.iter(), |site| (&site.figures, &site.errors), |site| &site.id, (by, count))
    }

    /// Like [`Self::ranked`], of the sites in which the figure is not 0.
    pub fn ranked_nonzero(&self, by: Figure, count: usize) -> Ranked<'_, Site> {
        rank(
            self.sites.iter().filter(|site| site.figures[by] != 0),
            |site| (&site.figures, &site.errors),
            |site| &site.id,
            (by, count),
        )
    }
}
