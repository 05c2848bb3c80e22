//! A program that takes away what the recorder needs is not harmed, and its report is whole or says that it is not.

use tracker_tests::{Run, Scratch, report_refusals};

fn check(way: &str) {
    let scratch = Scratch::with("driven/shut_out");
    let untraced = scratch.untraced(&["./app", way]).succeed().stdout;
    assert_eq!(report_refusals(&untraced), "done\n");
    assert_eq!(scratch.traced(&["./app", way]).succeed().stdout, untraced);
    let report = scratch.report_with(&["trace.gz"]);
    if report.is_complete() {
        assert_eq!(report.figure("site_shut_out", "allocations"), 100_000, "the report claims to be complete");
    } else {
        assert!(report.warns("incomplete"));
    }
}

macro_rules! ways {
    ($($way:ident)*) => {
        $(#[test]
        fn $way() {
            check(stringify!($way));
        })*
    };
}

ways! {
    allow_list exec_after_setuid fork_without_descriptors raw_fork_after_setuid setuid_in_a_pid_namespace
    setuid_without_descriptors setuid_without_threads strict_seccomp system_after_setuid
    system_without_environment
}
