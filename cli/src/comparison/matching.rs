//! Finds which site of one build is which of another. No step prefers a side, so swapping them only swaps the result.

use super::joining::{self, Detail, Single};
use super::names::{RUNTIME, SiteKey, bare};
use super::paths::{CallerPath, PathFigures};
use super::summary::{HeapSites, LineFigures, SiteSummary};
use super::tolerance::{Measurement, NoiseFloor, magnitude};
use crate::model::metrics::{Metric, Metrics};
use hashbrown::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

/// One site in the base and in the new run.
#[derive(Default)]
pub(super) struct SitePair {
    pub keys: [Option<SiteKey>; 2],
    pub sites: [SiteSummary; 2],
    /// The sites that one build shows apart and the other as part of this one.
    pub absorbed: Vec<SiteKey>,
}

impl SitePair {
    fn only_on(&self, side: usize) -> Option<(&SiteKey, &SiteSummary)> {
        Some((self.keys[side].as_ref().filter(|_| self.keys[1 - side].is_none())?, &self.sites[side]))
    }

    fn differs(&self) -> bool {
        !is_unchanged(&self.sites[0], &self.sites[1])
    }

    fn key(&self) -> Option<&SiteKey> {
        self.keys.iter().flatten().min()
    }
}

pub(super) fn pair_up(base: &HeapSites, new: &HeapSites) -> Vec<SitePair> {
    let sides = [base, new];
    let mut places = HashMap::<_, [Vec<&str>; 2]>::new();
    for (side, heap) in sides.iter().enumerate() {
        for key in heap.sites.keys() {
            places.entry(family(key)).or_default()[side].push(&key.place);
        }
    }
    // How much of its path a file has depends on its namesakes, so equal keys prove nothing where those differ.
    let mut by_key = BTreeMap::<_, SitePair>::new();
    for (side, heap) in sides.iter().enumerate() {
        for (key, site) in &heap.sites {
            let [in_base, in_new] = &places[&family(key)];
            let pair = by_key.entry((key, if in_base == in_new { 0 } else { side })).or_default();
            pair.keys[side] = Some(key.clone());
            pair.sites[side] = site.clone();
        }
    }
    let mut pairs: Vec<_> = by_key.into_values().collect();

    let frames = sides.map(functions);
    join_moved(&mut pairs);
    join_qualified(&mut pairs);
    absorb_hidden_frames(&mut pairs, &frames);
    join_renamed(&mut pairs, &frames);
    pairs
}

/// Joins the sites of one function whose files differ, or are only spelled differently.
pub(super) fn join_moved(pairs: &mut Vec<SitePair>) {
    let in_folder =
        |Single { key, .. }: Single| if key.place.contains('/') { vec![(key.clone(), None)] } else { vec![] };
    join(pairs, Callers::Any, in_folder, |_| true);
    let places = |Single { side, key, .. }: Single| {
        // A module may be that of any file on the other side.
        let (name, side_with_file) =
            key.file().map_or((&*key.place, 1 - side), |_| (family(key).1.unwrap_or(""), side));
        let bucket = |place| (key.function.clone(), place);
        vec![(bucket(Ok(name.to_owned())), Some(key.place.clone())), (bucket(Err(side_with_file)), None)]
    };
    for callers in [Callers::Shared, Callers::Any] {
        join(pairs, callers, places, |[old, new]| is_same_place(old.key, new.key));
    }
    let named = |Single { key, .. }: Single| if key.lacks_name() { vec![] } else { vec![(key.function.clone(), None)] };
    join(pairs, Callers::Shared, named, |_| true);
    join(pairs, Callers::Any, named, |[old, new]| is_unchanged(old.site, new.site));
}

/// Joins the sites of one file where one build has a function's whole path, and the other only its end.
pub(super) fn join_qualified(pairs: &mut Vec<SitePair>) {
    let names = |Single { side, key, .. }: Single| {
        let end = bare(&key.function);
        let side_with_end = if end == &*key.function { side } else { 1 - side };
        let bucket = |name: &str, side| ((key.place.clone(), name.to_owned(), side), None);
        vec![bucket(&key.function, None), bucket(end, Some(side_with_end))]
    };
    for callers in [Callers::Shared, Callers::Any] {
        join(pairs, callers, names, |_| true);
    }
}

/// Joins functions that allocate alike, have a file or a caller in common, and are each unknown to the other build.
pub(super) fn join_renamed(pairs: &mut Vec<SitePair>, frames: &[HashSet<Arc<str>>; 2]) {
    for (in_one_place, callers) in [(true, Callers::Shared), (false, Callers::Shared), (true, Callers::Any)] {
        let amounts = |Single { side, key, site }: Single| {
            let is_replaced = !key.lacks_name() && !key.is_runtime() && !frames[1 - side].contains(&key.function);
            let bucket = (site.measure.value[Metric::AllocatedBytes], in_one_place.then(|| key.place.clone()));
            Vec::from_iter(is_replaced.then_some((bucket, None)))
        };
        join(pairs, callers, amounts, |[old, new]| is_unchanged(old.site, new.site));
    }
}

fn family(key: &SiteKey) -> (&str, Option<&str>) {
    (&key.function, key.place.rsplit('/').next())
}

/// Whether two places may be one file, spelled with more or fewer folders or known only by its module.
pub(super) fn is_same_place(one: &SiteKey, other: &SiteKey) -> bool {
    match (one.file(), other.file()) {
        (Some(one), Some(other)) => one.rsplit('/').zip(other.rsplit('/')).all(|(one, other)| one == other),
        (None, None) => one.place == other.place,
        _ => true,
    }
}

fn is_unchanged(before: &SiteSummary, after: &SiteSummary) -> bool {
    !NoiseFloor::default().allocates_differently(&before.measure, &after.measure)
}

fn nearest_callers(site: &SiteSummary) -> BTreeSet<Option<&Arc<str>>> {
    site.paths.keys().map(|path| path.callers.first()).collect()
}

/// The functions that are a site or call one directly. Those further out are not all in a baseline.
fn functions(heap: &HeapSites) -> HashSet<Arc<str>> {
    let callers = heap.sites.values().flat_map(|site| nearest_callers(site).into_iter().flatten());
    heap.sites.keys().map(|key| &key.function).chain(callers).cloned().collect()
}

/// Whether two sites must have a nearest caller in common to be joined.
#[derive(Clone, Copy)]
enum Callers {
    Shared,
    Any,
}

/// Joins sites that are gone to new ones. See [`joining::pair`].
fn join<Bucket: Hash + Eq + Clone>(
    pairs: &mut Vec<SitePair>,
    callers: Callers,
    buckets_of: impl Fn(Single) -> Vec<(Bucket, Detail)>,
    fits: impl Fn([Single; 2]) -> bool,
) {
    let mut singles = Vec::new();
    for (at, pair) in pairs.iter().enumerate() {
        let single = |side| pair.only_on(side).map(|(key, site)| (at, Single { side, key, site }));
        singles.extend((0..2).filter_map(single));
    }
    singles.sort_by_key(|(_, single)| single.key);
    let (positions, singles): (Vec<_>, Vec<_>) = singles.into_iter().unzip();
    let with_callers = |single: Single| {
        let callers: Vec<_> = match callers {
            Callers::Shared => nearest_callers(single.site).into_iter().map(Option::<&_>::cloned).collect(),
            Callers::Any => vec![None],
        };
        let with_each = |(bucket, detail): (Bucket, Detail)| {
            callers.iter().map(move |caller| ((bucket.clone(), caller.clone()), detail.clone()))
        };
        buckets_of(single).into_iter().flat_map(with_each).collect()
    };
    for joined in joining::pair(&singles, with_callers, fits) {
        let [from, to] = joined.map(|single| positions[single]);
        let SitePair { keys: [key, _], sites: [site, _], absorbed } = std::mem::take(&mut pairs[from]);
        pairs[to].keys[0] = key;
        pairs[to].sites[0] = site;
        pairs[to].absorbed.extend(absorbed);
    }
    pairs.retain(|pair| pair.key().is_some());
}

/// How many blocks and bytes the figures are of. In a span, blocks may be live that were not allocated in it.
fn weight(figures: &Metrics) -> [i64; 2] {
    [
        [Metric::Allocations, Metric::LiveAllocations, Metric::LeakedAllocations],
        [Metric::AllocatedBytes, Metric::LiveBytes, Metric::LeakedBytes],
    ]
    .map(|metrics| metrics.into_iter().map(|metric| figures[metric]).fold(i64::MIN, i64::max))
}

/// Moves blocks to their caller's site where the other build has no frame for their function.
///
/// A function that ends in `return malloc(n)` leaves no frame when it is optimised, and one that is inlined leaves
/// none without debug information. Its blocks then seem to be its caller's. Where a caller has just such a surplus in
/// one build, they are counted as the caller's in the other too.
fn absorb_hidden_frames(pairs: &mut Vec<SitePair>, frames: &[HashSet<Arc<str>>; 2]) {
    let mut by_function = HashMap::<Arc<str>, Vec<usize>>::new();
    for (at, key) in
        pairs.iter().enumerate().filter_map(|(at, pair)| Some((at, pair.key().filter(|_| pair.differs())?)))
    {
        by_function.entry(key.function.clone()).or_default().push(at);
    }
    let mut moves = Vec::new();
    for (side, other) in [(0, 1), (1, 0)] {
        // For each caller that is a site on the other side, the paths that may be hidden in it.
        let mut claims = BTreeMap::<&str, BTreeMap<_, Vec<_>>>::new();
        for (from, pair) in pairs.iter().enumerate().filter(|(_, pair)| pair.differs()) {
            let seen = nearest_callers(&pair.sites[other]);
            for (path, flow) in &pair.sites[side].paths {
                let depth = path.callers.iter().position(|caller| frames[other].contains(caller));
                let caller = match depth {
                    Some(depth) if !seen.contains(&Some(&path.callers[depth])) => &*path.callers[depth],
                    // A thread's function may be inlined into the standard library's code that starts it.
                    None if path.callers.is_empty() && pair.only_on(side).is_some() => RUNTIME,
                    _ => continue,
                };
                let of_site = claims.entry(caller).or_default().entry((&pair.keys[side], from));
                of_site.or_default().push((path.clone(), depth.unwrap_or(0), flow.figures));
            }
        }
        for (caller, mut claimants) in claims {
            for &to in by_function.get(caller).into_iter().flatten() {
                let [here, there] = [side, other].map(|side| weight(&pairs[to].sites[side].measure.value));
                let surplus = [0, 1].map(|unit| there[unit].saturating_sub(here[unit]));
                let claim = |paths: &Vec<(_, _, Metrics)>| weight(&paths.iter().map(|path| path.2).sum());
                let claims: Vec<_> = claimants.iter().map(|(&site, paths)| (site, claim(paths))).collect();
                for site in granted(claims, surplus, caller != RUNTIME).into_iter().filter(|site| site.1 != to) {
                    let paths = claimants.remove(&site).into_iter().flatten();
                    moves.extend(paths.map(|(path, depth, _)| (side, site.1, to, path, depth)));
                }
            }
        }
    }
    // A surplus that has been accounted for is no longer there to give away.
    let spent: HashSet<_> = moves.iter().map(|&(side, _, to, ..)| (1 - side, to)).collect();
    moves.retain(|&(side, from, ..)| !spent.contains(&(side, from)));
    for (side, from, to, path, depth) in moves {
        move_path(pairs, side, [from, to], &path, depth);
    }
    pairs.retain(|pair| pair.key().is_some());
}

/// The claims that a surplus of blocks and bytes accounts for.
fn granted<T: Copy>(mut claims: Vec<(T, [i64; 2])>, mut surplus: [i64; 2], may_grow: bool) -> Vec<T> {
    claims.retain(|(_, claim)| claim[0] > 0);
    // One that is exactly the surplus leaves no doubt.
    claims.sort_by_key(|(_, claim)| *claim != surplus);
    let (fitting, others): (Vec<_>, Vec<_>) = claims.into_iter().partition(|(_, claim)| {
        let fits = claim[0] <= surplus[0] && claim[1] <= surplus[1];
        if fits {
            surplus = [0, 1].map(|unit| surplus[unit].saturating_sub(claim[unit]));
        }
        fits
    });
    // The same blocks may have grown as well.
    let grown = others.into_iter().find(|(_, claim)| may_grow && claim[0] == surplus[0]);
    fitting.into_iter().chain(grown).map(|(site, _)| site).collect()
}

fn move_path(pairs: &mut [SitePair], side: usize, [from, to]: [usize; 2], path: &CallerPath, depth: usize) {
    let source = &mut pairs[from];
    let (Some(flow), Some(key)) = (source.sites[side].paths.remove(path), source.keys[side].clone()) else { return };
    let site = &mut source.sites[side];
    let spot = site.calls.iter().max_by_key(|call| magnitude(&call.figures)).and_then(|call| call.spot.clone());
    let mut measure = Measurement::exact(flow.figures);
    if site.paths.is_empty() {
        measure = std::mem::take(site).measure;
        source.keys[side] = None;
    } else {
        site.measure.remove(flow.figures);
    }

    let target = &mut pairs[to];
    target.keys[side] = target.keys[side].take().or_else(|| target.keys[1 - side].clone());
    if !target.absorbed.contains(&key) {
        target.absorbed.push(key);
    }
    let site = &mut target.sites[side];
    site.measure += measure;
    site.calls.push(LineFigures { figures: flow.figures, spot });
    let rest = CallerPath { callers: path.callers.iter().skip(depth + 1).cloned().collect(), cut: path.cut };
    let spots = flow.spots.into_iter().skip(depth + 1).collect();
    let own_depth = flow.own_depth.map(|own| own.saturating_sub(depth + 1));
    rest.add_to(&mut site.paths, PathFigures { figures: flow.figures, spots, own_depth });
}
