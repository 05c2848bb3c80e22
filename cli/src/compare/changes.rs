//! How one heap differs between two summaries, site by site.

use super::matching::{self, SitePair, is_same_place};
use super::names::{SiteKey, SourceLine, is_same_function};
use super::paths::{self, PathChange};
use super::summary::{HeapSites, LineFigures};
use super::tolerance::{Measurement, NoiseFloor, alike, magnitude};
use crate::model::figures::{Figure, Figures};

#[derive(Debug, Clone, PartialEq)]
pub struct HeapChange {
    pub heap: String,
    pub base: Measurement,
    pub new: Measurement,
    /// Every site of either side, in no order. They add up to the totals.
    pub sites: Vec<SiteChange>,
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
    lines: Vec<(SourceLine, Figures)>,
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
    pub fn between(heap: &str, base: &HeapSites, new: &HeapSites, noise: NoiseFloor) -> Self {
        let sites = matching::pair_up(base, new).into_iter().filter_map(|pair| SiteChange::of(pair, noise)).collect();
        let mut change = Self { heap: heap.to_owned(), base: base.totals, new: new.totals, sites };
        // Blocks that are only kept for longer change no other figure, and then it is no bystander that holds them.
        let unexplained = Vec::from_iter(
            Figure::ALL
                .iter()
                .copied()
                .filter(|&figure| figure.info().follows_other_sites && change.is_unexplained(figure, noise)),
        );
        for site in change.sites.iter_mut().filter(|site| site.standing == ChangeStatus::Bystander) {
            if unexplained.iter().any(|&figure| noise.differs(&site.base, &site.new, figure)) {
                site.standing = ChangeStatus::Changed;
            }
        }
        change
    }

    /// A run by itself, in which every site is new.
    pub fn of_one(heap: &str, new: &HeapSites) -> Self {
        let mut change = Self::between(heap, &HeapSites::default(), new, NoiseFloor::default());
        for site in &mut change.sites {
            site.standing = ChangeStatus::Changed;
        }
        change
    }

    /// Whether a total changed by more than the sites that changed in themselves can account for.
    fn is_unexplained(&self, figure: Figure, noise: NoiseFloor) -> bool {
        let total = i128::from(self.delta()[figure]);
        let causes =
            self.sites.iter().filter(|site| matches!(site.standing, ChangeStatus::Changed | ChangeStatus::Ambient));
        let reach = |site: &SiteChange| {
            let delta = site.delta();
            if figure == Figure::PeakBytes {
                let bytes = [delta.allocated_bytes, delta.live_bytes, delta.peak_bytes];
                bytes.into_iter().map(|bytes| i128::from(bytes) * total.signum()).fold(0, i128::max)
            } else {
                [delta.allocations, delta.live_allocations, delta[figure]]
                    .map(|count| i128::from(count).abs())
                    .iter()
                    .sum()
            }
        };
        noise.differs(&self.base, &self.new, figure) && total.abs() > causes.map(reach).sum()
    }

    pub fn delta(&self) -> Figures {
        self.new.value - self.base.value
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
        } else if noise.differs_in_itself(before, after) {
            ChangeStatus::Changed
        } else if Figure::ALL.iter().any(|&figure| noise.differs(before, after, figure)) {
            ChangeStatus::Bystander
        } else {
            ChangeStatus::Same
        };
        let paths = paths::compare(&base.paths, &new.paths);
        let lines = changed_lines(&base.calls, &new.calls);
        Some(Self { key, difference, standing, absorbed, base: base.measure, new: new.measure, paths, lines })
    }

    pub fn delta(&self) -> Figures {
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
    pub fn spot(&self, figure: Option<Figure>) -> Option<&SourceLine> {
        self.lines.iter().max_by_key(|(_, delta)| prominence(delta, figure)).map(|(spot, _)| spot)
    }

    /// The paths that changed, the one that changed most first. Bystanders count only if there are no others.
    pub fn changed_paths(&self, figure: Option<Figure>) -> Vec<&PathChange> {
        let mut paths: Vec<_> = self.paths.iter().filter(|path| path.base != path.new).collect();
        if paths.iter().any(|path| !alike(&path.base, &path.new)) {
            paths.retain(|path| !alike(&path.base, &path.new));
        }
        paths.sort_by_key(|path| std::cmp::Reverse(prominence(&path.delta(), figure)));
        paths
    }
}

fn prominence(delta: &Figures, figure: Option<Figure>) -> impl Ord + use<> {
    (!alike(delta, &Figures::default()), figure.map(|figure| delta[figure]), magnitude(delta))
}

/// The change on each new line. The base has no line numbers, so calls are paired by their figures, then their order.
fn changed_lines(base: &[LineFigures], new: &[LineFigures]) -> Vec<(SourceLine, Figures)> {
    let mut unpaired: Vec<_> = base.iter().map(|call| call.figures).collect();
    let mut partners = vec![None; new.len()];
    let tests: [fn(&Figures, &Figures) -> bool; 3] =
        [alike, |old, new| old.allocations == new.allocations, |_, _| true];
    for test in tests {
        for (call, partner) in new.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = unpaired.iter().position(|old| test(old, &call.figures)).map(|at| unpaired.remove(at));
        }
    }
    let line = |(call, old): (&LineFigures, Option<Figures>)| {
        Some((call.spot.clone()?, call.figures - old.unwrap_or_default()))
    };
    new.iter().zip(partners).filter_map(line).collect()
}
