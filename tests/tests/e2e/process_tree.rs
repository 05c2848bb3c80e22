//! One run is one file, however many processes it starts.

use serde_json::Value;
use std::fs;
use tracker_tests::{Report, Run, Scratch, programs, wait_until};

fn running<'a>(report: &'a Report, program: &str) -> Vec<&'a Value> {
    let runs_it = |process: &&Value| process["arguments"][0].as_str().unwrap().rsplit('/').next() == Some(program);
    report.processes().iter().filter(runs_it).collect()
}

#[test]
fn the_compiler_behind_the_gxx_driver_has_the_peak() {
    let scratch = Scratch::empty();
    scratch.write("unit.cpp", "#include <vector>\nstd::vector<int> numbers(3);\n");
    scratch.untraced(&["g++", "-c", "unit.cpp", "-o", "untraced.o"]).succeed();
    scratch.tracker(&["run", "--", "g++", "-c", "unit.cpp", "-o", "traced.o"]).succeed();
    assert!(fs::read(scratch.join("traced.o")).unwrap() == fs::read(scratch.join("untraced.o")).unwrap());
    assert_eq!(scratch.files("trace."), ["trace.gz"]);

    let report = scratch.report();
    let ([driver], [compiler], [_]) =
        (&running(&report, "g++")[..], &running(&report, "cc1plus")[..], &running(&report, "as")[..])
    else {
        panic!("{:#?}", report.processes())
    };
    assert_eq!(compiler["parent"], driver["pid"]);
    assert_eq!(compiler["peak_bytes"], report.total("peak_bytes"));
    assert!(report.total("peak_bytes") > 4 * driver["peak_bytes"].as_i64().unwrap());
}

#[test]
fn the_jobs_of_a_parallel_make_all_join() {
    let scratch = Scratch::with("core/same_depth");
    scratch.write("Makefile", "all: 1 2 3 4 5 6 7 8\n1 2 3 4:\n\t@./app\n5 6 7 8:\n\t@cd / && $(CURDIR)/app | cat\n");
    let outcome = scratch.traced(&["make", "-s", "-j4"]).env_remove("MAKEFLAGS").succeed();
    assert_eq!((outcome.stdout, outcome.stderr), ("four paths taken\n".repeat(8), String::new()));
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
    let report = scratch.report();
    assert_eq!(running(&report, "app").len(), 8);
    assert_eq!(report.figure("site_south", "allocations"), 8000);
    assert!(report.endings().iter().all(|ending| ["exit", "exec"].contains(ending)), "{:?}", report.endings());
}

const WRAPPER: &str = "here=$(dirname \"$0\")\n\"$here/app\" | cat\nexec \"$here/app\"\n";

#[test]
fn a_shell_wrapper_shows_the_program_and_process_picks_it() {
    for shell in ["sh", "bash"] {
        let scratch = Scratch::with("core/api_basic");
        scratch.write("wrapper", WRAPPER);
        assert_eq!(scratch.tracker(&["run", "--", shell, "./wrapper"]).succeed().stdout, "three\nthree\n");
        let report = scratch.report();
        assert_eq!(report.figure("site_malloc", "allocations"), 206);
        let first = &report.processes()[0];
        assert_eq!(first["ended"], "exec");

        let child = running(&report, "app").into_iter().find(|app| app["pid"] != first["pid"]).unwrap();
        let picked = scratch.report_with(&["trace.gz", "--process", &child["pid"].to_string()]);
        assert_eq!(picked.figure("site_malloc", "allocations"), 103);
    }
}

#[test]
fn without_children_only_the_first_process_is_recorded_through_its_execs() {
    let scratch = Scratch::with("hostile/spawn_exec");
    let (mut by_variable, by_flag) =
        (scratch.traced(&["./app"]), scratch.tracker(&["run", "--no-children", "--", "./app"]));
    by_variable.env("TRACK_CHILDREN", "0");
    for mut command in [by_variable, by_flag] {
        assert_eq!(command.succeed().stdout, "new image ran\n".repeat(5));
        let report = scratch.report();
        assert_eq!(report.endings(), ["exec", "exit"]);
        let allocations =
            ["site_parent", "site_before_exec", "site_new_image"].map(|site| report.figure(site, "allocations"));
        assert_eq!(allocations, [6, 0, 11]);
        fs::remove_file(scratch.join("trace.gz")).unwrap();
        assert_eq!(scratch.files("trace"), [""; 0]);
    }
}

#[test]
fn a_failed_exec_is_no_ending() {
    let scratch = Scratch::with("hostile/exec_failed");
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.report().endings(), ["exit"]);
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
}

#[test]
fn each_form_of_exec_ends_its_image_and_leaves_no_journal() {
    let scratch = Scratch::with("hostile/exec_forms");
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.report().endings(), [vec!["exec"; 10], vec!["exit"]].concat());
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
}

#[test]
fn a_program_that_could_not_join_makes_the_trace_incomplete() {
    let scratch = Scratch::with("core/api_basic");
    scratch.compile(&programs().join("core/api_basic.c"), "static", &["-static"]);
    for script in ["./static; true", "exec ./static", "env -i ./app; true"] {
        assert_eq!(scratch.traced(&["sh", "-c", script]).succeed().stdout, "three\n");
        let report = scratch.report_with(&["trace.gz"]);
        assert!(!report.is_complete() && report.warns("incomplete"), "{script}");
    }
}

#[test]
fn a_child_that_keeps_only_the_preload_never_displaces_the_trace() {
    let scratch = Scratch::with("core/api_basic");
    scratch.traced(&["sh", "-c", "env -u TRACK_RUN ./app; ./app"]).succeed();
    assert!(scratch.report_with(&["trace.gz"]).figure("site_malloc", "allocations") >= 103);
    assert!(!scratch.join("trace.gz.old").exists());
}

#[test]
fn a_daemon_goes_on_recording_after_tracker_run_has_ended() {
    let scratch = Scratch::with("driven/two_halves");
    let run = scratch.tracker(&["run", "--", "./app", "daemon"]).start();
    run.wait_for_output("waiting");
    run.finish().succeeded();
    assert_eq!(scratch.report_with(&["trace.gz"]).endings(), ["exit", "running"]);

    // Names are stored while the daemon appends.
    scratch.write("go", "");
    scratch.tracker(&["symbolize", "trace.gz"]).succeed();
    wait_until("the daemon's end", || (scratch.report_with(&["trace.gz"]).endings() == ["exit", "exit"]).then_some(()));
    let report = scratch.report();
    assert_eq!([report.figure("site_first", "allocations"), report.figure("site_second", "allocations")], [200_001; 2]);
    wait_until("the journal to go", || (scratch.files("trace") == ["trace.gz"]).then_some(()));
}

#[test]
fn python_starts_children_in_each_of_its_ways() {
    let script = "import multiprocessing, os, subprocess\n\
                  subprocess.run('./app', check=True)\n\
                  os.system('./app')\n\
                  os.waitpid(os.posix_spawn('./app', ['./app'], os.environ), 0)\n\
                  child = multiprocessing.get_context('fork').Process(target=os.execv, args=('./app', ['./app']))\n\
                  child.start()\n\
                  child.join()";
    let scratch = Scratch::with("core/api_basic");
    let outcome = scratch.traced(&["/usr/bin/python3", "-c", script]).succeed();
    assert_eq!((outcome.stdout, outcome.stderr), ("three\n".repeat(4), String::new()));
    assert_eq!(scratch.report().figure("site_malloc", "allocations"), 4 * 103);
}
