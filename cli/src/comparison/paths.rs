//! The ways by which a site is reached, and which of them changed.

use super::names::SourceLine;
use super::tolerance::{allocate_alike, magnitude};
use crate::model::metrics::{Metric, Metrics};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// The count of paths that a baseline keeps whole: for a site with [`NOTABLE_SHARE`] of some total, and for any other.
const KEPT_OF_NOTABLE: usize = 8;
const KEPT_OF_OTHERS: usize = 2;
const NOTABLE_SHARE: f64 = 0.01;
/// The most paths that are paired, which takes time in the square of their number.
const MOST_TO_PAIR: usize = 200;

/// A site's callers, nearest first, without allocator frames.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct CallerPath {
    pub callers: Vec<Arc<str>>,
    /// Whether this stands for every path that begins with these callers and has no entry of its own.
    pub cut: bool,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct PathFigures {
    pub figures: Metrics,
    /// Where each caller makes its call, if that is known and is one place.
    pub spots: Vec<Option<SourceLine>>,
    /// How far out the user's own code begins, if that is known: 0 at the site, 1 at its first caller.
    pub own_depth: Option<usize>,
}

/// The figures of each of a site's paths. They add up to the site's, and are 0 for a metric that does not add up.
pub type CallerPaths = BTreeMap<CallerPath, PathFigures>;

impl CallerPath {
    pub(super) fn add_to(self, paths: &mut CallerPaths, flow: PathFigures) {
        match paths.entry(self) {
            Entry::Vacant(entry) => _ = entry.insert(flow),
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.figures += flow.figures;
                known.own_depth.take_if(|depth| Some(*depth) != flow.own_depth);
                for (at, spot) in known.spots.iter_mut().enumerate() {
                    spot.take_if(|spot| flow.spots.get(at).and_then(Option::as_ref) != Some(spot));
                }
            }
        }
    }

    fn beginning(&self, length: usize) -> Self {
        Self { callers: self.callers[..length].to_vec(), cut: true }
    }

    /// Whether this could be `whole` without some frames, which tail calls or inlining may have hidden.
    fn is_within(&self, whole: &Self) -> bool {
        let mut rest = whole.callers.iter();
        let found = self.callers.iter().take_while(|&caller| rest.any(|other| other == caller)).count();
        found == self.callers.len() || (whole.cut && found * 2 > self.callers.len())
    }
}

/// The largest share that `part` has of any main metric.
fn share(part: &Metrics, whole: &Metrics) -> f64 {
    let figures =
        [Metric::Allocations, Metric::AllocatedBytes, Metric::PeakBytes, Metric::LeakedBytes, Metric::OwnedBytes];
    figures.iter().map(|&metric| part[metric] as f64 / whole[metric].max(1) as f64).fold(0.0, f64::max)
}

/// Keeps the largest paths, and of the others only the nearest caller, which matching needs.
pub(super) fn abridge(paths: &mut CallerPaths, totals: &Metrics) {
    let site: Metrics = paths.values().map(|flow| flow.figures).sum();
    let kept = if share(&site, totals) >= NOTABLE_SHARE { KEPT_OF_NOTABLE } else { KEPT_OF_OTHERS };
    let mut ranked = Vec::from_iter(std::mem::take(paths));
    ranked.sort_by(|one, other| share(&other.1.figures, &site).total_cmp(&share(&one.1.figures, &site)));
    for (rank, (path, flow)) in ranked.into_iter().enumerate() {
        let path = if rank < kept || path.callers.len() < 2 { path } else { path.beginning(1) };
        path.add_to(paths, flow);
    }
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct PathChange {
    pub path: CallerPath,
    /// The source lines of the callers in the new run. There may be fewer than callers.
    pub spots: Vec<Option<SourceLine>>,
    /// As in [`PathFigures`], of the new run.
    pub own_depth: Option<usize>,
    pub base: Metrics,
    pub new: Metrics,
    /// The largest new path that this cut path stands for, if it alone exceeds this one's base.
    pub above_all: Option<Box<PathChange>>,
}

impl PathChange {
    pub fn delta(&self) -> Metrics {
        self.new - self.base
    }

    /// The position of the nearest caller in the user's own code, unless the site is in that itself.
    pub fn own_position(&self) -> Option<usize> {
        self.own_depth?.checked_sub(1).filter(|&at| at < self.path.callers.len())
    }

    /// That caller, and where it makes its call.
    pub fn own_caller(&self) -> Option<(&str, Option<&SourceLine>)> {
        let Some(at) = self.own_position() else { return self.above_all.as_deref()?.own_caller() };
        Some((&self.path.callers[at], self.spots.get(at).and_then(Option::as_ref)))
    }
}

/// Every path of either side, at the detail that both have, the largest change first.
pub(super) fn compare(base: &CallerPaths, new: &CallerPaths) -> Vec<PathChange> {
    // Longest first, so that a path has taken in all that it stands for before it is looked at.
    let order = |path: &CallerPath| (path.callers.len(), !path.cut, path.clone());
    let mut rows = BTreeMap::<_, PathChange>::new();
    for path in base.keys().chain(new.keys()) {
        let flow = |side: &CallerPaths| side.get(path).cloned().unwrap_or_default();
        let PathFigures { figures, spots, own_depth } = flow(new);
        let base = flow(base).figures;
        rows.insert(
            order(path),
            PathChange { path: path.clone(), spots, own_depth, base, new: figures, above_all: None },
        );
    }
    let mut changes = Vec::new();
    while let Some((_, row)) = rows.pop_last() {
        let lacking = if row.base.is_zero() { Some(base) } else { row.new.is_zero().then_some(new) };
        let mut beginnings = (0..=row.path.callers.len()).rev().map(|length| row.path.beginning(length));
        let cover = lacking.and_then(|side| beginnings.find(|start| *start != row.path && side.contains_key(start)));
        let Some(cover) = cover.and_then(|cover| rows.get_mut(&order(&cover))) else {
            changes.push(row);
            continue;
        };
        cover.base += row.base;
        cover.new += row.new;
        let to_beat = cover.above_all.as_ref().map_or(&cover.base, |largest| &largest.new);
        if magnitude(&row.new) > magnitude(to_beat) {
            cover.above_all = Some(Box::new(row));
        }
    }
    join_respelled(&mut changes);
    changes.sort_by_cached_key(|change| (Reverse(magnitude(&change.delta())), change.path.clone()));
    changes
}

/// Joins a path that is gone to a new one, where the two are one path with other frames or other names.
fn join_respelled(changes: &mut Vec<PathChange>) {
    let one_sided = |is: fn(&PathChange) -> bool| -> Vec<usize> {
        (0..changes.len()).filter(|&at| is(&changes[at])).take(MOST_TO_PAIR).collect()
    };
    let mut gone = one_sided(|row| row.new.is_zero());
    let mut added = one_sided(|row| row.base.is_zero());
    let related = |old: &PathChange, new: &PathChange| old.path.is_within(&new.path) || new.path.is_within(&old.path);
    let equal = |old: &PathChange, new: &PathChange| allocate_alike(&old.base, &new.new);
    let as_many = |old: &PathChange, new: &PathChange| old.base[Metric::Allocations] == new.new[Metric::Allocations];
    type Test<'a> = &'a dyn Fn(&PathChange, &PathChange) -> bool;
    let tests: [Test; 4] = [
        &|old, new| equal(old, new) && related(old, new),
        &equal,
        &|old, new| as_many(old, new) && related(old, new),
        &related,
    ];
    for test in tests {
        gone.retain(|&old| {
            let Some(found) = added.iter().position(|&new| test(&changes[old], &changes[new])) else { return true };
            changes[added.remove(found)].base = std::mem::take(&mut changes[old].base);
            false
        });
    }
    changes.retain(|change| !(change.base.is_zero() && change.new.is_zero()));
}
