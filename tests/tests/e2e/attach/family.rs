//! The children of a process that is attached to, and the programs that they start.

use super::{attach, await_no_recorder, await_recording, detach};
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use tracker_tests::{Scratch, ScriptedChild, programs};

fn start(scratch: &Scratch) -> ScriptedChild {
    ScriptedChild::start(&mut scratch.untraced(&["./app"]))
}

#[test]
fn forks_and_execs_are_followed_until_the_detach_and_can_be_attached_to_again() {
    let scratch = Scratch::with("driven/obedient");
    let mut app = start(&scratch);
    app.send("b");
    let tracker = attach(&scratch, &app.pid, &[]);
    app.send("kfkk");
    detach(tracker);
    await_no_recorder(&app.pid);
    app.send("kb");
    let report = scratch.report();
    assert_eq!((report.processes().len(), report.figure("site_kept", "allocations")), (2, 30));
    assert!(report.processes().iter().all(|process| process["detached"] == true));
    let bindings = app.running.messages();
    assert_eq!(bindings.lines().next(), bindings.lines().nth(1), "the child has its bindings back");

    // The second time the program has the library from its start.
    for _ in 0..2 {
        let tracker = attach(&scratch, &app.pid, &[]);
        app.send("kxkk");
        detach(tracker);
        await_no_recorder(&app.pid);
        app.send("k");
        let report = scratch.report();
        assert_eq!((report.endings(), report.figure("site_kept", "allocations")), (vec!["exec", "running"], 30));
    }

    let tracker = attach(&scratch, &app.pid, &["--sample", "1"]);
    app.send("kfk");
    app.running.signal_group(libc::SIGKILL);
    tracker.finish().succeeded();
    let report = scratch.report();
    assert_eq!((report.endings(), report.figure("site_kept", "allocations")), (vec!["killed"; 2], 20));
}

#[test]
fn every_way_of_starting_a_program_is_followed_and_leaves_its_environment_as_it_was() {
    const WAYS: &str = "abcdefghijkspv";
    let scratch = Scratch::with("driven/launcher");
    scratch.write("script", "#! /bin/sh\nexec ./app none\n");
    set_permissions(scratch.join("script"), Permissions::from_mode(0o755)).unwrap();
    let mut app = start(&scratch);
    let tracker = attach(&scratch, &app.pid, &[]);
    app.send(WAYS);
    detach(tracker);
    app.send(WAYS);
    assert_eq!(scratch.report().figure("site_child", "allocations"), WAYS.len() as i64);
    assert_eq!(app.quit().stderr, "");
}

#[test]
fn a_program_that_would_not_take_the_library_runs_as_it_would_and_is_named() {
    let scratch = Scratch::with("driven/launcher");
    let mut app = start(&scratch);
    for (flag, command, name) in [("-static", "o", "other"), ("-fsanitize=address", "o", "other"), ("-O2", "y", "sh")] {
        scratch.write("options.c", "const char *__asan_default_options(void) { return \"detect_leaks=0\"; }");
        scratch.compile(&programs().join("driven/launcher.c"), "other", &[flag, "options.c"]);
        let tracker = attach(&scratch, &app.pid, &[]);
        app.send(command);
        let summary = detach(tracker).stderr;
        assert!(summary.contains(&format!("{name} was started")), "{summary}");
        assert!(!scratch.report_with(&["trace.gz"]).is_complete());
    }
    assert_eq!(app.quit().stderr, "");
}

#[test]
fn a_program_that_is_started_past_the_c_library_is_counted() {
    let scratch = Scratch::with("driven/launcher");
    let mut app = start(&scratch);
    let tracker = attach(&scratch, &app.pid, &[]);
    app.send("zwb");
    let summary = detach(tracker).stderr;
    assert!(summary.contains("leaves out 1 program that the attach could not follow"), "{summary}");
    assert!(!scratch.report_with(&["trace.gz"]).is_complete());
    app.quit();
}

#[test]
fn earlier_children_are_counted_or_on_request_recorded() {
    let scratch = Scratch::with("driven/launcher");
    // One worker gives up root, so this is called for its copies of the binaries, which any user can read.
    scratch.unprivileged_tracker(&[]);
    let attach =
        |pid: &str, flags: &[&str]| await_recording(scratch.untraced(&["./tracker", "attach", pid]).args(flags));
    let mut app = start(&scratch);
    app.send("wwu");
    let tracker = attach(&app.pid, &[]);
    app.send("wr");
    let summary = detach(tracker).stderr;
    assert!(summary.contains("leaving out 3 descendants") && summary.contains("--descendants"), "{summary}");
    let report = scratch.report_with(&["trace.gz"]);
    assert_eq!((report.is_complete(), report.figure("site_worker", "allocations")), (false, 1));
    assert!(report.json["warnings"].to_string().contains("leaves out 3 descendants"));

    let tracker = attach(&app.pid, &["--descendants"]);
    assert!(tracker.messages().contains("and 4 descendants"), "{}", tracker.messages());
    app.send("rr");
    detach(tracker);
    let report = scratch.report();
    assert_eq!((report.processes().len(), report.figure("site_worker", "allocations")), (5, 8));
    let [trace, own] = ["trace.gz", "app"].map(|name| scratch.join(name).metadata().unwrap());
    assert_eq!((trace.uid(), trace.mode() & 0o777), (own.uid(), 0o600));
    app.quit();
}
