//! An output that keeps failing ends recording with one message, and never harms the program.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use tracker_tests::{Outcome, Run, Scratch, library, not_tested, wait_until};

fn unhindered() -> Scratch {
    let scratch = Scratch::with("driven/two_halves");
    scratch.write("go", "");
    scratch
}

#[track_caller]
fn assert_unharmed_with_one_message(outcome: Outcome) {
    let outcome = outcome.succeeded();
    assert_eq!(outcome.stdout, "waiting\ndone\n");
    assert!(!outcome.only_message().is_empty());
}

#[track_caller]
fn assert_incomplete(scratch: &Scratch) {
    let report = scratch.report_with(&["trace.gz"]);
    assert!(!report.is_complete() && report.warns("incomplete"), "{}", report.json["warnings"]);
    assert!(!report.endings().contains(&"running"));
}

fn run_with_file_size_limit(scratch: &Scratch, blocks: u32) -> Outcome {
    let script = format!("ulimit -f {blocks}; LD_PRELOAD=$0 exec ./app");
    scratch.untraced(&["sh", "-c", &script, &library()]).run()
}

#[test]
fn a_device_that_is_always_full() {
    let scratch = unhindered();
    // Root gets a device of its own, so that a faulty library cannot move the system's aside.
    let made = scratch.untraced(&["sh", "-c", "mknod full c 1 7 && : >full"]).run().status.success();
    let device = if made { scratch.join("full") } else { "/dev/full".into() };
    assert_unharmed_with_one_message(scratch.traced(&["./app"]).env("TRACK_OUTPUT", &device).run());
    assert!(fs::metadata(&device).unwrap().file_type().is_char_device());
    assert_eq!(scratch.files("full."), [""; 0]);
}

#[test]
fn a_disk_that_fills_up() {
    for (kib, holds_a_trace) in [(4, false), (400, true)] {
        let scratch = unhindered();
        let mount = format!("mkdir -p disk && mount -t tmpfs -o size={kib}k none disk");
        let in_own_namespace =
            |script: &str| scratch.untraced(&["unshare", "-rm", "sh", "-c", script, &library()]).run();
        // Where namespaces are forbidden, a limit on file size is the nearest that a user can get.
        let outcome = if in_own_namespace(&mount).status.success() {
            in_own_namespace(&format!("{mount} && LD_PRELOAD=$0 TRACK_OUTPUT=disk/trace.gz ./app && cp -r disk/. ."))
        } else {
            not_tested("the kernel refused a small tmpfs in a new namespace");
            run_with_file_size_limit(&scratch, kib * 2)
        };
        assert_unharmed_with_one_message(outcome);
        if holds_a_trace {
            assert_incomplete(&scratch);
        }
    }
}

#[test]
fn a_limit_on_file_size_that_is_never_lifted() {
    let scratch = unhindered();
    assert_unharmed_with_one_message(run_with_file_size_limit(&scratch, 1));
    assert_unharmed_with_one_message(run_with_file_size_limit(&scratch, 800));
    assert_incomplete(&scratch);
}

/// Runs `driven/short_of_space` in each way that the kernel allows, and copies its trace to `trace.gz`.
fn run_short_of_space(way: &str, check: impl Fn(&Scratch, Outcome)) {
    let scratch = Scratch::with("driven/short_of_space");
    fs::create_dir(scratch.join("disk")).unwrap();
    let run =
        |obstacle| format!("LD_PRELOAD=$0 TRACK_OUTPUT=disk/trace.gz ./app {obstacle} {way} && cp disk/trace.gz* .");
    check(&scratch, scratch.untraced(&["sh", "-c", &run("limit"), &library()]).succeed());
    let mount = "mount -t tmpfs -o size=2m none disk";
    if scratch.untraced(&["unshare", "-rm", "sh", "-c", mount]).run().status.success() {
        let script = format!("{mount} && {}", run("disk"));
        check(&scratch, scratch.untraced(&["unshare", "-rm", "sh", "-c", &script, &library()]).succeed());
    } else {
        not_tested("the kernel refused a small tmpfs in a new namespace");
    }
}

#[test]
fn workers_that_could_never_write_are_missed_with_one_message() {
    for way in ["exit", "exec", "kill"] {
        run_short_of_space(way, |scratch, outcome| {
            assert_eq!(outcome.stdout, "done\n");
            // A worker that is killed has no time to give up.
            assert_eq!(outcome.stderr.lines().count(), usize::from(way != "kill"), "{way}: {outcome:?}");
            assert_incomplete(scratch);
            let warnings = scratch.report_with(&["trace.gz"]).json["warnings"].to_string();
            assert!(warnings.contains("processes could not write"), "{way}: {warnings}");
            scratch.tracker(&["check", "trace.gz", "--fail-on", "peak_bytes>1GiB"]).run().refused("");
            scratch.untraced(&["gzip", "-t", "trace.gz"]).succeed();
        });
    }
}

#[test]
fn a_worker_that_outlives_the_shortage_loses_nothing() {
    run_short_of_space("outlive", |scratch, outcome| {
        assert_eq!(outcome.stderr, "");
        assert_eq!(scratch.report().figure("site_worker", "leaked_allocations"), 100);
    });
}

#[test]
fn a_trace_that_is_truncated_stops_growing() {
    for (kept, mode) in [(0, "alone"), (0, "fork"), (100, "alone")] {
        let scratch = Scratch::with("driven/two_halves");
        let program = scratch.traced(&["./app", mode]).start();
        program.wait_for_output("waiting");
        let has_all = || scratch.report_with(&["trace.gz"]).figure("site_first", "allocations") == 200_001;
        wait_until("the first half to be written", || has_all().then_some(()));
        fs::File::options().write(true).open(scratch.join("trace.gz")).unwrap().set_len(kept).unwrap();
        scratch.write("go", "");
        let outcome = program.finish().succeeded();
        assert!(outcome.only_message().contains("truncated"), "{outcome:?}");
        scratch.tracker(&["check", "trace.gz", "--fail-on", "peak_bytes>1GiB"]).run().refused("");
        if mode == "alone" {
            // A few ticks may slip between the recorder's check and the cut. The second half takes 400 kB.
            assert!(fs::metadata(scratch.join("trace.gz")).unwrap().len() < 10_000);
        }
    }
}

#[test]
fn a_folder_that_is_deleted() {
    for mode in ["alone", "fork"] {
        let scratch = Scratch::with("driven/two_halves");
        fs::create_dir(scratch.join("out")).unwrap();
        let program = scratch.traced(&["./app", mode]).env("TRACK_OUTPUT", "out/trace.gz").start();
        program.wait_for_output("waiting");
        fs::remove_dir_all(scratch.join("out")).unwrap();
        scratch.write("go", "");
        let outcome = program.finish().succeeded();
        assert_eq!(outcome.stdout, "waiting\ndone\n");
        assert!(outcome.only_message().contains("cannot write"), "{mode}: {outcome:?}");
    }
}

#[test]
fn a_pipe_that_nobody_reads() {
    let scratch = unhindered();
    scratch.untraced(&["mkfifo", "trace.gz"]).succeed();
    assert_unharmed_with_one_message(scratch.traced(&["./app"]).run());
}

#[test]
fn a_message_to_a_closed_pipe_does_not_kill_the_program() {
    let scratch = unhindered();
    let script = "mkfifo pipe; exec 3<>pipe 2>pipe 3<&-; LD_PRELOAD=$0 TRACK_OUTPUT=missing/trace.gz exec ./app";
    assert_eq!(scratch.untraced(&["sh", "-c", script, &library()]).succeed().stdout, "waiting\ndone\n");
}
