//! Each part of the RSS is what the program made resident in that way.

use super::{PROGRAM, record};
use serde_json::Value;
use tracker_tests::{Report, Run, Scratch};

const MIB: f64 = (1 << 20) as f64;

fn sum(parts: &Value) -> u64 {
    parts.as_object().unwrap().values().map(|bytes| bytes.as_u64().unwrap()).sum()
}

/// Requires each part of a process's peak to have about so many MiB. Huge pages may add a little at each end.
#[track_caller]
fn assert_parts(process: &Value, expected: &[(&str, f64)]) {
    let parts = &process["peak_rss_parts"];
    assert_eq!(
        (sum(parts), &process["peak_rss_basis"]),
        (process["peak_rss_bytes"].as_u64().unwrap(), &"readings".into())
    );
    for name in ["malloc", "malloc_overhead", "mmap", "stack", "static", "inherited", "unexplained"] {
        let wanted = expected.iter().find(|part| part.0 == name).map_or(0.0, |part| part.1);
        let found = parts[format!("{name}_bytes")].as_f64().unwrap() / MIB;
        assert!((wanted - 2.0..wanted + 4.5).contains(&found), "{name} is not {wanted} MiB: {parts}");
    }
}

fn between(scratch: &Scratch, since: &str, at: &str) -> Report {
    scratch.report_with(&["trace.gz", "--since", since, "--at", at])
}

#[test]
fn what_glibc_holds_free_is_its_overhead() {
    let scratch = Scratch::with(PROGRAM);
    let outcome = record(&scratch, "", "fragment");
    let free: f64 = outcome.stdout.trim().parse().unwrap();
    assert!(free > 20.0 * MIB && outcome.stderr.contains("is free in malloc"), "{outcome:?}");
    let report = scratch.report();
    let found = report.processes()[0]["peak_rss_free_bytes"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&(found / free)), "{found} of {free}");
    assert!(!report.warns("untracked_memory"));
}

#[test]
fn only_touched_pages_count_and_each_has_its_owner() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "", "reserve sparse static stacks");
    let report = scratch.report();
    assert_parts(&report.processes()[0], &[("mmap", 12.0), ("malloc", 8.0), ("static", 24.0), ("stack", 16.0)]);
    assert!(!report.warns("untracked_memory"));
    let timeline = report.json["timeline"].as_array().unwrap();
    for point in timeline.iter().filter(|point| !point["rss_bytes"].is_null()) {
        assert_eq!(point["rss_bytes"], sum(&point["rss_parts"]), "{point}");
    }
    assert!(timeline.last().unwrap()["rss_parts"]["static_bytes"].as_f64() > Some(23.0 * MIB));
}

#[test]
fn memory_from_the_kernel_itself_is_unexplained_though_untouched_blocks_lie_beside_it() {
    let scratch = Scratch::with(PROGRAM);
    for way in ["raw", "brk"] {
        record(&scratch, "", &format!("sparse {way} reserve"));
        let report = scratch.report();
        assert_parts(&report.processes()[0], &[("mmap", 12.0), ("malloc", 8.0), ("unexplained", 48.0)]);
        assert!(report.warns("untracked_memory"));
    }
}

#[test]
fn the_parts_follow_the_range() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "--interval 10s", "hold thin static");
    assert_parts(&between(&scratch, "start", "mark:hold").processes()[0], &[("malloc", 32.0)]);
    let later = between(&scratch, "mark:thin", "end");
    assert_parts(&later.processes()[0], &[("malloc", 1.0), ("malloc_overhead", 31.0), ("static", 24.0)]);
}

#[test]
fn a_peak_between_two_ticks_counts_in_its_own_range_alone() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "--interval 10s", "before spike after");
    let peak_mib = |since, at| between(&scratch, since, at).total("peak_rss_bytes") >> 20;
    assert!((40..46).contains(&peak_mib("mark:before", "mark:spike")));
    assert!(peak_mib("start", "mark:before") < 6 && peak_mib("mark:spike", "end") < 6);
}

#[test]
fn a_peak_that_is_noticed_late_is_still_that_of_its_blocks() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "--interval 45ms", "static blip");
    let report = scratch.report();
    let parts = &report.processes()[0]["peak_rss_parts"];
    assert!(parts["malloc_bytes"].as_f64() > Some(36.0 * MIB), "{parts}");
}

#[test]
fn a_childs_inherited_blocks_are_not_free_memory() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "", "hold fork static");
    assert_parts(&scratch.report().processes()[1], &[("inherited", 32.0), ("static", 24.0)]);
}

#[test]
fn what_other_allocators_keep_is_their_overhead() {
    let scratch = Scratch::with(PROGRAM);
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        let mut command = scratch.traced(&["./app", "hold", "thin", "static"]);
        command.env("LD_PRELOAD", format!("{}:{allocator}", tracker_tests::library())).succeed();
        let report = between(&scratch, "mark:thin", "end");
        let parts = &report.processes()[0]["peak_rss_parts"];
        let mib = |name: &str| parts[name].as_f64().unwrap() / MIB;
        assert!(mib("malloc_overhead_bytes") > 12.0 && mib("unexplained_bytes") < 4.0, "{allocator}: {parts}");
        assert!(!report.warns("untracked_memory"));
    }
}

#[test]
fn what_an_allocator_beside_glibcs_keeps_is_overhead_too() {
    let scratch = Scratch::with(PROGRAM);
    let mut command = scratch.tracker(&["run", "--no-scan", "--interval", "10s", "./app", "mimalloc", "static"]);
    command.env("MIMALLOC_DECOMMIT_DELAY", "100000").succeed();
    let report = scratch.report();
    assert_parts(&report.processes()[0], &[("malloc_overhead", 32.0), ("static", 24.0)]);
    assert!(!report.warns("untracked_memory") && report.processes()[0]["peak_rss_free_bytes"].is_null());
}
