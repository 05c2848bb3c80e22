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
