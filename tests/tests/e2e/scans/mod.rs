//! Making scans: when there is one, and that the program and its trace come to no harm.

mod exits;
mod memcheck;
mod stored;
mod verdicts;

use std::process::Command;
use stored::{Scan, scans};
use track_format::scan::{Missing, Obstacle, Trigger};
use tracker_tests::{Outcome, Run, Scratch, ScriptedChild, is_root, library, not_tested, tracker};

fn server() -> Scratch {
    Scratch::with("driven/scanned")
}

fn ctl_scan(scratch: &Scratch, app: &ScriptedChild, label: &[&str]) -> Outcome {
    scratch.tracker(&[&["ctl", &app.pid, "scan"], label].concat()).run()
}

/// Runs the server through a script, and gives the scans in its trace, which must be complete.
#[track_caller]
fn scans_after(scratch: &Scratch, command: &mut Command, script: &str) -> Vec<Scan> {
    let mut app = ScriptedChild::start(command);
    app.send(script);
    app.quit();
    scratch.report();
    scans(scratch)
}

fn outcomes(scans: &[Scan]) -> Vec<Result<(), Obstacle>> {
    scans.iter().map(|scan| scan.outcome).collect()
}

#[test]
fn the_flags_and_the_variable_decide_on_a_scan_at_exit() {
    let scratch = server();
    let cleared = |command: &mut Command| {
        let scans = scans_after(&scratch, command, "kl");
        assert!(scans.iter().all(|scan| scan.is_whole() && scan.trigger == Trigger::Exit), "{scans:?}");
        scans.iter().map(|scan| scan.cleared).collect::<Vec<_>>()
    };
    assert_eq!(cleared(&mut scratch.traced(&["./app"])), [false; 0]);
    assert_eq!(cleared(scratch.traced(&["./app"]).env("TRACK_SCAN", "auto")), [false]);
    assert_eq!(cleared(scratch.traced(&["./app"]).env("TRACK_SCAN", "1")), [true]);
    assert_eq!(cleared(&mut scratch.tracker(&["run", "./app"])), [false]);
    assert_eq!(cleared(scratch.tracker(&["run", "./app"]).env("TRACK_SCAN", "0")), [false; 0]);
    assert_eq!(cleared(scratch.tracker(&["run", "--scan", "./app"]).env("TRACK_SCAN", "0")), [true]);
    assert_eq!(cleared(&mut scratch.tracker(&["run", "--no-scan", "./app"])), [false; 0]);
}

#[test]
fn a_scan_that_nobody_asked_for_says_why_it_is_skipped() {
    let scratch = server();
    for (flags, script, why) in [
        (&["--sample", "4KiB"][..], "k", Obstacle::Sampled),
        (&["--paused"], "k", Obstacle::Paused),
        (&[], "b", Obstacle::TooLarge),
        (&[], "v", Obstacle::TooLarge),
        (&[], "ev", Obstacle::TooLarge),
        (&[], "ex", Obstacle::Seccomp),
    ] {
        let mut run = scratch.tracker(&[&["run"], flags, &["./app"]].concat());
        let scans = scans_after(&scratch, &mut run, script);
        assert_eq!(outcomes(&scans), [Err(why)]);
        assert!(scans[0].is_skipped, "{script}: {scans:?}");
    }
}

#[test]
fn each_process_gets_a_scan_that_holds_none_of_its_text() {
    let scratch = server();
    let scans = scans_after(&scratch, scratch.traced(&["./app"]).env("TRACK_SCAN", "1"), "keff");
    assert!(scans.len() == 3 && scans.iter().all(Scan::is_whole), "{scans:?}");
    let count = scratch.shell("zcat trace.gz | grep -ac secret");
    assert_eq!(count.stdout, "0\n");
}

#[test]
fn a_running_program_is_scanned_and_notices_nothing() {
    let scratch = server();
    let mut app = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    app.send("ksetSc");
    ctl_scan(&scratch, &app, &["asked"]).succeeded();
    app.send("c");
    ctl_scan(&scratch, &app, &[]).succeeded();
    app.send("cs");
    assert_eq!(app.quit().stderr, "");
    let scans = scans(&scratch);
    assert!(scans.iter().all(Scan::is_whole), "{scans:?}");
    let found: Vec<_> = scans.iter().map(|scan| (scan.trigger, scan.label.as_str(), scan.threads)).collect();
    let (call, command) = (Trigger::Call, Trigger::Command);
    assert_eq!(
        found,
        [(call, "own", 1), (call, "scan", 5), (command, "asked", 5), (command, "scan", 5), (call, "own", 5)]
    );
    let report = scratch.report();
    let marks = report.json["marks"].as_array().unwrap().iter().map(|mark| mark["label"].as_str().unwrap());
    assert!(marks.eq(found.iter().map(|&(_, label, _)| label)));
}

#[test]
fn a_filter_that_would_kill_for_a_scan_is_never_met() {
    let scratch = server();
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_SCAN", "1"));
    app.send("ksxse");
    ctl_scan(&scratch, &app, &[]).refused("was not scanned, because a seccomp filter");
    app.quit();
    scratch.report();
    assert_eq!(outcomes(&scans(&scratch)), [Ok(()), Ok(()), Err(Obstacle::Seccomp), Err(Obstacle::Seccomp)]);
}

#[test]
fn an_inherited_filter_is_tried_before_the_program_starts() {
    let scratch = server();
    let under = |action| scratch.untraced(&["./app", action, &tracker(), "run", "./app"]);
    assert_eq!(outcomes(&scans_after(&scratch, &mut under("kill"), "k")), [Ok(())]);
    assert_eq!(outcomes(&scans_after(&scratch, &mut under("kill"), "ke")), [Err(Obstacle::Seccomp)]);
    assert_eq!(outcomes(&scans_after(&scratch, &mut under("refuse"), "ke")), [Err(Obstacle::NoPtrace)]);
    // Asked for, it holds the threads by a signal.
    let scans = scans_after(&scratch, under("refuse").env("TRACK_SCAN", "1"), "kt");
    assert!(scans.len() == 1 && scans[0].is_whole() && scans[0].threads == 4, "{scans:?}");
}

#[test]
fn threads_under_a_debugger_are_held_only_if_a_scan_is_asked_for() {
    let scratch = server();
    let preload = format!("LD_PRELOAD={}", library());
    let debugged = |setting| scratch.untraced(&["strace", "-fo", "/dev/null", "-E", &preload, "-E", setting, "./app"]);
    assert_eq!(outcomes(&scans_after(&scratch, &mut debugged("TRACK_SCAN=auto"), "ke")), [Err(Obstacle::Debugger)]);
    let scans = scans_after(&scratch, &mut debugged("TRACK_SCAN=1"), "kt");
    assert!(scans.len() == 1 && scans[0].is_whole() && scans[0].threads == 4, "{scans:?}");
}

#[test]
fn what_a_scan_could_not_read_is_recorded() {
    let scratch = server();
    let scans = scans_after(&scratch, &mut scratch.traced(&["./app"]), "ds");
    let [(Missing::Memory { start, end }, Obstacle::NotInherited)] = scans[0].missing[..] else { panic!("{scans:?}") };
    assert_eq!(end - start, 4096);

    let script = if is_root() { "uens" } else { "ens" };
    let scans = scans_after(&scratch, &mut scratch.traced(&["./app"]), script);
    assert!(matches!(scans[0].missing[..], [(Missing::Registers { .. }, Obstacle::NoPtrace)]), "{scans:?}");
}

#[test]
fn a_scan_without_room_or_a_process_fails_alone() {
    let scratch = server();
    let scans = scans_after(&scratch, scratch.traced(&["./app"]).env("TRACK_SCAN", "1"), "kzsk");
    assert_eq!(outcomes(&scans), [Err(Obstacle::NoDiskSpace); 2]);
    assert_eq!(scratch.report().figure("site_kept", "allocations"), 20);

    let scans = scans_after(&scratch, &mut scratch.traced(&["./app"]), if is_root() { "kupsk" } else { "kpsk" });
    if scans[0].outcome.is_ok() {
        return not_tested("a limit on processes, which does not bind this user");
    }
    assert_eq!(outcomes(&scans), [Err(Obstacle::NoFork)]);
    assert_eq!(scratch.report().figure("site_kept", "allocations"), 20);
}
