//! Where a trace goes, who may read it, and what becomes of what was there.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use tracker_tests::{Run, Scratch};

#[test]
fn a_rerun_keeps_the_previous_trace() {
    let scratch = Scratch::with("core/api_basic");
    for run in ["first", "second", "third"] {
        assert_eq!(scratch.traced(&["./app", run]).succeed().stderr, "");
    }
    assert_eq!(scratch.files("trace"), ["trace.gz", "trace.gz.old"]);
    for (trace, run) in [("trace.gz", "third"), ("trace.gz.old", "second")] {
        let report = scratch.report_with(&[trace]).complete();
        let [process] = report.processes() else { panic!("{trace} holds several runs") };
        assert!(process["command"].to_string().contains(run), "{process}");
    }
}

#[test]
fn the_previous_trace_of_a_killed_run_is_still_whole() {
    let scratch = Scratch::with("hostile/end_sigkill");
    scratch.traced(&["./app"]).run();
    scratch.traced(&["true"]).succeed();
    assert_eq!(scratch.report().endings(), ["exit"]);
    assert_eq!(scratch.report_with(&["trace.gz.old"]).complete().figure("site_last", "allocations"), 10);
}

#[test]
fn a_second_run_goes_elsewhere_while_the_first_still_writes() {
    let scratch = Scratch::with("driven/two_halves");
    let first = scratch.traced(&["./app"]).start();
    first.wait_for_output("waiting");
    let second = scratch.traced(&["./app"]).start();
    second.wait_for_output("waiting");
    let elsewhere = format!("trace.{}.gz", second.pid());
    scratch.write("go", "");
    assert_eq!(first.finish().succeeded().stderr, "");
    assert!(second.finish().succeeded().only_message().contains(&elsewhere));
    assert_eq!(scratch.files("trace"), [&elsewhere, "trace.gz"]);
    for trace in [&elsewhere, "trace.gz"] {
        let report = scratch.report_with(&[trace]).complete();
        assert_eq!(
            [report.figure("site_first", "allocations"), report.figure("site_second", "allocations")],
            [200_001; 2]
        );
    }
}

#[test]
fn runs_that_start_together_each_get_a_whole_trace() {
    let scratch = Scratch::with("driven/two_halves");
    let runs: Vec<_> = (0..6).map(|_| scratch.traced(&["./app"]).start()).collect();
    runs.iter().for_each(|run| run.wait_for_output("waiting"));
    scratch.write("go", "");
    runs.into_iter().for_each(|run| drop(run.finish().succeeded()));
    let traces = scratch.files("trace");
    assert_eq!(traces.len(), 6, "{traces:?}");
    for trace in traces {
        assert_eq!(scratch.report_with(&[&trace]).complete().figure("site_second", "allocations"), 200_001);
    }
}

#[test]
fn only_the_owner_may_read_a_trace_and_its_journal() {
    let scratch = Scratch::with("hostile/end_sigkill");
    scratch.write("trace.gz", "");
    fs::set_permissions(scratch.join("trace.gz"), fs::Permissions::from_mode(0o666)).unwrap();
    scratch.untraced(&["sh", "-c", "umask 0; LD_PRELOAD=$0 exec ./app", &tracker_tests::library()]).run();
    let files: Vec<_> = scratch.files("trace").into_iter().filter(|name| name != "trace.gz.old").collect();
    assert_eq!(files.len(), 2, "{files:?}");
    for name in files {
        assert_eq!(fs::metadata(scratch.join(&name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}

#[test]
fn a_planted_symbolic_link_is_refused() {
    for target in ["victim", "absent"] {
        let scratch = Scratch::with("core/api_basic");
        scratch.write("victim", "precious");
        symlink(target, scratch.join("trace.gz")).unwrap();
        let outcome = scratch.traced(&["./app"]).succeed();
        assert!(outcome.stdout == "three\n" && outcome.only_message().contains("trace.gz"), "{outcome:?}");
        scratch.tracker(&["run", "--", "./app"]).run();
        assert_eq!(fs::read(scratch.join("victim")).unwrap(), b"precious");
        assert_eq!(scratch.files(""), ["app", "trace.gz", "victim"]);
    }
}

#[test]
fn nothing_is_written_through_a_hard_link_or_a_link_at_the_old_name() {
    for contents in ["", "precious"] {
        let scratch = Scratch::with("core/api_basic");
        scratch.write("victim", contents);
        fs::hard_link(scratch.join("victim"), scratch.join("trace.gz")).unwrap();
        symlink("victim", scratch.join("trace.gz.old")).unwrap();
        scratch.traced(&["./app"]).succeed();
        assert_eq!(fs::read(scratch.join("victim")).unwrap(), contents.as_bytes());
        assert_eq!(scratch.report().figure("site_malloc", "allocations"), 103);
    }
}

#[test]
fn patterns_name_one_file_for_the_whole_run() {
    let pattern = "out-%e-%h-%q{RANK}-%%-%p.gz";
    for through_run in [false, true] {
        let scratch = Scratch::with("hostile/spawn_exec");
        let mut command = if through_run {
            scratch.tracker(&["run", "-o", pattern, "--", "./app"])
        } else {
            scratch.traced(&["./app"])
        };
        command.envs((!through_run).then_some(("TRACK_OUTPUT", pattern))).env("RANK", "7").succeed();
        let [name] = &scratch.files("out")[..] else { panic!("{:?}", scratch.files("")) };
        let report = scratch.report_with(&[name]).complete();
        let host = scratch.untraced(&["uname", "-n"]).succeed().stdout;
        assert_eq!(*name, format!("out-app-{}-7-%-{}.gz", host.trim(), report.processes()[0]["pid"]));
        assert_eq!(report.figure("site_new_image", "allocations"), 55);
    }
}

#[test]
fn the_traces_of_several_ranks_are_reported_together() {
    let scratch = Scratch::with("core/api_basic");
    for rank in ["0", "1"] {
        scratch.traced(&["./app"]).env("TRACK_OUTPUT", "rank%q{RANK}.gz").env("RANK", rank).succeed();
    }
    let (one, both) = (scratch.report_with(&["rank0.gz"]), scratch.report_with(&["rank0.gz", "rank1.gz"]).complete());
    assert_eq!(both.endings(), ["exit", "exit"]);
    assert_eq!(both.figure("site_malloc", "allocations"), 206);
    assert_eq!(both.total("peak_bytes"), one.total("peak_bytes"));
}
