//! The plain data that every view reads: one heap of one or more runs, with names for its stacks.

mod breakdown;
mod build;
mod coverage;
mod found;
mod gpu;
mod grouping;
mod growth;
mod layers;
mod misuse;
mod naming;
mod suppressed;
mod timeline;
mod tree;
mod trend;
mod warnings;

pub use crate::replay::{
    Class, Ended, Fullness, HeapKind, Mark, Moment, Reallocs, RssParts, Shape, Transfers, UnwinderComparison, Window,
};
pub use crate::replay::{Flow, Flows};
pub use breakdown::Breakdown;
pub use build::ProfileOptions;
pub use found::{Found, FoundBlock, FoundThread};
pub use gpu::Traffic;
pub use grouping::GroupBy;
pub use growth::{GrowingStack, Growth, GrowthSurvey};
pub use layers::Step;
pub use tree::{Call, CallId, CallTree, Frame, FrameId, Module, NodeId, Truncation};
pub use warnings::{Warning, WarningCode};

use crate::model::figures::{Errors, Figure, Figures};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Debug, Clone)]
pub struct Profile {
    /// No event is known to be missing.
    pub complete: bool,
    /// The mean bytes between samples of the malloc heap. See [`Self::errors`] and [`Self::knows`].
    pub sample_bytes: Option<u64>,
    pub warnings: Vec<Warning>,
    /// Some process has a malloc of its own, whose calls are not recorded.
    pub hides_malloc: bool,
    pub unwinders: Option<UnwinderComparison>,
    pub window: Window,
    /// When the run began.
    pub started: SystemTime,
    pub duration_us: u64,
    pub processes: Vec<Process>,
    /// Every heap, unfiltered.
    pub heaps: Vec<Heap>,
    /// The heap that all other figures are of.
    pub heap: String,
    /// The position of the process whose peak counts, and the time of that peak.
    pub peak_process: usize,
    pub peak_time_us: u64,
    /// The pattern that stacks were chosen by.
    pub filter: Option<String>,
    /// The sum of `sites`.
    pub totals: Figures,
    /// Of `totals`. They tell whether this heap's figures are estimates.
    pub errors: Errors,
    /// See [`Self::growing`].
    pub growth: GrowthSurvey,
    /// Of all heaps, unfiltered.
    pub transfers: Transfers,
    /// Of this heap, or if that is malloc, of those on the GPU. See [`Self::traffic_by`].
    pub traffic: Vec<Traffic>,
    pub timeline: Vec<TimelinePoint>,
    pub marks: Vec<Mark>,
    pub group_by: GroupBy,
    /// In no order; see [`Self::ranked`].
    pub sites: Vec<Site>,
    pub tree: CallTree,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The position of the process that forked, spawned or became this one. It is lower than this one's.
    pub started_by: Option<usize>,
    /// It is a copy of its parent, and runs the same program.
    pub forked: bool,
    /// A later entry took its place by an exec.
    pub replaced: bool,
    /// As in `cc1plus (pid 4711)`.
    pub label: String,
    pub program: String,
    pub command: Vec<String>,
    pub host: String,
    pub ended: Ended,
    /// `tracker attach` has left it running.
    pub detached: bool,
    pub start_us: u64,
    pub end_us: u64,
    pub peak_rss_bytes: Option<u64>,
    pub rss_parts: Option<RssParts>,
    /// Unfiltered, and with the process's own peak.
    pub figures: Figures,
    pub errors: Errors,
    /// It ran unrecorded before.
    pub attached: bool,
    /// For how long recording was stopped, if it ever was.
    pub paused_us: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Heap {
    pub name: String,
    pub kind: HeapKind,
    /// `None` if no live block then lay in a malloc block or a mapping.
    pub peak_fullness: Option<Fullness>,
    /// The same when the window closes.
    pub live_fullness: Option<Fullness>,
    pub figures: Figures,
    pub errors: Errors,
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

/// A site, or whatever else the stacks were grouped by. What the grouping does not fix is `None`.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// The same in every run of the same code, unless it stands for a thread or a process.
    pub id: String,
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub module: Option<Arc<Module>>,
    /// The address in the module, where the function has no name.
    pub offset: Option<u64>,
    /// Names a thread, a process or the blocks of one name.
    pub label: Option<String>,
    /// The sum of `stacks`.
    pub figures: Figures,
    pub errors: Errors,
    pub shape: Shape,
    /// If its live bytes keep rising.
    pub growth: Option<Growth>,
    pub stacks: Vec<Stack>,
}

#[derive(Debug, Clone)]
pub struct Stack {
    /// The innermost node, in [`Profile::tree`].
    pub node: NodeId,
    pub figures: Figures,
    pub errors: Errors,
}

/// The first items of an order, and the sum of the others.
pub struct Ranked<'a, T> {
    pub top: Vec<&'a T>,
    pub others: usize,
    pub other_figures: Figures,
    pub other_errors: Errors,
}

/// `count` 0 takes all. `tie_break` makes the order the same in every run.
fn rank<'a, T, K: Ord>(
    items: impl Iterator<Item = &'a T>,
    measure: impl Fn(&T) -> (&Figures, &Errors),
    tie_break: impl Fn(&'a T) -> K,
    (by, count): (Figure, usize),
) -> Ranked<'a, T> {
    let key = |item: &&'a T| {
        let (figures, _) = measure(item);
        (Reverse((figures[by], figures.allocated_bytes, figures.allocations)), tie_break(item))
    };
    let mut top: Vec<_> = items.collect();
    let mut others = Vec::new();
    if (1..top.len()).contains(&count) {
        top.select_nth_unstable_by_key(count, key);
        others = top.split_off(count);
    }
    top.sort_unstable_by_key(key);
    let rest = || others.iter().map(|item| measure(item));
    Ranked {
        top,
        others: others.len(),
        other_figures: rest().map(|(figures, _)| *figures).sum(),
        other_errors: rest().map(|(_, errors)| errors).sum(),
    }
}

impl Profile {
    /// Whether a figure of this heap means anything. One that sampling hides is 0, and must not be shown.
    pub fn knows(&self, figure: Figure) -> bool {
        self.knows_with(figure, &self.errors)
    }

    /// The same for any of its figures, by their errors.
    pub fn knows_with(&self, figure: Figure, errors: &Errors) -> bool {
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

impl Stack {
    fn add(&mut self, figures: Figures, errors: &Errors) {
        self.figures += figures;
        self.errors += errors;
    }
}

impl Site {
    /// The `count` stacks with the most of a figure; all if `count` is 0.
    pub fn ranked(&self, by: Figure, count: usize) -> Ranked<'_, Stack> {
        rank(self.stacks.iter(), |stack| (&stack.figures, &stack.errors), |stack| stack.node, (by, count))
    }

    /// Like [`Self::ranked`], of the stacks in which the figure is not 0.
    pub fn ranked_nonzero(&self, by: Figure, count: usize) -> Ranked<'_, Stack> {
        let stacks = self.stacks.iter().filter(|stack| stack.figures[by] != 0);
        rank(stacks, |stack| (&stack.figures, &stack.errors), |stack| stack.node, (by, count))
    }

    /// Joins the stacks that differ only in the plumbing inside the site. One of their nodes stands for them all.
    pub fn with_plumbing_joined(&self, tree: &CallTree) -> Self {
        let (mut stacks, mut positions) = (Vec::<Stack>::new(), HashMap::new());
        for stack in &self.stacks {
            let position = *positions.entry(tree.without_plumbing(stack.node)).or_insert(stacks.len());
            match stacks.get_mut(position) {
                Some(joined) => joined.add(stack.figures, &stack.errors),
                None => stacks.push(stack.clone()),
            }
        }
        Self { stacks, ..self.clone() }
    }
}
