//! Properties of a comparison, on random runs.

use crate::fixture::{Folder, HOSTILE, Recording};
use proptest::prelude::*;
use std::collections::BTreeSet;
use tracker::compare::{HeapChange, NoiseFloor, SpanSummary, Standing, Summary, baseline};
use tracker::figures::{Figure, Figures};
use tracker::profile::{Profile, ProfileOptions};
use tracker::replay::{Replay, ReplayOptions};
use tracker::symbols::{SymbolOptions, Symbolizer};
use tracker::trace::Trace;

/// A stack below `main`, a size, and a slot whose last block is freed first.
type Step = (Vec<&'static str>, u64, u64);

/// Few names and few sizes, so that sites often look renamed or hidden in their callers.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let function = prop::sample::select(&["serve", "parse", "cache", "scratch", "xmalloc", HOSTILE][..]);
    let step = (prop::collection::vec(function, 0..5), prop::sample::select(&[8, 8, 100, 5000][..]), 1..6_u64);
    prop_oneof![prop::collection::vec(step.clone(), 1..5), prop::collection::vec(step, 1..80)]
}

fn summary(steps: &[Step]) -> Summary {
    let (mut app, mut used) = (Recording::first(), BTreeSet::new());
    for (stack, size, slot) in steps {
        if !used.insert(slot) {
            app.free(slot << 16);
        }
        app.alloc(slot << 16, *size, &format!("main {}", stack.join(" ")));
    }
    let folder = Folder::with(&[app.exit()]);
    let traces = [Trace::open(&folder.trace()).unwrap()];
    let mut symbolizer = Symbolizer::with_debuginfod(SymbolOptions::default(), None);
    traces[0].stored_symbols().for_each(|body| symbolizer.add_stored(&body.unwrap()).unwrap());
    let snapshot = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {}).unwrap().snapshot();
    let mut span = SpanSummary::default();
    span.add(&Profile::build(&snapshot, &mut symbolizer, &ProfileOptions::default()).unwrap(), 3);
    Summary { runs: 1, spans: vec![span], ..Summary::default() }
}

fn abridged(steps: &[Step]) -> Summary {
    let mut summary = summary(steps);
    summary.abridge();
    summary
}

fn text(summary: &Summary) -> Vec<u8> {
    let mut bytes = Vec::new();
    baseline::write(&mut bytes, summary).unwrap();
    bytes
}

fn diff(base: &Summary, new: &Summary) -> HeapChange {
    let [base, new] = [base, new].map(|summary| &summary.spans[0].heaps["malloc"]);
    HeapChange::between("malloc", base, new, NoiseFloor::default())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, cases: std::env::var("PROPTEST_CASES").map_or(96, |cases| cases.parse().unwrap()), ..Default::default() })]

    #[test]
    fn a_run_does_not_differ_from_itself(run in steps()) {
        for site in diff(&abridged(&run), &summary(&run)).sites {
            prop_assert!(site.standing == Standing::Same && site.former().is_none() && site.absorbed.is_empty());
            prop_assert!(site.changed_paths(None).is_empty());
        }
    }

    #[test]
    fn swapping_the_sides_negates_the_diff(one in steps(), other in steps()) {
        let rows = |change: HeapChange, sign: i64| -> BTreeSet<_> {
            let row = |site: &tracker::compare::SiteChange| {
                let names: BTreeSet<_> = [&site.key].into_iter().chain(site.former()).cloned().collect();
                let delta: Vec<_> = Figure::ALL.iter().map(|&figure| sign * site.delta()[figure]).collect();
                (names, delta, site.standing == Standing::Changed)
            };
            change.sites.iter().map(row).collect()
        };
        prop_assert_eq!(rows(diff(&abridged(&one), &summary(&other)), 1), rows(diff(&abridged(&other), &summary(&one)), -1));
    }

    #[test]
    fn paths_add_up_to_sites_and_sites_to_the_total(one in steps(), other in steps()) {
        let change = diff(&abridged(&one), &summary(&other));
        for site in &change.sites {
            prop_assert_eq!(site.paths.iter().map(|path| path.delta()).sum::<Figures>(), site.delta());
        }
        prop_assert_eq!(change.sites.iter().map(|site| site.delta()).sum::<Figures>(), change.delta());
        // Bystanders differ in these two figures alone.
        let rest = change.delta() - change.with_standing(Standing::Changed).map(|site| site.delta()).sum();
        prop_assert_eq!(Figures { peak_bytes: 0, temporary_allocations: 0, ..rest }, Figures::default());
    }

    #[test]
    fn a_baseline_and_its_trace_give_the_same_diff(one in steps(), other in steps()) {
        let (base, new) = (abridged(&one), summary(&other));
        prop_assert_eq!(diff(&baseline::parse(&text(&base)).unwrap(), &new), diff(&base, &new));
    }

    #[test]
    fn no_run_of_a_baseline_differs_from_it(runs in prop::collection::vec(steps(), 2..4)) {
        let written = text(&Summary::of_runs(runs.iter().map(|run| abridged(run)).collect()).unwrap());
        let base = baseline::parse(&written).unwrap();
        prop_assert_eq!(text(&base), written);
        for run in &runs {
            prop_assert_eq!(diff(&base, &summary(run)).with_standing(Standing::Changed).count(), 0);
        }
    }

    #[test]
    fn a_baseline_that_lost_a_line_is_refused_or_has_the_same_figures(run in steps(), lost: prop::sample::Index) {
        let whole = abridged(&run);
        let text = String::from_utf8(text(&whole)).unwrap();
        let mut lines: Vec<_> = text.lines().collect();
        lines.remove(lost.index(lines.len()));
        if let Ok(read) = baseline::parse(lines.join("\n").as_bytes()) {
            prop_assert_eq!(diff(&read, &whole).with_standing(Standing::Changed).count(), 0);
        }
    }
}
