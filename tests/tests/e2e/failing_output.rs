//! An output that keeps failing ends recording with one message, and never harms the program.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use tracker_tests::{Outcome, Run, Scratch, library, not_tested};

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
        // Parent and child may each find out.
        let messages = outcome.stderr.lines().filter(|line| line.starts_with("libtrack: ")).count();
        assert!(messages == 1 || mode == "fork" && messages == 2, "{mode}: {outcome:?}");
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
