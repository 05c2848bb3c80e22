//! `tracker ctl`, on a program that is blocked in `read` whenever a command arrives.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use tracker_tests::{Outcome, Report, Run, Scratch, ScriptedChild, is_root, not_tested};

fn ctl(scratch: &Scratch, pid: &str, words: &[&str]) -> Outcome {
    scratch.tracker(&[&["ctl", pid], words].concat()).run()
}

fn labels(report: &Report) -> Vec<&str> {
    report.json["marks"].as_array().unwrap().iter().map(|mark| mark["label"].as_str().unwrap()).collect()
}

#[test]
fn a_paused_program_is_started_marked_and_stopped() {
    let scratch = Scratch::with("driven/obedient");
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_PAUSED", "1"));
    for (words, then) in [(&["stop"][..], "kc"), (&["start"], "k"), (&["mark", "warm ü"], "kkco"), (&["stop"], "kc")] {
        assert_eq!(ctl(&scratch, &app.pid, words).succeeded().stderr, "");
        app.send(then);
    }
    assert_eq!(labels(&scratch.report()), ["warm ü"], "an answered command is in the trace");
    assert_eq!(app.quit().stderr, "");
    let report = scratch.report();
    assert_eq!([report.figure("site_kept", "allocations"), report.figure("site_churned", "allocations")], [30, 1000]);
    assert!(!report.warns("unmatched_frees"));
    assert_eq!(scratch.report_with(&["trace.gz", "--since", "mark:warm ü"]).figure("site_kept", "allocations"), 20);
}

#[test]
fn senders_take_turns() {
    let scratch = Scratch::with("driven/obedient");
    let app = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let sent: Vec<_> = ["a", "b", "c", "d", "e", "f"].iter().map(|letter| letter.repeat(4096)).collect();
    let senders: Vec<_> = sent.iter().map(|label| scratch.tracker(&["ctl", &app.pid, "mark", label]).start()).collect();
    senders.into_iter().for_each(|sender| _ = sender.finish().succeeded());
    ctl(&scratch, &app.pid, &["mark", &"x".repeat(4097)]).refused("4096 bytes");
    app.quit();
    let report = scratch.report();
    let mut found = labels(&report);
    found.sort_unstable();
    assert_eq!(found, sent);
}

#[test]
fn a_guest_in_a_journal_obeys_and_not_its_host() {
    let scratch = Scratch::with("driven/obedient");
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_PAUSED", "1"));
    app.send("hfd");
    assert_eq!(scratch.files("trace.gz.").len(), 1, "the child has no journal of its own");
    ctl(&scratch, &app.pid, &["start"]).succeeded();
    app.send("k");
    app.quit();
    set_permissions(scratch.join("trace.gz"), Permissions::from_mode(0o600)).unwrap();
    assert_eq!(scratch.report().figure("site_kept", "allocations"), 10);
}

#[test]
fn a_journal_that_was_removed_is_still_found() {
    let scratch = Scratch::with("driven/obedient");
    let app = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    std::fs::remove_file(scratch.join(&scratch.files("trace.gz.")[0])).unwrap();
    ctl(&scratch, &app.pid, &["mark", "here"]).succeeded();
    app.quit();
    assert_eq!(labels(&scratch.report()), ["here"]);
}

#[test]
fn each_failure_names_its_cause() {
    let scratch = Scratch::with("driven/obedient");
    ctl(&scratch, "4194305", &["start"]).refused("there is no process 4194305");

    let untraced = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
    ctl(&scratch, &untraced.pid, &["start"]).refused("is not being recorded; start it with");

    let to_device = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_OUTPUT", "/dev/null"));
    ctl(&scratch, &to_device.pid, &["start"]).refused("has no journal");

    let wrapped = ScriptedChild::start(&mut scratch.tracker(&["run", "--", "./app"]));
    ctl(&scratch, &wrapped.running.pid().to_string(), &["stop"]).refused(&format!("its descendant {} is", wrapped.pid));
    wrapped.quit();

    let slow = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_INTERVAL", "1h"));
    slow.running.suspend();
    ctl(&scratch, &slow.pid, &["stop"]).refused("is stopped");
    slow.running.signal(libc::SIGCONT);
    let journal = std::fs::File::open(scratch.join(&scratch.files("trace.gz.")[0])).unwrap();
    journal.lock().unwrap();
    ctl(&scratch, &slow.pid, &["stop", "--timeout", "10ms"]).refused("has not answered an earlier command");
    journal.unlock().unwrap();
    // Its writer wakes twice a second, so hardly ever in the instant between a command and the look at its answer.
    let mut hasty = (0..10).map(|_| ctl(&scratch, &slow.pid, &["stop", "--timeout", "0s"]));
    hasty.find(|outcome| !outcome.status.success()).unwrap().refused("is not answering");
    ctl(&scratch, &slow.pid, &["start"]).succeeded();
}

/// A user who is not root has no second user, and is shut out in the two ways that one would be.
#[test]
fn another_user_is_refused() {
    let scratch = Scratch::with("driven/obedient");
    let mut app = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    let journal = scratch.join(&scratch.files("trace.gz.")[0]);
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut stop = scratch.unprivileged_tracker(&["ctl", &app.pid, "stop"]);
    if is_root() {
        stop.run().refused("it belongs to user 0");
    } else {
        not_tested("a second user, which takes root");
        set_permissions(&journal, Permissions::from_mode(0o400)).unwrap();
        stop.run().refused("only root and the owner");
        app.send("n");
        stop.run().refused("is not dumpable");
    }
    app.send("k");
    app.quit();
    assert_eq!(scratch.report().figure("site_kept", "allocations"), 10);
}
