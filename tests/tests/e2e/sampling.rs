//! Estimates from the recorder's own samples, against an exact run.

use tracker_tests::{Report, Run, Scratch};

const SITES: [&str; 6] = ["site_small", "site_medium", "site_large", "site_mixed", "site_grown", "site_forked"];
const FIGURES: [&str; 4] = ["allocations", "allocated_bytes", "leaked_bytes", "leaked_allocations"];

fn error(figures: &serde_json::Value, name: &str) -> f64 {
    figures["standard_errors"][name].as_f64().unwrap()
}

fn site_error(report: &Report, site: &str, name: &str) -> f64 {
    report.stacks_of(site).iter().map(|stack| error(stack.json, name)).fold(0.0, f64::hypot)
}

#[test]
fn estimates_lie_within_their_errors_and_the_errors_are_no_wider_than_need_be() {
    let scratch = Scratch::with("driven/sampled_sizes");
    scratch.traced(&["./app"]).succeed();
    let exact = scratch.report();
    let mut deviations = Vec::new();
    for seed in 1..=6 {
        scratch.traced(&["./app"]).env("TRACK_SAMPLE", "4KiB").env("TRACK_SEED", seed.to_string()).succeed();
        let report = scratch.report();
        assert_eq!(report.json["warnings"], serde_json::json!([]));
        // The count of mixed sizes rests on a few samples of the smallest blocks, and so does its error.
        let cases = SITES.into_iter().flat_map(|site| FIGURES.map(|name| (site, name)));
        for (site, name) in cases.filter(|&(site, name)| site != "site_mixed" || name.ends_with("bytes")) {
            let (truth, error) = (exact.figure(site, name) as f64, site_error(&report, site, name));
            let off = report.figure(site, name) as f64 - truth;
            // A forked child draws a seed of its own.
            let most = if site == "site_forked" { 6.0 } else { 4.0 };
            assert!(off.abs() <= most * error && error < 0.06 * truth, "{site} {name}: {truth} {off:+} ±{error}");
            assert_eq!(error == 0.0, site == "site_large");
            deviations.extend((error != 0.0 && site != "site_forked").then_some(off / error));
        }
        for name in FIGURES.into_iter().chain(["peak_bytes"]) {
            let off = (report.total(name) - exact.total(name)) as f64;
            assert!(off.abs() <= 6.0 * error(&report.json["totals"], name), "{name}: {off:+}");
        }
    }
    let spread =
        (deviations.iter().map(|deviation| deviation * deviation).sum::<f64>() / deviations.len() as f64).sqrt();
    assert!((0.7..1.3).contains(&spread), "the estimates were off by {spread} standard errors");
}

#[test]
fn a_call_that_is_not_sampled_writes_nothing() {
    let scratch = Scratch::with("driven/sampled_sizes");
    let [few, many] = ["10", "2000000"].map(|calls| {
        let settings = [("TRACK_SAMPLE", "1000GiB"), ("TRACK_SEED", "1"), ("TRACK_INTERVAL", "100s")];
        scratch.traced(&["./app", calls]).envs(settings).succeed();
        assert_eq!(scratch.report().total("allocations"), 0);
        scratch.untraced(&["sh", "-c", "gzip -dc trace.gz | wc -c"]).succeed().stdout.trim().parse::<u64>().unwrap()
    });
    assert!(many < few + 256, "{few} bytes for ten calls, and {many} for two million");
}

#[test]
fn annotated_programs_give_no_false_warning_when_sampled_or_paused() {
    for program in ["heaps/arena", "heaps/collector", "heaps/marks", "heaps/pages"] {
        let scratch = Scratch::with(program);
        for (flag, said) in [("--sample=4KiB", "a sampled peak tends high"), ("--paused", "paused for")] {
            let summary = scratch.tracker(&["run", flag, "./app"]).succeed().stderr;
            assert!(summary.contains(said) && !summary.contains("warning"), "{program}: {summary}");
        }
    }
}
