//! `tracker run` stands in for the program.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use tracker_tests::{Run, Scratch};

#[test]
fn it_records_and_sums_up_on_standard_error() {
    let scratch = Scratch::with("core/api_basic");
    let outcome = scratch.tracker(&["run", "-o", "other.gz", "--", "./app"]).succeed();
    assert_eq!(outcome.stdout, "three\n");
    assert!(outcome.stderr.contains("other.gz"), "{}", outcome.stderr);
    assert_eq!(scratch.files(""), ["app", "other.gz"]);
    assert_eq!(scratch.report_with(&["other.gz"]).complete().figure("site_malloc", "allocations"), 103);
}

#[test]
fn it_ends_with_the_programs_status() {
    assert_eq!(Scratch::empty().tracker(&["run", "--", "sh", "-c", "exit 37"]).run().status.code(), Some(37));
}

#[test]
fn it_ends_by_the_programs_signal() {
    for signal in [libc::SIGTERM, libc::SIGSEGV, libc::SIGKILL, libc::SIGPIPE] {
        let script = format!("kill -{signal} $$");
        let outcome = Scratch::empty().tracker(&["run", "--", "sh", "-c", &script]).run();
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome:?}");
    }
}

#[test]
fn it_leaves_standard_input_and_arguments_alone() {
    let scratch = Scratch::empty();
    scratch.write("input", "from a file\n");
    let mut command = scratch.tracker(&["run", "--", "sh", "-c", "cat; printf '[%s]' \"$@\"", "sh", "-o", "", "a b"]);
    assert_eq!(command.stdin(File::open(scratch.join("input")).unwrap()).succeed().stdout, "from a file\n[-o][][a b]");
}

#[test]
fn it_names_a_program_that_is_missing() {
    let outcome = Scratch::empty().tracker(&["run", "--", "./no-such-program"]).run();
    assert!(outcome.status.code().is_some_and(|code| code != 0), "{outcome:?}");
    assert!(outcome.stderr.contains("no-such-program"), "{outcome:?}");
}

#[test]
fn a_diverted_run_is_summed_up_and_given_its_names() {
    let scratch = Scratch::with("driven/two_halves");
    let first = scratch.traced(&["./app"]).env("TRACK_OUTPUT", "app-7.gz").start();
    first.wait_for_output("waiting");
    scratch.compile(&tracker_tests::programs().join("core/api_basic.c"), "basic", &[]);
    let outcome = scratch.tracker(&["run", "-o", "app-%q{RANK}.gz", "--", "./basic"]).env("RANK", "7").succeed();
    scratch.write("go", "");
    first.finish().succeeded();
    let [diverted, _] = &scratch.files("app-")[..] else { panic!("{:?}", scratch.files("")) };
    assert!(outcome.stderr.contains(&format!("tracker report {diverted}")), "{}", outcome.stderr);
    std::fs::remove_file(scratch.join("basic")).unwrap();
    assert_eq!(scratch.report_with(&[diverted]).complete().figure("site_malloc", "allocations"), 103);
}

#[test]
fn names_are_stored_while_a_daemon_appends() {
    let scratch = Scratch::with("driven/two_halves");
    let outcome = scratch.tracker(&["run", "--", "./app", "daemon"]).succeed();
    scratch.write("go", "");
    let report = || {
        scratch.tracker(&["symbolize"]).succeed();
        let report = scratch.report_with(&["trace.gz"]);
        (report.endings() == ["exit", "exit"]).then_some(())
    };
    tracker_tests::wait_until("the daemon to end", report);
    scratch.tracker(&["symbolize"]).succeed();
    std::fs::remove_file(scratch.join("app")).unwrap();
    assert_eq!(scratch.report().figure("site_second", "allocations"), 200_001, "{outcome:?}");
    scratch.untraced(&["gzip", "-t", "trace.gz"]).succeed();
}

#[test]
fn the_child_of_a_static_launcher_is_summed_up() {
    let scratch = Scratch::with("core/api_basic");
    scratch.write("launcher.c", "#include <stdlib.h>\nint main(void) { return system(\"exec ./app\"); }");
    scratch.compile(&scratch.join("launcher.c"), "launcher", &["-static"]);
    let stderr = scratch.tracker(&["run", "--", "./launcher"]).succeed().stderr;
    assert!(stderr.contains("is statically linked") && stderr.contains("tracker report trace.gz"), "{stderr}");
}
