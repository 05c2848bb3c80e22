//! Finds which site of one build is which of another. No step prefers a side, so swapping them only swaps the result.

use super::names::{RUNTIME, SiteKey, bare, is_same_function};
use super::paths::{CallerPath, PathFigures};
use super::summary::{HeapSites, LineFigures, SiteSummary};
use super::tolerance::{Measurement, NoiseFloor, magnitude};
use crate::model::metrics::{Metric, Metrics};
use hashbrown::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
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
    join(
        &mut pairs,
        |key, _| key.function.clone(),
        |[old, new], [before, after]| {
            if is_same_place(old, new) {
                return Some(u8::from(!(old.place == new.place && old.place.contains('/'))));
            }
            (!old.lacks_name() && (is_unchanged(before, after) || share_a_caller(before, after))).then_some(2)
        },
    );
    join(
        &mut pairs,
        |key, _| (bare(&key.function).to_owned(), key.place.clone()),
        |[old, new], _| is_same_function(&old.function, &new.function).then_some(0),
    );
    absorb_hidden_frames(&mut pairs, &frames);
    join(
        &mut pairs,
        |_, site| site.measure.value[Metric::AllocatedBytes],
        |[old, new], [before, after]| {
            let is_named = |key: &SiteKey| !key.lacks_name() && !key.is_runtime();
            let is_replaced = !frames[1].contains(&old.function) && !frames[0].contains(&new.function);
            let clues = u8::from(old.place == new.place) + u8::from(share_a_caller(before, after));
            (is_named(old) && is_named(new) && is_replaced && clues > 0 && is_unchanged(before, after))
                .then(|| 2 - clues)
        },
    );
    pairs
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

fn share_a_caller(one: &SiteSummary, other: &SiteSummary) -> bool {
    !nearest_callers(one).is_disjoint(&nearest_callers(other))
}

/// The functions that are a site or call one directly. Those further out are not all in a baseline.
fn functions(heap: &HeapSites) -> HashSet<Arc<str>> {
    let callers = heap.sites.values().flat_map(|site| nearest_callers(site).into_iter().flatten());
    heap.sites.keys().map(|key| &key.function).chain(callers).cloned().collect()
}

/// Joins sites that are gone to new ones of the same `class`. Those of lowest `rank` go first, then the most alike.
fn join<Class: Ord>(
    pairs: &mut Vec<SitePair>,
    class: impl Fn(&SiteKey, &SiteSummary) -> Class,
    rank: impl Fn([&SiteKey; 2], [&SiteSummary; 2]) -> Option<u8>,
) {
    let mut classes = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (at, pair) in pairs.iter().enumerate() {
        for (side, (key, site)) in (0..2).filter_map(|side| Some((side, pair.only_on(side)?))) {
            classes.entry(class(key, site)).or_default()[side].push((at, key, site));
        }
    }
    let mut candidates = Vec::new();
    for [gone, added] in classes.values() {
        for (&(from, old, before), &(to, new, after)) in
            gone.iter().flat_map(|old| added.iter().map(move |new| (old, new)))
        {
            if let Some(rank) = rank([old, new], [before, after]) {
                let distance =
                    (!share_a_caller(before, after), magnitude(&(after.measure.value - before.measure.value)));
                candidates.push(((rank, distance, old.min(new).clone(), old.max(new).clone()), from, to));
            }
        }
    }
    candidates.sort();
    for (_, from, to) in candidates {
        if pairs[from].only_on(0).is_some() && pairs[to].only_on(1).is_some() {
            let SitePair { keys: [key, _], sites: [site, _], absorbed } = std::mem::take(&mut pairs[from]);
            pairs[to].keys[0] = key;
            pairs[to].sites[0] = site;
            pairs[to].absorbed.extend(absorbed);
        }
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
