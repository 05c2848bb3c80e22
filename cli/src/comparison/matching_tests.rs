//! Holds the matching of sites against a plain statement of its rules, which tries every pair.

use super::matching::{SitePair, is_same_place, join_moved, join_qualified, join_renamed};
use super::names::{SiteKey, UNNAMED, is_same_function};
use super::paths::CallerPath;
use super::summary::SiteSummary;
use super::tolerance::{Measurement, NoiseFloor, magnitude};
use crate::model::metrics::{Metric, Metrics};
use hashbrown::HashSet;
use proptest::prelude::*;
use proptest::sample::select;
use std::collections::BTreeMap;

type Sites = BTreeMap<SiteKey, SiteSummary>;
type Named<'a> = (&'a SiteKey, &'a SiteSummary);

fn sites(functions: &'static [&str]) -> impl Strategy<Value = Sites> {
    let places = select(&["a.c", "b.c", "x/a.c", "y/a.c", "z/x/a.c", "[program]", "[libz.so]"][..]);
    let key =
        (places, select(functions)).prop_map(|(place, name)| SiteKey { place: place.into(), function: name.into() });
    let callers = prop::collection::vec(select(&["main", "run", "step"][..]), 0..3);
    let site = (1..3_i64, 0..3_i64, 0..2_i64, select(&[0, 4096, 5 << 20][..]), callers);
    let site = site.prop_map(|(blocks, peak, spread, pinned, callers)| {
        let mut value = Metrics::default();
        (value[Metric::Allocations], value[Metric::AllocatedBytes]) = (blocks, 64);
        (value[Metric::PeakBytes], value[Metric::PinnedBytes]) = (peak, pinned);
        let mut measure = Measurement::exact(value);
        measure.high[Metric::Allocations] += spread;
        let path = |caller: &str| (CallerPath { callers: vec![caller.into()], cut: false }, Default::default());
        SiteSummary { measure, calls: Vec::new(), paths: callers.into_iter().map(path).collect() }
    });
    prop::collection::btree_map(key, site, 0..16)
}

fn share(old: Named, new: Named) -> bool {
    old.1.paths.keys().any(|path| new.1.paths.contains_key(path))
}

fn is_unchanged(old: Named, new: Named) -> bool {
    !NoiseFloor::default().allocates_differently(&old.1.measure, &new.1.measure)
}

fn check(sides: [Sites; 2], join: impl Fn(&mut Vec<SitePair>), rank: impl Fn(Named, Named) -> Option<u8>) {
    let mut candidates = Vec::new();
    for (old, new) in sides[0].iter().flat_map(|old| sides[1].iter().map(move |new| (old, new))) {
        let distance = (!share(old, new), magnitude(&(new.1.measure.value - old.1.measure.value)));
        candidates
            .extend(rank(old, new).map(|rank| (rank, distance, old.0.min(new.0), old.0.max(new.0), [old.0, new.0])));
    }
    candidates.sort();
    let mut expected = Vec::<[SiteKey; 2]>::new();
    for (.., keys) in candidates {
        if expected.iter().all(|taken| taken[0] != *keys[0] && taken[1] != *keys[1]) {
            expected.push(keys.map(Clone::clone));
        }
    }
    let mut pairs = Vec::new();
    for (side, sites) in sides.iter().enumerate() {
        for (key, site) in sites {
            let mut pair = SitePair::default();
            (pair.keys[side], pair.sites[side]) = (Some(key.clone()), site.clone());
            pairs.push(pair);
        }
    }
    join(&mut pairs);
    let mut found: Vec<_> =
        pairs.into_iter().filter_map(|SitePair { keys: [old, new], .. }| Some([old?, new?])).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn moved_sites(old in sites(&["f", "g", UNNAMED]), new in sites(&["f", "g", UNNAMED])) {
        check([old, new], join_moved, |old, new| match () {
            () if old.0.function != new.0.function => None,
            () if is_same_place(old.0, new.0) => Some(u8::from(!(old.0.place == new.0.place && old.0.place.contains('/')))),
            () => (!old.0.lacks_name() && (is_unchanged(old, new) || share(old, new))).then_some(2),
        });
    }

    #[test]
    fn qualified_sites(old in sites(&["f", "a::f", "b::f", "g"]), new in sites(&["f", "a::f", "c::f", "a::g"])) {
        check([old, new], join_qualified, |old, new| {
            (old.0.place == new.0.place && is_same_function(&old.0.function, &new.0.function)).then_some(0)
        });
    }

    #[test]
    fn renamed_sites(old in sites(&["a", "c", "e", "kept", UNNAMED]), new in sites(&["b", "d", "f", "kept", UNNAMED])) {
        let frames = [(); 2].map(|()| HashSet::from(["kept".into()]));
        check([old, new], |pairs| join_renamed(pairs, &frames), |old, new| {
            let clues = u8::from(old.0.place == new.0.place) + u8::from(share(old, new));
            let are_replaced = [old.0, new.0].iter().all(|key| !key.lacks_name() && &*key.function != "kept");
            (are_replaced && clues > 0 && is_unchanged(old, new)).then(|| 2 - clues)
        });
    }
}
