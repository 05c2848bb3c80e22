//! A process that ends past every hook has exited or was killed, as its parent saw it.

use tracker_tests::{Run, Scratch};

fn gate(scratch: &Scratch) -> Option<i32> {
    scratch.tracker(&["check", "trace.gz", "--fail-on", "peak_bytes>1MiB"]).run().status.code()
}

#[test]
fn tracker_run_tells_a_bare_exit_from_a_kill() {
    let scratch = Scratch::with("driven/bare_exit");
    for (way, ended, status) in [("exit", "exit", 0), ("kill", "killed", 2)] {
        let summary = scratch.tracker(&["run", "--", "./app", way]).run().stderr;
        assert_eq!(summary.contains("killed"), way == "kill", "{summary}");
        let report = scratch.report();
        assert_eq!((report.endings(), report.figure("site_kept", "leaked_bytes")), (vec![ended], 1000));
        assert_eq!(gate(&scratch), Some(status));
        scratch.untraced(&["gzip", "-t", "trace.gz"]).succeed();
    }
}

#[test]
fn each_way_of_waiting_tells_how_the_child_ended() {
    let scratch = Scratch::with("driven/bare_exit");
    scratch.traced(&["./app", "children"]).succeed();
    let report = scratch.report();
    assert_eq!(report.endings(), [vec!["exit"; 7], vec!["killed"]].concat());
    assert_eq!(report.figure("site_kept", "leaked_bytes"), 7000);
}

#[test]
fn a_thread_can_be_cancelled_while_it_waits() {
    Scratch::with("driven/bare_exit").traced(&["./app", "cancel"]).succeed();
}

#[test]
fn a_go_program_that_a_script_runs_passes_the_gate() {
    let scratch = Scratch::empty();
    scratch.write("go.mod", "module app\ngo 1.19\n");
    let source = "package main\n\n// #include <stdlib.h>\nimport \"C\"\n\nfunc main() { C.free(C.malloc(100)) }\n";
    scratch.write("app.go", source);
    scratch.untraced(&["go", "build", "-o", "app", "."]).succeed();
    scratch.tracker(&["run", "--", "sh", "-c", "./app; exec ./app"]).succeed();
    assert!(!scratch.report().endings().contains(&"killed"));
    assert_eq!(gate(&scratch), Some(0));
}
