//! The library's variables, right and wrong.

use tracker_tests::{Case, Report, Run, Scratch};

fn report_at_depth(depth: &str) -> Report {
    let scratch = Scratch::with("core/same_depth");
    assert_eq!(scratch.traced(&["./app"]).env("TRACK_DEPTH", depth).succeed().stderr, "");
    scratch.report()
}

#[test]
fn depth_keeps_the_innermost_frames_and_marks_the_cut() {
    let report = report_at_depth("3");
    assert_eq!(report.figure("site_north", "allocations"), 1000);
    let [stack] = report.stacks_of("site_north")[..] else { panic!("site_north has one stack") };
    assert_eq!(stack.functions(), ["site_north", "relay", "relay"]);
    assert_eq!(stack.json["truncated"], "cut");
}

#[test]
fn depth_0_keeps_the_figures_and_no_stacks() {
    let (bare, whole) = (report_at_depth("0"), report_at_depth("256"));
    assert_eq!(bare.total("allocations"), whole.total("allocations"));
    assert_eq!(bare.total("peak_bytes"), whole.total("peak_bytes"));
    assert!(bare.stacks().all(|stack| stack.frames().is_empty()));
}

#[test]
fn the_default_depth_is_256() {
    let scratch = Scratch::with("core/deep_recursion");
    scratch.traced(&["./app"]).succeed();
    let report = scratch.report();
    let frames = report.stacks_of("site_bottom")[0].frames();
    assert_eq!(frames.iter().filter(|frame| frame["inlined"] == false).count(), 256);
}

#[test]
fn a_bad_setting_gives_one_line_and_the_program_runs_on() {
    let scratch = Scratch::with("core/api_basic");
    for (name, value) in [
        ("TRACK_DEPTH", "deep"),
        ("TRACK_DEPTH", "-1"),
        ("TRACK_INTERVAL", "10"),
        ("TRACK_UNWINDER", "guess"),
        ("TRACK_CHILDREN", "some"),
        ("TRACK_OUTPUT", "trace-%z.gz"),
        ("TRACK_OUTPUT", "trace-%q{NO_SUCH_VARIABLE}.gz"),
    ] {
        let outcome = scratch.traced(&["./app"]).env(name, value).succeed();
        assert_eq!(outcome.stdout, "three\n");
        assert!(outcome.only_message().contains(name), "{outcome:?}");
    }
}

#[test]
fn an_output_that_cannot_be_opened_gives_one_line_and_the_program_runs_on() {
    let scratch = Scratch::with("core/api_basic");
    std::fs::create_dir(scratch.join("folder")).unwrap();
    for path in ["missing/trace.gz", "app/trace.gz", "folder"] {
        let outcome = scratch.traced(&["./app"]).env("TRACK_OUTPUT", path).succeed();
        assert_eq!(outcome.stdout, "three\n");
        assert!(outcome.only_message().contains(path), "{outcome:?}");
        assert_eq!(scratch.files(""), ["app", "folder"]);
    }
}

#[test]
fn depth_changes_no_count_when_signal_handlers_interrupt_the_hooks() {
    for program in ["hostile/longjmp_from_hook", "hostile/end_in_handler"] {
        let scratch = Scratch::with(program);
        let [whole, shallow, bare] = ["256", "2", "0"].map(|depth| {
            scratch.traced(&["./app"]).env("TRACK_DEPTH", depth).succeed();
            scratch.report().total("allocations")
        });
        assert_eq!([shallow, bare], [whole; 2], "{program}");
    }
}

#[test]
fn the_order_of_threads_is_as_exact_by_the_clock_as_by_the_counter() {
    for case in ["core/peak_handoff", "core/realloc_race", "core/many_threads", "hostile/signal_storm"] {
        Case::named(case).and("env", "TRACK_ORDER=clock").and("env", "TRACK_INTERVAL=100us").check();
    }
}
