//! Which sites of a verdict are shown, and in what order.

use crate::comparison::{ChangeStatus, HeapChange, RootChange, SiteChange, Verdict, magnitude};
use crate::model::metrics::{Metric, Metrics};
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
pub fn focus(verdict: &Verdict) -> Option<Metric> {
    let broken = verdict.breaches().next().map(|(outcome, breach)| breach.blamed_metric(&outcome.rule));
    broken.or(compares_moments(verdict).then_some(Metric::LiveBytes))
}

/// The sites of every heap that changed, the largest change first.
pub fn changed(verdict: &Verdict, by: Option<Metric>) -> Vec<(&HeapChange, &SiteChange)> {
    let mut sites: Vec<_> = all_sites(verdict).filter(|(_, site)| site.standing == ChangeStatus::Changed).collect();
    sites.sort_by_cached_key(|(heap, site)| {
        let delta = site.delta();
        (Reverse((by.map(|metric| delta[metric].unsigned_abs()), magnitude(&delta))), &heap.heap, &site.key)
    });
    sites
}

/// The sites whose function was renamed or moved, and which are otherwise as they were.
pub fn only_renamed(verdict: &Verdict) -> Vec<(&HeapChange, &SiteChange)> {
    all_sites(verdict).filter(|(_, site)| site.standing != ChangeStatus::Changed && site.former().is_some()).collect()
}

/// The roots to show of a heap. In two runs that are alike they differ only by what the runtime holds.
pub fn changed_roots<'a>(verdict: &Verdict, heap: &'a HeapChange) -> &'a [RootChange] {
    let is_alike = !compares_moments(verdict) && heap.with_standing(ChangeStatus::Changed).next().is_none();
    if is_alike { &[] } else { &heap.roots }
}

pub fn all_sites(verdict: &Verdict) -> impl Iterator<Item = (&HeapChange, &SiteChange)> {
    verdict.heaps.iter().flat_map(|heap| heap.sites.iter().map(move |site| (heap, site)))
}

/// The count of a heap's sites that differ at all without being listed, and their difference together.
/// It is 0 for a metric that does not add up, which must not be shown.
pub fn unlisted(heap: &HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> (usize, Metrics) {
    let listed = || listed.iter().filter(|(of, _)| of.heap == heap.heap).map(|(_, site)| site.delta().additive());
    let differing = heap.sites.iter().filter(|site| !site.delta().additive().is_zero()).count();
    (differing - listed().filter(|delta| !delta.is_zero()).count(), heap.delta().additive() - listed().sum())
}
