//! Runs that vary, go on, or end badly.

use super::{functions, judge};
use serde_json::json;
use tracker_tests::{Run, Scratch, project, wait_until};

/// Has a trace `SIZE.gz` for each size.
fn recorded(sizes: &[&str]) -> Scratch {
    let scratch = Scratch::with("driven/gate_runs");
    for size in sizes {
        scratch.traced(&["./app", size]).env("TRACK_OUTPUT", format!("{size}.gz")).succeed();
    }
    scratch
}

#[test]
fn the_gate_does_not_fire_inside_the_spread_of_a_baseline() {
    let scratch = recorded(&["1000", "2000", "3000", "2999", "3001"]);
    let baseline = |traces: [&str; 3]| scratch.tracker(&["baseline"]).args(traces).succeed().stdout;
    let text = baseline(["1000.gz", "3000.gz", "2000.gz"]);
    assert!(text.contains("peak_bytes=2000(1000..3000)"), "{text}");
    assert_eq!(text, baseline(["3000.gz", "2000.gz", "1000.gz"]));
    scratch.write("base.txt", text);
    let (status, diff) = judge(&scratch, "diff base.txt 2999.gz --fail-on peak_bytes>+0");
    assert_eq!((status, &diff["sites"]), (0, &json!([])));
    assert_eq!(judge(&scratch, "diff base.txt 3001.gz --fail-on peak_bytes>+0").0, 1);
    assert_eq!(judge(&scratch, "diff base.txt 3001.gz --fail-on peak_bytes>+0 --noise-bytes 1").0, 0);
}

#[test]
fn mappings_are_a_heap_of_their_own() {
    let scratch = recorded(&["4096", "8192"]);
    let (status, diff) = judge(&scratch, "diff 4096.gz 8192.gz --fail-on leaked_bytes>+0");
    assert_eq!((status, functions(&diff["sites"])), (0, vec!["site_hold", "site_map"]));
    assert_eq!((&diff["sites"][1]["heap"], &diff["totals"]["delta"]["peak_bytes"]), (&json!("mmap"), &json!(4096)));
    assert_eq!(judge(&scratch, "diff 4096.gz 8192.gz --fail-on mmap:leaked_bytes>+0").0, 1);
    assert_eq!(judge(&scratch, "diff 4096.gz 8192.gz --fail-on leaked_bytes>+0 --heap mmap").0, 1);
}

#[test]
fn a_growing_trace_is_compared_with_itself_and_a_killed_one_is_refused() {
    let scratch = recorded(&["1000"]);
    let server = scratch.traced(&["./app", "1000", "and wait"]).start();
    let diff = wait_until("growth after 50 ms", || {
        let outcome = scratch.tracker(&["diff", "trace.gz@50ms", "trace.gz", "--format", "json"]).run();
        let diff: serde_json::Value =
            serde_json::from_str(&outcome.stdout).ok().filter(|_| outcome.status.success())?;
        (diff["totals"]["delta"]["live_bytes"].as_i64() > Some(0) && functions(&diff["sites"]) == ["site_grow"])
            .then_some(diff)
    });
    assert!(diff["warnings"][0]["message"].as_str().unwrap().ends_with("is still running"), "{diff}");
    assert_eq!(judge(&scratch, "diff trace.gz@50ms trace.gz --fail-on live_bytes>+0").0, 1);
    // Nothing counts as leaked yet.
    assert_eq!(judge(&scratch, "check trace.gz --fail-on leaked_bytes>0").0, 2);

    server.signal(libc::SIGKILL);
    server.finish();
    let (status, diff) = judge(&scratch, "diff 1000.gz trace.gz");
    assert_eq!((status, &diff["passed"]), (2, &json!(false)));
    assert!(diff["errors"].as_array().unwrap().iter().any(|error| error["code"] == "killed"), "{diff}");
    assert_eq!(judge(&scratch, "diff 1000.gz trace.gz --allow-incomplete --fail-on leaked_bytes>+0").0, 1);

    let refusal = scratch.tracker(&["baseline", "-o", "base.txt"]).run();
    assert!(refusal.status.code() == Some(2) && refusal.stderr.contains("was killed"), "{refusal:?}");
    assert!(!scratch.join("base.txt").exists());
    scratch.tracker(&["baseline", "-o", "base.txt", "--allow-incomplete"]).succeed();
    assert_eq!(judge(&scratch, "diff base.txt 1000.gz").0, 2);
}

#[test]
fn a_run_without_allocations_does_not_pass() {
    let scratch = recorded(&[]);
    scratch.traced(&["./app"]).succeed();
    let (status, check) = judge(&scratch, "check --fail-on peak_bytes>1MB");
    assert_eq!((status, &check["errors"][0]["code"]), (2, &json!("no_allocations")));
}

#[test]
fn a_sampled_run_is_not_compared_with_an_exact_one() {
    let scratch = recorded(&["1000000"]);
    scratch.traced(&["./app", "1000000"]).env("TRACK_SAMPLE", "1KiB").succeed();
    let refusal = scratch.tracker(&["diff", "1000000.gz", "trace.gz", "--allow-incomplete"]).run();
    assert!(refusal.status.code() == Some(2) && refusal.stderr.contains("the new run is sampled"), "{refusal:?}");
}

/// The baseline is never written again: every later release must read it, and find the same in its trace.
#[test]
fn a_version_1_baseline_still_describes_its_trace() {
    let scratch = Scratch::empty();
    for name in ["v1.baseline", "v1.trace.gz"] {
        std::fs::copy(project().join("tests/fixtures").join(name), scratch.join(name)).unwrap();
    }
    let (status, diff) = judge(&scratch, "diff v1.baseline v1.trace.gz");
    assert_eq!((status, &diff["sites"], &diff["renamed"]), (0, &json!([]), &json!([])));
    let mut with_later_metrics = diff["totals"]["base"].clone();
    assert!(std::mem::replace(&mut with_later_metrics["short_lived_allocations"], json!(1021)).is_null());
    assert_eq!(with_later_metrics, diff["totals"]["new"]);
    assert_eq!(diff["totals"]["base"]["leaked_bytes"], 107);

    let piped = format!("'{}' diff <(cat v1.baseline) <(cat v1.trace.gz)", tracker_tests::tracker());
    assert!(scratch.untraced(&["bash", "-c", &piped]).succeed().stdout.starts_with("No change"));
}
