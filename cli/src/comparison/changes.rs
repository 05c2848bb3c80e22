//! How one heap differs between two summaries, site by site.

use super::matching::{self, SitePair, is_same_place};
use super::names::{SiteKey, SourceLine, is_same_function};
use super::paths::{self, PathChange};
use super::peak_rss;
use super::summary::{HeapSites, LineFigures};
use super::tolerance::{Measurement, NoiseFloor, alike, magnitude};
use crate::model::metrics::{Metric, Metrics};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

#[derive(Debug, Clone, PartialEq)]
pub struct HeapChange {
    pub heap: String,
    pub base: Measurement,
    pub new: Measurement,
    /// Every site of either side, in no order. They add up to the totals, in the metrics that both sides know.
    pub sites: Vec<SiteChange>,
    /// Those of [`Metric::FOUND`] that the base knows, and those that the new run knows.
    pub found: [BTreeSet<Metric>; 2],
    /// The roots whose bytes differ by more than the noise floor, the one that grew most first.
    pub roots: Vec<RootChange>,
    /// Whether the peak RSS differs by more than it does between identical runs. Only the gate's own heap tells.
    pub rss_differs: bool,
}

/// The reachable bytes that one root holds on each side.
#[derive(Debug, Clone, PartialEq)]
pub struct RootChange {
    pub label: String,
    pub base: i64,
    pub new: i64,
}

impl RootChange {
    pub fn delta(&self) -> i64 {
        self.new.saturating_sub(self.base)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SiteChange {
    /// The site's key in the new run, or in the base if the site is gone.
    pub key: SiteKey,
    pub difference: SiteFate,
    pub standing: ChangeStatus,
    /// Functions whose blocks count here, because one of the builds has no frame for them.
    pub absorbed: Vec<SiteKey>,
    pub base: Measurement,
    pub new: Measurement,
    /// All its caller paths, the largest change first. They add up to the site.
    pub paths: Vec<PathChange>,
    /// The change on each line of the new build.
    pub lines: Vec<(SourceLine, Metrics)>,
}

/// What became of the site's function.
#[derive(Debug, Clone, PartialEq)]
pub enum SiteFate {
    Kept,
    Added,
    Gone,
    Renamed(SiteKey),
    Moved(SiteKey),
}

/// What the difference in a site's figures means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeStatus {
    /// There is no difference beyond the tolerance.
    Same,
    Changed,
    /// The site did the same as before, but a change elsewhere moved the peak or came between its calls.
    Bystander,
    /// The site is the runtime's, and differs by no more than another folder or machine explains.
    Ambient,
}

impl HeapChange {
    /// A side is `None` if it did not use the heap.
    pub fn between(heap: &str, base: Option<&HeapSites>, new: Option<&HeapSites>, noise: NoiseFloor) -> Self {
        let found = base.or(new).map(|used| used.found.clone()).unwrap_or_default();
        let unused = HeapSites { found, ..HeapSites::default() };
        let [base, new] = [base, new].map(|side| side.unwrap_or(&unused));
        let shared = &base.found & &new.found;
        let [before, after] = [base, new].map(|side| {
            let mut side = Cow::Borrowed(side);
            if side.found != shared {
                side.to_mut().keep_only(&shared);
            }
            side
        });
        let pairs = matching::pair_up(&before, &after);
        let mut change = Self {
            heap: heap.to_owned(),
            base: base.totals,
            new: new.totals,
            sites: pairs.into_iter().filter_map(|pair| SiteChange::of(pair, noise)).collect(),
            found: [base.found.clone(), new.found.clone()],
            roots: changed_roots(&before, &after, noise),
            rss_differs: false,
        };
        // Blocks that are only kept for longer change no other metric, and then it is no bystander that holds them.
        let unexplained = Vec::from_iter(
            Metric::COUNTED
                .iter()
                .copied()
                .filter(|&metric| metric.info().follows_other_sites && change.is_unexplained(metric, noise)),
        );
        for site in change.sites.iter_mut().filter(|site| site.standing == ChangeStatus::Bystander) {
            if unexplained.iter().any(|&metric| noise.differs(&site.base, &site.new, metric)) {
                site.standing = ChangeStatus::Changed;
            }
        }
        change
    }

    /// A run by itself, in which every site is new.
    pub fn of_one(heap: &str, new: Option<&HeapSites>) -> Self {
        let mut change = Self::between(heap, None, new, NoiseFloor::default());
        for site in &mut change.sites {
            site.standing = ChangeStatus::Changed;
        }
        change
    }

    /// Adds the peak RSS of the base and of the new run to the totals. Unless it `is_asked_for`, one that has no base to
    /// be compared with stays unknown, so that alike runs have alike totals.
    pub(super) fn add_peak_rss(&mut self, sides: [Option<Measurement>; 2], noise: NoiseFloor, is_asked_for: bool) {
        if let [Some(base), Some(new)] = sides {
            self.rss_differs = peak_rss::noise_floor(noise, &base).differs(&base, &new, Metric::PeakRssBytes);
        }
        if !is_asked_for && !self.rss_differs && sides[0].is_none_or(|base| peak_rss::is_bound(&base)) {
            return;
        }
        for ((totals, found), side) in [&mut self.base, &mut self.new].into_iter().zip(&mut self.found).zip(sides) {
            *totals += side.unwrap_or_default();
            found.extend(side.filter(|side| !peak_rss::is_bound(side)).map(|_| Metric::PeakRssBytes));
        }
    }

    /// Whether a total changed by more than the sites that changed in themselves can account for.
    fn is_unexplained(&self, metric: Metric, noise: NoiseFloor) -> bool {
        let total = i128::from(self.delta()[metric]);
        let causes =
            self.sites.iter().filter(|site| matches!(site.standing, ChangeStatus::Changed | ChangeStatus::Ambient));
        let reach = |site: &SiteChange| {
            let delta = site.delta();
            if metric == Metric::PeakBytes {
                let bytes = [Metric::AllocatedBytes, Metric::LiveBytes, Metric::PeakBytes].map(|it| delta[it]);
                bytes.into_iter().map(|bytes| i128::from(bytes) * total.signum()).fold(0, i128::max)
            } else {
                [Metric::Allocations, Metric::LiveAllocations, metric]
                    .map(|count| i128::from(delta[count]).abs())
                    .iter()
                    .sum()
            }
        };
        noise.differs(&self.base, &self.new, metric) && total.abs() > causes.map(reach).sum()
    }

    /// Whether the base knows a metric, and whether the new run does. Sampling is left to the caller.
    pub fn sides_know(&self, metric: Metric) -> [bool; 2] {
        self.found.each_ref().map(|found| metric.figure().is_some() || found.contains(&metric))
    }

    /// Whether a metric can be compared.
    pub fn knows(&self, metric: Metric) -> bool {
        self.sides_know(metric) == [true; 2]
    }

    pub fn delta(&self) -> Metrics {
        (self.new.value - self.base.value).only(|metric| self.knows(metric))
    }

    pub fn with_standing(&self, standing: ChangeStatus) -> impl Iterator<Item = &SiteChange> {
        self.sites.iter().filter(move |site| site.standing == standing)
    }
}

impl SiteChange {
    fn of(SitePair { keys, sites: [base, new], absorbed }: SitePair, noise: NoiseFloor) -> Option<Self> {
        let (key, difference) = match keys {
            [Some(old), Some(key)] if !is_same_function(&old.function, &key.function) => (key, SiteFate::Renamed(old)),
            [Some(old), Some(key)] if !is_same_place(&old, &key) => (key, SiteFate::Moved(old)),
            [Some(_), Some(key)] => (key, SiteFate::Kept),
            [None, key] => (key?, SiteFate::Added),
            [Some(key), None] => (key, SiteFate::Gone),
        };
        let before = &base.measure;
        let after = &new.measure;
        let standing = if key.is_runtime() && NoiseFloor::is_ambient(before, after) {
            ChangeStatus::Ambient
        } else if noise.differs_in_itself(before, after) || noise.differs_in_pages(before, after) {
            ChangeStatus::Changed
        } else if Metric::ALL.iter().any(|&metric| noise.differs(before, after, metric)) {
            ChangeStatus::Bystander
        } else {
            ChangeStatus::Same
        };
        let paths = paths::compare(&base.paths, &new.paths);
        let lines = changed_lines(&base.calls, &new.calls);
        Some(Self { key, difference, standing, absorbed, base: base.measure, new: new.measure, paths, lines })
    }

    pub fn delta(&self) -> Metrics {
        self.new.value - self.base.value
    }

    /// The site's key in the base, if it was renamed or moved.
    pub fn former(&self) -> Option<&SiteKey> {
        match &self.difference {
            SiteFate::Renamed(old) | SiteFate::Moved(old) => Some(old),
            _ => None,
        }
    }

    /// The line that changed most, in this figure if one is given.
    pub fn spot(&self, metric: Option<Metric>) -> Option<&SourceLine> {
        self.lines.iter().max_by_key(|(_, delta)| prominence(delta, metric)).map(|(spot, _)| spot)
    }

    /// The function and the line in the user's own code that changed most: the site's, or else a caller's.
    pub fn own(&self, metric: Option<Metric>) -> Option<(&str, Option<&SourceLine>)> {
        let path = self.changed_paths(metric).first().copied().or(self.paths.first())?;
        let is_own = self.paths.iter().any(|path| path.own_depth == Some(0));
        if is_own { Some((&self.key.function, self.spot(metric))) } else { path.own_caller() }
    }

    /// The paths that changed, the one that changed most first. Bystanders count only if there are no others.
    pub fn changed_paths(&self, metric: Option<Metric>) -> Vec<&PathChange> {
        let mut paths: Vec<_> = self.paths.iter().filter(|path| path.base != path.new).collect();
        if paths.iter().any(|path| !alike(&path.base, &path.new)) {
            paths.retain(|path| !alike(&path.base, &path.new));
        }
        paths.sort_by_key(|path| Reverse(prominence(&path.delta(), metric)));
        paths
    }
}

fn changed_roots(base: &HeapSites, new: &HeapSites, noise: NoiseFloor) -> Vec<RootChange> {
    let labels: BTreeSet<_> = base.roots.keys().chain(new.roots.keys()).collect();
    let change = |label: &String| {
        let [base, new] = [base, new].map(|side| side.roots.get(label).copied().unwrap_or(0));
        RootChange { label: label.clone(), base, new }
    };
    let mut roots: Vec<_> = labels.into_iter().map(change).collect();
    roots.retain(|root| root.delta().saturating_abs() > noise.of(Metric::ReachableBytes));
    roots.sort_by_key(|root| Reverse(root.delta()));
    roots
}

fn prominence(delta: &Metrics, metric: Option<Metric>) -> impl Ord + use<> {
    (!alike(delta, &Metrics::default()), metric.map(|metric| delta[metric]), magnitude(delta))
}

/// The change on each new line. The base has no line numbers, so calls are paired by their figures, then their order.
fn changed_lines(base: &[LineFigures], new: &[LineFigures]) -> Vec<(SourceLine, Metrics)> {
    let mut unpaired: Vec<_> = base.iter().map(|call| call.figures).collect();
    let mut partners = vec![None; new.len()];
    let tests: [fn(&Metrics, &Metrics) -> bool; 3] =
        [alike, |old, new| old[Metric::Allocations] == new[Metric::Allocations], |_, _| true];
    for test in tests {
        for (call, partner) in new.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = unpaired.iter().position(|old| test(old, &call.figures)).map(|at| unpaired.remove(at));
        }
    }
    let line = |(call, old): (&LineFigures, Option<Metrics>)| {
        Some((call.spot.clone()?, call.figures - old.unwrap_or_default()))
    };
    new.iter().zip(partners).filter_map(line).collect()
}
