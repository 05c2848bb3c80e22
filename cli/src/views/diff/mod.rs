//! Ways to show a [`Verdict`].

pub mod json;
pub mod junit;
pub mod markdown;
pub mod text;
pub(super) mod wording;

use crate::compare::{HeapChange, SiteChange, Standing, Verdict, magnitude};
use crate::model::figures::{Figure, Figures};
use std::cmp::Reverse;
use std::path::PathBuf;

/// What is `None` is left to the format. A count of 0 means all.
pub struct Page {
    pub top: Option<usize>,
    pub stacks: Option<usize>,
    /// Source files under this folder are shown from there.
    pub root: PathBuf,
}

fn most(asked: Option<usize>, default: usize) -> usize {
    Some(asked.unwrap_or(default)).filter(|&count| count != 0).unwrap_or(usize::MAX)
}

/// Between two moments of a run, all counts grow, and what matters is what stays.
fn compares_moments(verdict: &Verdict) -> bool {
    verdict.base.as_ref().is_some_and(|base| base.window != verdict.new.window)
}

/// The figure that the reader came for, if there is one.
pub(super) fn focus(verdict: &Verdict) -> Option<Figure> {
    let broken = verdict.breaches().next().map(|(outcome, _)| outcome.rule.condition.figure);
    broken.or(compares_moments(verdict).then_some(Figure::LiveBytes))
}

/// The sites of every heap that changed, the largest change first.
fn changed(verdict: &Verdict, by: Option<Figure>) -> Vec<(&HeapChange, &SiteChange)> {
    let mut sites: Vec<_> = all_sites(verdict).filter(|(_, site)| site.standing == Standing::Changed).collect();
    sites.sort_by_cached_key(|(heap, site)| {
        let delta = site.delta();
        (Reverse((by.map(|figure| delta[figure].unsigned_abs()), magnitude(&delta))), &heap.heap, &site.key)
    });
    sites
}

/// The sites whose function was renamed or moved, and which are otherwise as they were.
fn only_renamed(verdict: &Verdict) -> Vec<(&HeapChange, &SiteChange)> {
    all_sites(verdict).filter(|(_, site)| site.standing != Standing::Changed && site.former().is_some()).collect()
}

fn all_sites(verdict: &Verdict) -> impl Iterator<Item = (&HeapChange, &SiteChange)> {
    verdict.heaps.iter().flat_map(|heap| heap.sites.iter().map(move |site| (heap, site)))
}

/// How many of a heap's sites differ at all without being listed, and by how much together.
fn unlisted(heap: &HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> (usize, Figures) {
    let listed = || listed.iter().filter(|(of, _)| of.heap == heap.heap).map(|(_, site)| site.delta());
    let differing = heap.sites.iter().filter(|site| !site.delta().is_zero()).count();
    (differing - listed().filter(|delta| !delta.is_zero()).count(), heap.delta() - listed().sum())
}
