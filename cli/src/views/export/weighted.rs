//! The exported stacks with the weight that one figure gives them.

use super::captions::caveat;
use super::paths::{ExportedStacks, FrameDetail, FrameLabel};
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::profile::{Profile, Report};
use crate::views::frame_tree::{FrameTree, LabelId, PathId, ROOT};
use crate::views::overview;

/// The first of a report's main figures that cannot be negative, since no flame graph can draw that.
pub fn default_figure(profile: &Profile) -> Figure {
    let mut figures = overview::main_figures(profile).iter().copied();
    figures.find(|figure| !figure.info().signed).unwrap_or(Figure::LiveBytes)
}

/// The paths that have any of one figure.
pub struct WeightedStacks {
    pub tree: FrameTree<FrameLabel>,
    /// The weight of each path, without that of its callees.
    pub own: Vec<i64>,
}

/// A path, as a walk through the tree meets it.
pub struct PathVisit {
    pub path: PathId,
    /// The count of frames, which is 0 for the root.
    pub depth: usize,
    /// The weight, with that of its callees.
    pub total: i64,
    /// The weight of all that lies to its left.
    pub start: i64,
}

impl WeightedStacks {
    /// Weighs a profile's stacks. With `flagged`, a caveat about the figures becomes the outermost frame.
    pub fn of(profile: &Report, metric: Metric, detail: FrameDetail, flagged: bool) -> Self {
        let stacks = || profile.measured_stacks().filter(|stack| stack.metrics[metric] > 0);
        let remark = caveat(profile).filter(|_| flagged).map(|caveat| format!("[{caveat}]"));
        let paths = ExportedStacks::new(&profile.tree, detail, remark.as_deref(), stacks().map(|stack| stack.node));
        let mut own = vec![0_i64; paths.tree.node_count()];
        for stack in stacks() {
            let weight = &mut own[paths.of_stacks[stack.node as usize] as usize];
            *weight = weight.saturating_add(stack.metrics[metric]);
        }
        Self { tree: paths.tree, own }
    }

    /// Visits every path before its callees, and those in the order of their names.
    pub fn walk(&self) -> impl Iterator<Item = PathVisit> {
        let paths = &self.tree;
        let mut totals = self.own.clone();
        let mut callees: Vec<_> = (1..paths.node_count() as PathId).rev().collect();
        for &path in &callees {
            let parent = paths.parent(path) as usize;
            totals[parent] = totals[parent].saturating_add(totals[path as usize]);
        }
        callees.sort_unstable_by_key(|&path| (paths.parent(path), &paths.label(path).function, path));
        let mut ahead = vec![PathVisit { path: ROOT, depth: 0, total: totals[0], start: 0 }];
        std::iter::from_fn(move || {
            let visit = ahead.pop()?;
            let first = callees.partition_point(|&path| paths.parent(path) < visit.path);
            let known = ahead.len();
            let mut start = visit.start;
            for &path in callees[first..].iter().take_while(|&&path| paths.parent(path) == visit.path) {
                let total = totals[path as usize];
                ahead.push(PathVisit { path, depth: visit.depth + 1, total, start });
                start = start.saturating_add(total);
            }
            ahead[known..].reverse();
            Some(visit)
        })
    }

    /// Each stack, outermost frame first, and its weight.
    pub fn stacks(&self) -> impl Iterator<Item = (Vec<LabelId>, i64)> {
        self.walk().filter(|visit| self.own[visit.path as usize] != 0).map(|PathVisit { path, .. }| {
            let mut labels = self.tree.innermost_first(path);
            labels.reverse();
            (labels, self.own[path as usize])
        })
    }
}
