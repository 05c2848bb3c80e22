//! A program that uses musl runs as it does untraced, and the user is told that it is not recorded.

use tracker_tests::{Outcome, Run, Scratch, programs};

/// A folder with `./musl`, and with `./app`, which uses glibc.
fn build() -> Scratch {
    let scratch = Scratch::with("core/api_basic");
    let source = programs().join("driven/with_musl").with_extension("c");
    scratch.untraced(&["musl-gcc", "-o", "musl", "-I"]).arg(programs()).arg(source).succeed();
    scratch
}

#[track_caller]
fn unharmed(outcome: Outcome) -> Outcome {
    assert!(outcome.status.code() == Some(7) && outcome.stdout.ends_with("done\n"), "{outcome:?}");
    outcome
}

#[test]
fn as_the_program() {
    let scratch = build();
    assert!(unharmed(scratch.traced(&["./musl"]).run()).only_message().contains("musl"));
    assert!(unharmed(scratch.tracker(&["run", "--", "./musl"]).run()).stderr.contains("./musl uses musl"));
    assert_eq!(scratch.files("trace"), [""; 0]);
}

#[test]
fn as_a_child() {
    let scratch = build();
    assert_eq!(unharmed(scratch.traced(&["sh", "-c", "./musl; exit $?"]).run()).stderr, "");
    let report = scratch.report_with(&["trace.gz"]);
    assert!(report.warns("incomplete") && report.json["warnings"].to_string().contains("./musl was started"));
}

#[test]
fn as_the_ancestor_of_a_program_with_glibc() {
    let scratch = build();
    assert!(unharmed(scratch.traced(&["./musl", "sh", "-c", "exec ./app"]).run()).only_message().contains("musl"));
    assert_eq!(scratch.report().figure("site_malloc", "allocations"), 103);
}

#[test]
fn a_family_of_them_is_told_of_once() {
    let outcome = build().traced(&["./musl", "./musl", "/missing"]).run();
    assert!(outcome.only_message().contains("musl"));
}
