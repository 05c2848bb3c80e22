//! What a report makes of real scans: no loss is false, and the true ones are found.

use super::{ctl_scan, server};
use tracker_tests::{Report, Run, Scratch, ScriptedChild, library};

fn lost(report: &Report) -> [i64; 2] {
    [report.figure("site_lost", "lost_allocations"), report.total("lost_allocations")]
}

fn at_mark(scratch: &Scratch, label: &str) -> Report {
    scratch.report_with(&["trace.gz", "--at", &format!("mark:{label}")])
}

/// The server is restarted, since each verdict takes a replay of the whole trace.
#[test]
fn a_hundred_scans_of_a_busy_server_show_no_loss() {
    let scratch = server();
    let labels: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    for _ in 0..10 {
        let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_INTERVAL", "1ms"));
        app.send("ket");
        for label in &labels {
            ctl_scan(&scratch, &app, &[label]).succeeded();
        }
        app.send("c");
        app.quit();
        for report in labels.iter().map(|label| at_mark(&scratch, label)) {
            assert_eq!(
                [report.total("lost_allocations"), report.figure("site_kept", "reachable_allocations")],
                [0, 10]
            );
        }
    }
}

#[test]
fn each_allocator_gives_the_same_verdict() {
    let scratch = server();
    for allocator in ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        let mut command = scratch.traced(&["./app"]);
        let mut app = ScriptedChild::start(
            command.env("LD_PRELOAD", format!("{} {allocator}", library())).env("TRACK_SCAN", "1"),
        );
        app.send("kejlst");
        app.quit();
        for report in [at_mark(&scratch, "own"), scratch.report()] {
            assert_eq!(lost(&report), [10, 10], "on {allocator:?}");
            assert_eq!(report.figure("site_result", "reachable_allocations"), 1);
        }
    }
}

#[test]
fn a_bare_mapping_and_a_coroutine_hold_blocks() {
    let scratch = server();
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_SCAN", "1"));
    app.send("rlo");
    app.quit();
    let report = scratch.report();
    assert_eq!(report.figure("site_hidden", "reachable_allocations"), 3);
    assert_eq!(report.total("lost_allocations"), report.figure("site_lost", "lost_allocations"));
}

#[test]
fn pointers_are_followed_through_a_custom_heap() {
    let scratch = server();
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_SCAN", "1"));
    app.send("a");
    app.quit();
    assert_eq!(scratch.report().figure("site_kept", "reachable_allocations"), 1);
    let cells = scratch.report_with(&["trace.gz", "--heap", "cells"]);
    assert_eq!([cells.total("reachable_allocations"), cells.total("lost_allocations")], [2, 1]);
}

#[test]
fn a_forked_child_has_its_own_losses() {
    let scratch = server();
    let mut app = ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_SCAN", "1"));
    app.send("kf");
    app.quit();
    assert_eq!(lost(&scratch.report()), [5, 5]);
}

#[test]
fn an_attached_process_is_scanned_on_request() {
    let scratch = server();
    let mut app = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
    app.send("ke");
    let attach = scratch.tracker(&["attach", &app.pid]).start();
    tracker_tests::wait_until("the attach", || ctl_scan(&scratch, &app, &["early"]).status.success().then_some(()));
    app.send("kl");
    ctl_scan(&scratch, &app, &["late"]).succeeded();
    app.quit();
    attach.finish().succeeded();
    let report = at_mark(&scratch, "late");
    assert_eq!(report.figure("site_kept", "reachable_allocations"), 10);
    let [found, total] = lost(&report);
    assert!(found > 0 && found == total, "{found} and {total}");
}
