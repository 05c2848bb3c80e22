//! Which sites of a verdict are shown, and in what order.

use crate::compare::{ChangeStatus, HeapChange, SiteChange, Verdict, magnitude};
use crate::model::figures::{Figure, Figures};
use std::cmp::Reverse;
use std::path::PathBuf;

/// How much of a verdict is listed. A field that is `None` is left to the format. A count of 0 means all.
pub struct DiffOptions {
    pub top: Option<usize>,
    pub stacks: Option<usize>,
    /// The folder that the paths of source files are shown relative to.
    pub root: PathBuf,
}

/// The most rows of a list: the count that was asked for, or else `default`. A count of 0 means all.
pub fn most(asked: Option<usize>, default: usize) -> usize {
    Some(asked.unwrap_or(default)).filter(|&count| count != 0).unwrap_or(usize::MAX)
}

/// Whether the sides are two moments of a run. Between those all counts grow, and what matters is what stays live.
pub fn compares_moments(verdict: &Verdict) -> bool {
    verdict.base.as_ref().is_some_and(|base| base.window != verdict.new.window)
}

/// The figure that the reader came for, if there is one.
pub fn focus(verdict: &Verdict) -> Option<Figure> {
    let broken = verdict.breaches().next().map(|(outcome, _)| outcome.rule.condition.figure);
    broken.or(compares_moments(verdict).then_some(Figure::LiveBytes))
}

/// The sites of every heap that changed, the largest change first.
pub fn changed(verdict: &Verdict, by: Option<Figure>) -> Vec<(&HeapChange, &SiteChange)> {
    let mut sites: Vec<_> = all_sites(verdict).filter(|(_, site)| site.standing == ChangeStatus::Changed).collect();
    sites.sort_by_cached_key(|(heap, site)| {
        let delta = site.delta();
        (Reverse((by.map(|figure| delta[figure].unsigned_abs()), magnitude(&delta))), &heap.heap, &site.key)
    });
    sites
}

/// The sites whose function was renamed or moved, and which are otherwise as they were.
pub fn only_renamed(verdict: &Verdict) -> Vec<(&HeapChange, &SiteChange)> {
    all_sites(verdict).filter(|(_, site)| site.standing != ChangeStatus::Changed && site.former().is_some()).collect()
}

pub fn all_sites(verdict: &Verdict) -> impl Iterator<Item = (&HeapChange, &SiteChange)> {
    verdict.heaps.iter().flat_map(|heap| heap.sites.iter().map(move |site| (heap, site)))
}

/// The count of a heap's sites that differ at all without being listed, and their difference together.
pub fn unlisted(heap: &HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> (usize, Figures) {
    let listed = || listed.iter().filter(|(of, _)| of.heap == heap.heap).map(|(_, site)| site.delta());
    let differing = heap.sites.iter().filter(|site| !site.delta().is_zero()).count();
    (differing - listed().filter(|delta| !delta.is_zero()).count(), heap.delta() - listed().sum())
}
