//! Several processes, heaps and traces, and how each process ended.

use crate::fixture::{Folder, Recording, column, frame};
use serde_json::json;
use std::io::Write;
use track_format::note::{Ending, HeapKind, Note};
use track_format::process::Origin;
use tracker::replay::{Ended, Replay, ReplayOptions};
use tracker::trace::Trace;

/// A parent that holds 100 bytes throughout, and a child that peaks at 700 and leaks 200.
fn family() -> Folder {
    let mut parent = Recording::first();
    parent.alloc(16, 100, "main cache").tick(50).alloc(32, 30, "main parse").tick(90).exit();
    let mut child = Recording::new(101, "/bin/worker", Origin::Fork(parent.id), 20);
    child.free(16).alloc(48, 200, "main cache").alloc(64, 500, "main parse");
    child.note(Note::Mark { label: b"full", time_us: 5000 }).tick(10).free(64).exit();
    Folder::with(&[&parent, &child])
}

#[test]
fn figures_are_summed_except_the_peak() {
    let report = family().json("");
    assert_eq!((&report["complete"], &report["warnings"]), (&json!(true), &json!([])));
    let totals = ["allocations", "peak_bytes", "leaked_bytes"].map(|figure| &report["totals"][figure]);
    assert_eq!(totals, [4, 700, 330]);
    assert_eq!(column(&report["processes"], "peak_bytes"), json!([130, 700]));
    assert_eq!(column(&report["sites"], "peak_bytes"), json!([500, 200]));
    assert_eq!(report["marks"], json!([{ "label": "full", "time_ms": 25 }]));
    assert_eq!(column(&report["timeline"], "time_ms"), json!([0, 20, 30, 50, 90]));
    assert_eq!(column(&report["timeline"], "live_bytes"), json!([100, 800, 800, 130, 130]));
    assert_eq!(column(&report["timeline"], "survivor_bytes"), json!([100, 200, 0, 30, 0]));
}

#[test]
fn a_moment_of_one_process_is_placed_in_the_others_by_its_time() {
    let folder = family();
    for (moment, live) in [("mark:full", [100, 700]), ("peak", [100, 700]), ("60ms", [130, 0]), ("1h", [130, 200])] {
        assert_eq!(column(&folder.json(&format!("--at {moment}"))["processes"], "live_bytes"), json!(live), "{moment}");
    }
    assert_eq!(column(&folder.json("--since 40ms")["processes"], "growth_bytes"), json!([30, 0]));
}

#[test]
fn processes_are_selected_and_grouped() {
    let folder = family();
    for wanted in ["101", "worker"] {
        assert_eq!(column(&folder.json(&format!("--process {wanted}"))["processes"], "pid"), json!([101]));
    }
    let sites = &folder.json("--group-by process")["sites"];
    assert_eq!(column(sites, "label"), json!(["worker (pid 101)", "app (pid 100)"]));
    assert_eq!(column(sites, "leaked_bytes"), json!([200, 130]));
}

#[test]
fn several_traces_are_shown_together() {
    let folder = family();
    std::fs::copy(folder.trace(), folder.0.path().join("other.gz")).unwrap();
    let report = folder.json("trace.gz other.gz");
    assert_eq!([&report["totals"]["allocations"], &report["totals"]["peak_bytes"]], [8, 700]);
    assert_eq!(column(&report["sites"], "id"), column(&folder.json("")["sites"], "id"));
}

#[test]
fn threads_are_grouped_by_name() {
    let mut app = Recording::first();
    app.note(Note::Thread { id: 2, tid: 102, name: b"pool" }).alloc(16, 10, "main parse").packer.thread(2);
    let sites = &Folder::with(&[app.alloc(32, 20, "main parse").free(16).exit()]).json("--group-by thread")["sites"];
    assert_eq!(column(sites, "label"), json!(["pool (tid 102)", "app (pid 100, thread 1)"]));
    assert_eq!(column(sites, "leaked_bytes"), json!([20, 0]));
}

#[test]
fn heaps_stand_side_by_side() {
    let mut app = Recording::first();
    app.alloc(16, 1000, "main cache");
    for heap in [2, 3] {
        let stack = app
            .note(Note::HeapCreated { heap, kind: HeapKind::Arena, name: b"nodes" })
            .packer
            .stack(&[frame("parse", false)]);
        app.packer.alloc(heap, 16, 40, stack);
    }
    let folder = Folder::with(&[app.note(Note::FreeAll { heap: 2 }).exit()]);
    let heaps = &folder.json("")["heaps"];
    assert_eq!((column(heaps, "kind"), column(heaps, "peak_bytes")), (json!(["malloc", "arena"]), json!([1000, 80])));
    assert_eq!(column(&folder.json("--heap nodes")["sites"], "leaked_bytes"), json!([40]));
}

#[test]
fn a_process_without_an_end_was_killed_and_keeps_the_block_it_was_reallocating() {
    let mut app = Recording::first();
    app.note(Note::End { how: Ending::Exec, time_us: 0, peak_rss_kib: 0 }).note(Note::Resumed);
    app.alloc(16, 10, "main").packer.realloc_begin(16);
    let report = Folder::with(&[app.end_member()]).json("");
    assert_eq!((&report["processes"][0]["ended"], &report["complete"]), (&json!("killed"), &json!(false)));
    assert_eq!(report["totals"]["leaked_bytes"], 10);
}

#[test]
fn a_realloc_that_never_returned_does_not_displace_a_later_block_at_its_address() {
    for (first, second, is_second_cut_short) in [(1, 2, false), (1, 2, true), (2, 1, true)] {
        let mut app = Recording::first();
        for thread in [1, 2, first] {
            app.packer.thread(thread);
            app.alloc(4096, 1, "main").free(4096);
        }
        app.alloc(16, 10, "main").packer.realloc_begin(16);
        app.packer.thread(second);
        app.alloc(16, 7, "cache");
        if is_second_cut_short {
            app.packer.realloc_begin(16);
        }
        let report = Folder::with(&[app.end_member()]).json("");
        assert_eq!(report["totals"]["leaked_bytes"], 7, "threads {first} and {second}");
    }
}

#[test]
fn notes_decide_the_warnings() {
    let end = Note::End { how: Ending::Exit, time_us: 0, peak_rss_kib: 0 };
    for (note, codes) in [
        (Note::Resumed, json!(["unmatched_frees"])),
        (end, json!([])),
        (Note::Recording { on: false, time_us: 0 }, json!([])),
        (Note::Lost { reason: b"the disk is full" }, json!(["incomplete"])),
        (Note::UnwindersCompared { stacks: 9, differences: 1 }, json!(["unmatched_frees", "unwinders_differ"])),
    ] {
        let report = Folder::with(&[Recording::first().note(note).free(16).exit()]).json("");
        assert_eq!(column(&report["warnings"], "code"), codes, "{note:?}");
    }
}

#[test]
fn a_replay_follows_a_growing_trace() {
    let mut app = Recording::first();
    app.alloc(16, 10, "main").end_member().alloc(32, 20, "main").exit();
    let (last, early) = app.members.split_last().unwrap();
    let folder = Folder::with_bytes(&[&early.concat(), &last[..20]].concat());
    let mut held = folder.hold_lock(app.id);

    let state = |replay: &Replay| {
        let snapshot = replay.snapshot();
        let (process, totals) = (&snapshot.processes[0], snapshot.processes[0].heaps[0].totals());
        (process.facts.ended, totals.live_bytes, totals.leaked_bytes, snapshot.damage.len())
    };
    let mut traces = [Trace::open(&folder.trace()).unwrap()];
    let mut replay = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {}).unwrap();
    assert_eq!(state(&replay), (Ended::Running, 10, 0, 0));
    held.0.write_all(&last[20..]).unwrap();
    traces[0].refresh().unwrap();
    replay.advance(&traces, &|_, _| {}).unwrap();
    assert_eq!(state(&replay), (Ended::Exit, 30, 30, 0));
}

#[test]
fn a_long_run_keeps_its_peak_in_a_bounded_timeline() {
    let mut app = Recording::first();
    for time_ms in 0..40_000 {
        app.tick(time_ms).alloc(16, if time_ms == 12_345 { 999 } else { 1 }, "main").free(16);
        if time_ms % 1000 == 0 {
            app.end_member();
        }
    }
    let report = Folder::with(&[app.exit()]).json("");
    let timeline = report["timeline"].as_array().unwrap();
    assert!((1000..=2000).contains(&timeline.len()));
    assert_eq!(timeline.iter().filter(|point| point["live_bytes"] == 999).count(), 1);
    assert_eq!([&report["peak_time_ms"], &report["totals"]["temporary_allocations"]], [12_345, 40_000]);
}

#[test]
fn a_baseline_of_many_heaps_has_for_each_what_one_of_few_has() {
    let baseline = |heaps: u32| {
        let mut all = Vec::from_iter((0..4).map(|at| Recording::new(100 + at, "./app", Origin::Fork(0), at.into())));
        for (process, at) in all.iter_mut().zip(0..) {
            for heap in 2..heaps + 2 {
                process.note(Note::HeapCreated { heap, kind: HeapKind::Arena, name: format!("h{heap:02}").as_bytes() });
                if heap % 4 <= at {
                    process.alloc_in(heap, 16, (heap * 10 + at).into(), ["main parse", "main cache"][at as usize % 2]);
                }
            }
            process.alloc(16, 5, "main").exit();
        }
        let output = Folder::with(&Vec::from_iter(&all)).tracker("baseline").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (few, many) = (baseline(8), baseline(40));
    assert!(few.contains("h09") && many.contains("h41"), "{many}");
    let mut of_many = many.lines();
    for line in few.lines().filter(|line| !line.starts_with("end")) {
        assert!(of_many.any(|other| other == line), "{line} is not in {many}");
    }
}
