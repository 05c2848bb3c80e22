//! `track.h`, the Rust crate, the log and the examples. Their figures are tested by the cases in `heaps`.

use tracker_tests::{Case, Run, Scratch, programs, project};

fn rust_program(flags: &[&str]) -> Scratch {
    let scratch = Scratch::empty();
    let library = project().join("preload/api/src/lib.rs");
    scratch.compile(&library, "libtrack_api.rlib", &["--crate-type=rlib", "--crate-name=track_api"]);
    let flags = [&["--extern=track_api=libtrack_api.rlib"], flags].concat();
    scratch.compile(&programs().join("driven/rust_api").with_extension("rs"), "app", &flags);
    scratch
}

const MIMALLOC: [&str; 2] = ["--cfg=mimalloc", "-Clink-arg=-l:libmimalloc.so.2"];

fn assert_counted_once(scratch: &Scratch) {
    scratch.tracker(&["run", "--lookup", "./app"]).succeed();
    let report = scratch.report();
    let figures = ["allocations", "allocated_bytes", "leaked_bytes"].map(|key| report.figure("site_vector", key));
    assert_eq!(figures, [3, 1130, 1000]);
    assert!(!report.warns("unmatched_frees"));
    let scanned = scratch.report_with(&["trace.gz", "--at", "mark:measured"]);
    assert_eq!(
        ["lost_bytes", "reachable_bytes"].map(|key| scanned.figure("site_vector", key)).iter().sum::<i64>(),
        1000
    );
    assert!(report.stacks_of("site_vector").iter().all(|stack| stack.site["function"] == "site_vector"));
    let nodes = scratch.report_with(&["trace.gz", "--heap", "nodes"]);
    assert_eq!((nodes.total("peak_bytes"), &nodes.sites()[0]["function"]), (64, &"site_arena".into()));
}

fn assert_cannot_measure(mut command: std::process::Command, reason: &str) {
    let outcome = command.run();
    assert!(!outcome.status.success() && outcome.stderr.contains(reason), "{outcome:?}");
}

#[test]
fn the_system_allocator_is_not_counted_twice_and_measuring_needs_an_exact_recording() {
    let scratch = rust_program(&[]);
    assert_counted_once(&scratch);
    assert_cannot_measure(scratch.untraced(&["./app"]), "libtrack.so is not recording");
    assert_cannot_measure(scratch.tracker(&["run", "--paused", "./app"]), "sampled or stopped");
    assert_cannot_measure(scratch.tracker(&["run", "--sample", "4KiB", "./app"]), "sampled or stopped");
}

#[test]
fn a_built_in_allocator_is_profiled_whole() {
    let scratch = rust_program(&MIMALLOC);
    assert_counted_once(&scratch);
    assert_eq!(scratch.report_with(&["trace.gz", "--heap", "spans"]).figure("site_vector", "allocated_bytes"), 4096);
}

#[test]
fn a_built_in_allocator_that_is_not_wrapped_is_measured_but_never_as_zero() {
    let scratch = rust_program(&[MIMALLOC[0], MIMALLOC[1], "--cfg=bare"]);
    assert_counted_once(&scratch);
    assert_cannot_measure(scratch.tracker(&["run", "--no-built-in", "./app"]), "wrap it in track_api::Tracked");
}

#[test]
fn the_header_is_clean_in_every_dialect_and_links_twice_and_statically() {
    let scratch = Scratch::empty();
    scratch.write("one.c", "#include <track.h>\nint other(void) { return track_is_active(); }\n");
    scratch.write(
        "two.c",
        "#include <track.h>\nint other(void);\nint main(void) { return other() + track_is_active(); }\n",
    );
    let include = format!("-I{}", project().join("preload/include").display());
    let strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", &include, "one.c", "two.c"];
    for (dialect, traced_status) in [
        (&["cc", "-std=c89"][..], 2),
        (&["cc", "-std=c2x", "-O2", "-flto", "-no-pie"], 2),
        (&["cc", "-static"], 0),
        (&["c++", "-std=c++98", "-Wold-style-cast"], 2),
        (&["c++", "-std=c++20", "-Wzero-as-null-pointer-constant", "-fvisibility=hidden"], 2),
    ] {
        scratch.untraced(&[dialect, &strict].concat()).succeed();
        scratch.untraced(&["./a.out"]).succeed();
        assert_eq!(scratch.traced(&["./a.out"]).run().status.code(), Some(traced_status), "{dialect:?}");
    }
}

#[test]
fn the_headers_frames_are_left_out_of_stacks() {
    let scratch = Scratch::with("heaps/pages");
    scratch.traced(&["./app"]).succeed();
    let report = scratch.report_with(&["trace.gz", "--heap", "pages", "--no-skip"]);
    assert_eq!(report.stacks_of("site_first")[0].functions()[..2], ["site_first", "main"]);
}

#[test]
fn the_log_has_a_line_for_each_event_and_at_level_2_their_stacks() {
    let (_, lines) = Case::named("heaps/named_lookup").and("env", "TRACK_LOG=1").check_allowing_messages();
    let expected = [
        "create heap=device",
        "alloc heap=device 0x7000000 size=1000",
        "name heap=device 0x7000000 name=pressure",
        "alloc heap=device 0x7001000 size=2000",
        "name heap=device 0x7001000 name=density",
        "free heap=device 0x7000000",
    ];
    assert_eq!(lines, expected.map(|line| format!("libtrack: {line}")));

    let log = Scratch::with("heaps/named_lookup").tracker(&["run", "--lookup", "--log", "2", "./app"]).succeed().stderr;
    let mut after = log.lines().skip_while(|line| !line.ends_with("size=1000")).skip(1);
    for function in ["site_field", "main"] {
        assert!(after.next().unwrap().starts_with(&format!("    at {function} (./app+0x")), "{log}");
    }
}

#[test]
fn the_examples_give_the_figures_that_they_print() {
    for (example, heap) in [("arena", "request"), ("collector", "objects")] {
        let scratch = Scratch::empty();
        scratch.compile(&project().join(format!("examples/{example}.c")), "app", &["-Wall", "-Werror"]);
        let printed = scratch.traced(&["./app"]).succeed().stdout;
        let report = scratch.report_with(&["trace.gz", "--heap", heap]).complete();
        assert_eq!(
            printed,
            format!("{} blocks, at most {} bytes\n", report.total("allocations"), report.total("peak_bytes"))
        );
        assert!(!report.warns("heap_misuse") && !report.warns("unmatched_frees"));
    }
}
