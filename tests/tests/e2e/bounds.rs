//! A recording that is left on takes a bounded part of the disk and of memory, and next to nothing while idle.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use track_format::member::{Index, Kind};
use track_format::unpack::Batch;
use tracker_tests::{Outcome, Report, Run, Scratch, library, not_tested};

const TRACE: &str = "out/trace.gz";

fn built() -> Scratch {
    let scratch = Scratch::with("driven/long_running");
    fs::create_dir(scratch.join("out")).unwrap();
    scratch
}

fn app(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.traced(&[&["./app"], arguments].concat());
    command.env("TRACK_OUTPUT", TRACE);
    command
}

fn numbers(outcome: &Outcome) -> Vec<i64> {
    outcome.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn journals(scratch: &Scratch) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(scratch.join("out")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "journal")).collect()
}

fn batches(scratch: &Scratch) -> Vec<Batch> {
    let trace = fs::read(scratch.join(TRACE)).unwrap();
    let (mut rest, mut batches) = (trace.as_slice(), Vec::new());
    while !rest.is_empty() {
        let index = Index::parse(rest).unwrap();
        if index.kind == Kind::EVENTS {
            batches.push(Batch::decode(index.inflate(rest, &mut Vec::new()).unwrap().body).unwrap());
        }
        rest = &rest[index.member_len as usize..];
    }
    batches
}

#[track_caller]
fn assert_stopped_because(cause: &str, outcome: &Outcome, report: &Report) {
    assert!(outcome.only_message().contains(cause), "{outcome:?}");
    assert!(!report.is_complete() && !report.endings().contains(&"running"));
    assert!(report.json["warnings"].to_string().contains(cause), "{}", report.json["warnings"]);
}

#[test]
fn a_trace_and_its_journals_stay_under_the_cap_together() {
    const CAP: i64 = 4 << 20;
    for children in ["1", "24"] {
        let scratch = built();
        let outcome = app(&scratch, &["crowd", children]).env("TRACK_MAX_SIZE", "4MiB").succeed();
        assert!((CAP / 2..=CAP).contains(&numbers(&outcome)[0]), "{outcome:?}");
        assert_stopped_because("TRACK_MAX_SIZE", &outcome, &scratch.report_with(&[TRACE]));
    }
}

#[test]
fn a_cap_that_is_not_reached_loses_nothing_and_one_that_is_too_low_is_refused() {
    let scratch = Scratch::with("driven/two_halves");
    scratch.write("go", "");
    for (cap, complaints) in [("3MiB", 0), ("10kB", 1)] {
        let outcome = scratch.traced(&["./app", "fork"]).env("TRACK_MAX_SIZE", cap).succeed();
        assert_eq!(outcome.stderr.matches("1MiB or more").count(), complaints);
        assert_eq!(scratch.report().figure("site_second", "allocations"), 200_001);
    }
    scratch.tracker(&["run", "--max-size", "10kB", "./app"]).run().refused("1MiB or more");
}

#[test]
fn the_last_of_a_disk_is_left_to_the_program() {
    let scratch = built();
    let mount = "mount -t tmpfs -o size=12m none out";
    let in_own_namespace = |script: &str| scratch.untraced(&["unshare", "-rm", "sh", "-c", script, &library()]).run();
    if !in_own_namespace(mount).status.success() {
        return not_tested("the kernel refused a small tmpfs in a new namespace");
    }
    let script = format!("{mount} && LD_PRELOAD=$0 TRACK_OUTPUT={TRACE} ./app log && cp {TRACE} .");
    let outcome = in_own_namespace(&script).succeeded();
    assert_stopped_because("nearly full", &outcome, &scratch.report_with(&["trace.gz"]));
}

#[test]
fn the_space_to_leave_can_be_set() {
    let scratch = built();
    let outcome = app(&scratch, &["crowd", "1"]).env("TRACK_KEEP_FREE", "100000TB").succeed();
    assert!(outcome.only_message().contains("nearly full"), "{outcome:?}");
    assert!(!scratch.report_with(&[TRACE]).is_complete());
}

#[test]
fn a_filter_that_kills_for_asking_about_the_disk_is_never_met() {
    let scratch = built();
    scratch.compile(&tracker_tests::programs().join("driven/filtered.c"), "filtered", &[]);
    let under = ["./filtered", "kill", &libc::SYS_fstatfs.to_string()];
    assert_eq!(scratch.traced(&under).succeed().stderr, "");
    assert_eq!(scratch.report().figure("site_filtered", "allocations"), 100);
    // A program that is started later cannot read the filter.
    scratch.traced(&under).args(["./app", "work"]).succeed();
    scratch.untraced(&under).args([&tracker_tests::tracker(), "run", "./app", "work"]).succeed();
}

#[test]
fn the_journals_of_killed_children_go_while_their_parent_lives_and_nothing_is_lost() {
    for how in ["awaited", "unawaited", "guests"] {
        let scratch = built();
        if app(&scratch, &["kill", how]).succeed().stdout.contains("refused") {
            not_tested("the kernel refused a change of user");
        }
        // A parent that has changed its user cannot remove its own, and then has no events in it.
        journals(&scratch).iter().filter(|_| how != "unawaited").for_each(|path| fs::remove_file(path).unwrap());
        let report = scratch.report_with(&[TRACE]).complete();
        assert_eq!(report.figure("site_work", "leaked_allocations"), 1000, "{how}");
        assert_eq!(report.endings(), [&["exit"][..], &["killed"; 100]].concat(), "{how}");
    }
}

#[test]
fn children_that_are_killed_at_any_moment_have_each_call_in_the_trace_once() {
    let scratch = built();
    let completed = numbers(&app(&scratch, &["strike"]).succeed())[0];
    let report = scratch.report_with(&[TRACE]).complete();
    // Each may have been recorded in one call that it had not yet counted.
    assert!((0..=40).contains(&(report.figure("site_work", "allocations") - completed)));
    assert!(!report.warns("unmatched_frees"));
    assert!(journals(&scratch).len() < 10, "only a kill in the midst of starting or writing leaves one");
}

#[test]
fn the_memory_that_recovering_a_child_takes_is_not_in_its_parents_peak() {
    let scratch = built();
    let rss_kib = numbers(&app(&scratch, &["fell"]).succeed())[0];
    let report = scratch.report_with(&[TRACE]).complete();
    let parent = report.processes().iter().find(|process| process["ended"] == "exit").unwrap();
    assert!(parent["peak_rss_bytes"].as_i64().unwrap() < (rss_kib + 1024) << 10, "{parent} against {rss_kib} KiB");
}

#[test]
fn ever_new_stacks_take_no_more_memory_and_their_figures_stay_exact() {
    let scratch = built();
    let rss_kib = numbers(&app(&scratch, &["stacks"]).succeed());
    // The blocks themselves take 3 MiB in each round.
    assert!(rss_kib[2] - rss_kib[1] < 8 << 10, "{rss_kib:?}");
    let tables: BTreeSet<_> = batches(&scratch).iter().map(|batch| batch.table).collect();
    assert!(tables.len() >= 3, "{tables:?}");
    let arguments = ["report", TRACE, "--format", "json", "--top", "1", "--stacks", "5"];
    let report: serde_json::Value = serde_json::from_str(&scratch.tracker(&arguments).succeed().stdout).unwrap();
    assert_eq!(report["sites"][0]["leaked_bytes"], 8 * 300_000);
}

#[test]
fn an_idle_process_ticks_seldom_and_its_next_event_has_the_right_time() {
    for interval in ["10ms", "1ms"] {
        let scratch = built();
        app(&scratch, &["nap"]).env("TRACK_INTERVAL", interval).succeed();
        let ticks = batches(&scratch).into_iter().flat_map(|batch| batch.ticks);
        assert!(ticks.filter(|tick| (700_000..1_500_000).contains(&tick.time_us)).count() < 30);
        let late_until = |moment| scratch.report_with(&[TRACE, "--at", moment]).figure("site_late", "allocations");
        assert_eq!([late_until("1499ms"), late_until("end")], [0, 1]);
    }
}

#[test]
fn sampled_events_have_their_times_though_memory_is_read_seldom() {
    let scratch = Scratch::with("driven/dated");
    fs::create_dir(scratch.join("out")).unwrap();
    let usual_step_ms = |arguments: &[&str], interval: &str| {
        app(&scratch, arguments).env("TRACK_SAMPLE", "1KiB").env("TRACK_INTERVAL", interval).succeed();
        let report = scratch.report_with(&[TRACE]).complete();
        let lifetimes = report.stacks_of("site_held")[0].site["lifetimes"].as_array().unwrap();
        assert!(!lifetimes.is_empty() && lifetimes.iter().all(|class| class["min_ms"] != 0), "{lifetimes:?}");
        assert!(report.json["timeline"].as_array().unwrap().last().unwrap()["rss_bytes"].is_u64());
        let ticks = batches(&scratch).into_iter().flat_map(|batch| batch.ticks);
        let readings = ticks.filter(|tick| tick.rss_kib != 0 && (500_000..1_200_000).contains(&tick.time_us));
        let times_ms = Vec::from_iter(readings.map(|tick| tick.time_us / 1000));
        let mut steps = Vec::from_iter(times_ms.windows(2).map(|pair| pair[1] - pair[0]));
        steps.sort_unstable();
        steps.get(steps.len() / 2).copied().unwrap_or(u64::MAX)
    };
    assert!(usual_step_ms(&[], "") >= 50);
    assert!(usual_step_ms(&[], "10ms") < 50);
    assert!(usual_step_ms(&["flood"], "") < 50);
    assert!(usual_step_ms(&["large"], "") < 50);
}

#[test]
fn a_sampled_spike_between_two_readings_of_memory_is_put_down_to_the_heap() {
    let scratch = Scratch::with("driven/dated");
    scratch.traced(&["./app", "spike"]).env("TRACK_SAMPLE", "1KiB").succeed();
    let report = scratch.report();
    let parts = &report.processes()[0]["peak_rss_parts"];
    assert!(parts["malloc_bytes"].as_i64().unwrap() > 20_000_000, "{parts}");
}
