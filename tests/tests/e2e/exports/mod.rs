//! `tracker export`: each format is read by the tool that it is for, which must find the JSON report's figures.

mod browser;
mod tools;

use tools::Export;
use tracker_tests::{Run, Scratch, ScriptedChild, wait_until};

/// Leaks, churn and a peak, before, between and after the marks `[` and `]`.
const ORDERS: &str = "lw[lcswl]wlcw";

fn recorded(orders: &str, settings: &[(&str, &str)]) -> Scratch {
    record(Scratch::with("driven/told"), orders, settings)
}

/// One function has in its name what ends a frame, a line or an element in some format.
fn recorded_with_an_odd_name() -> Scratch {
    let scratch = Scratch::with("driven/told");
    scratch.untraced(&["objcopy", "--strip-debug", "--redefine-sym", "spike=odd<b>;#&]]>\"\n", "app"]).succeed();
    record(scratch, ORDERS, &[])
}

fn record(scratch: Scratch, orders: &str, settings: &[(&str, &str)]) -> Scratch {
    let mut program = ScriptedChild::start(scratch.traced(&["./app"]).envs(settings.iter().copied()));
    program.send(orders);
    program.quit();
    scratch
}

#[test]
fn exports_agree_with_the_report() {
    let scratch = recorded(ORDERS, &[]);
    let export = Export::of(&scratch, &[]);
    export.check_all();
    let folded = export.text("folded", &[]);
    assert!(folded.contains(";main;spike;site_spike 3145728\n"), "{folded}");
    assert!(export.massif().contains("site_spike (told.c:"));
    assert!(export.heaptrack().contains("3.15M peak memory consumed over 1 calls from\nsite_spike\n  at "));

    export.write("pprof", "heap.pb.gz", &[]);
    let top = scratch.untraced(&["go", "tool", "pprof", "-top", "-lines", "heap.pb.gz"]).succeed().stdout;
    let row = |parts: &[&str]| top.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(row(&["File: app"]) && row(&["Type: peak_space"]) && row(&["4096kB", "site_steady", "told.c:"]), "{top}");
    assert!(row(&["leak", "case.h:", "inline)"]), "{top}");
}

#[test]
fn exports_keep_names_whole() {
    let scratch = recorded_with_an_odd_name();
    let export = Export::of(&scratch, &["--skip", "site_spike"]);
    export.events();
    assert!(export.text("folded", &[]).contains(r#";main;odd<b>,#&]]>"\n 3145728"#));
    assert!(export.massif().contains(r#"odd<b>;_&]]>"\n (in "#));
    assert!(export.heaptrack().contains(r#"odd<b>;#&]]>"\n"#));
    assert!(export.pprof().text.contains(r#"odd<b>;#&]]>"\n"#));
}

#[test]
fn exports_keep_to_a_window_and_a_filter() {
    let scratch = recorded(ORDERS, &[]);
    Export::of(&scratch, &["--at", "mark:]"]).check_all();
    let since = Export::of(&scratch, &["--since", "mark:[", "--at", "mark:]", "--filter", "site_leak|site_churn"]);
    assert_eq!(since.report.total("allocations"), 5200);
    since.check_all();
    let skipped = Export::of(&scratch, &["--skip", "^site_"]).text("folded", &[]);
    assert!(skipped.contains(";main;leak ") && !skipped.contains("site_"), "{skipped}");
}

#[test]
fn exports_of_nothing_and_of_blocks_without_whole_stacks_are_valid() {
    let scratch = recorded("ls", &[("TRACK_DEPTH", "0")]);
    Export::of(&scratch, &[]).check_all();
    let scratch = recorded("ls", &[("TRACK_DEPTH", "2")]);
    assert!(Export::of(&scratch, &[]).text("folded", &[]).starts_with("(cut at the depth limit);"));
    Export::of(&scratch, &["--filter", "nowhere"]).check_all();
}

#[test]
fn exports_follow_blocks_that_move_or_are_cut() {
    for program in ["heaps/collector", "heaps/arena"] {
        let scratch = Scratch::with(program);
        scratch.traced(&["./app"]).succeed();
        let heap = scratch.report().json["heaps"].as_array().unwrap().last().unwrap()["name"].clone();
        assert_ne!(heap, "malloc");
        Export::of(&scratch, &["--heap", heap.as_str().unwrap()]).check_all();
    }
}

#[test]
fn exports_of_a_sample_are_scaled_and_marked() {
    let scratch = recorded(ORDERS, &[("TRACK_SAMPLE", "4KiB")]);
    let export = Export::of(&scratch, &[]);
    assert!(export.report.total("allocations") > 1000, "about 80 of 10,400 were sampled");
    export.check_all();
    for format in ["folded", "flamegraph", "speedscope", "heapprofile", "massif", "dhat", "heaptrack"] {
        assert!(export.text(format, &[]).contains("estimated, sampled every 4.0 KiB"), "{format}");
    }
    assert!(export.pprof().text.contains("Period: 4096\n") && !export.pprof().text.contains("temporary"));
    assert!(export.write("events", "blocks.csv", &[]).contains("warning: the figures are estimated"));
}

#[test]
fn exports_take_a_growing_trace_of_several_processes() {
    let scratch = Scratch::with("driven/told");
    let mut program = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    program.send("flc");
    wait_until("the events to be written", || (scratch.report().total("allocations") == 5107).then_some(()));
    let export = Export::of(&scratch, &[]);
    export.pprof();
    export.events();
    let warnings = export.write("massif", "massif.out", &[]);
    assert!(warnings.contains("still running") && warnings.contains("holds one process: app (pid"), "{warnings}");
    for process in export.report.processes() {
        Export::of(&scratch, &["--process", &process["pid"].to_string()]).massif();
    }
}

#[test]
fn exports_refuse_what_they_cannot_write() {
    let scratch = recorded("c", &[]);
    for (flags, complaint) in [
        (&["--to", "folded", "-o", "trace.gz"][..], "would overwrite"),
        (&["--to", "folded", "--figure", "growth_bytes"], "may be negative"),
        (&["--to", "heapprofile", "--figure", "allocations"], "only bytes"),
        (&["--to", "massif", "--figure", "peak_bytes"], "does not apply"),
        (&["--to", "heaptrack", "-o", "heap.zst"], "zstd is not written"),
        (&["--to", "events", "-o", "/dev/full"], "cannot write to /dev/full"),
        (&["--to", "dhat", "-o", "missing/heap.json"], "cannot write to missing/heap.json"),
    ] {
        let outcome = scratch.tracker(&[&["export", "trace.gz"], flags].concat()).run();
        assert!(outcome.status.code() == Some(2) && outcome.stderr.contains(complaint), "{outcome:?}");
    }
}
