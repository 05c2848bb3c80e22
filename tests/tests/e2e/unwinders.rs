//! The cached unwinder gives the stacks that the `backtrace` crate gives.

use tracker_tests::{Case, Run, Scratch, case_names, programs, workloads};

#[track_caller]
fn assert_agreed(message: &str, at_least: i64) {
    let counts = message.trim_start_matches("libtrack: ").strip_suffix(" differ");
    let (compared, differ) = counts.and_then(|rest| rest.split_once(" stacks compared, ")).expect(message);
    assert_eq!(differ, "0", "{message}");
    assert!(compared.parse::<i64>().unwrap() >= at_least.max(1), "{message}, of {at_least} allocations");
}

fn compare(scratch: &Scratch, words: &[&str], allocations: i64) {
    let untraced = scratch.untraced(words).succeed();
    let traced = scratch.traced(words).env("TRACK_UNWINDER", "compare").env("PYTHONMALLOC", "malloc").succeed();
    assert_eq!(traced.stdout, untraced.stdout);
    assert_agreed(traced.only_message(), allocations);
}

#[test]
fn they_agree_on_every_core_case() {
    for name in case_names("core") {
        println!("{name}");
        let case = Case::named(&format!("core/{name}")).and("env", "TRACK_UNWINDER=compare");
        let (scratch, messages) = case.check_allowing_messages();
        let [message] = &messages[..] else { panic!("{name}: {messages:?}") };
        // The line is printed at exit, and a few allocations may follow it.
        assert_agreed(message, scratch.report().total("allocations") - 2);
    }
}

#[test]
fn they_agree_on_churn() {
    let scratch = Scratch::empty();
    scratch.compile(&workloads().join("churn.c"), "churn", &[]);
    compare(&scratch, &["./churn", "2", "5000", "20"], 10_000);
}

#[test]
fn they_agree_on_cxx_containers() {
    let scratch = Scratch::empty();
    scratch.compile(&workloads().join("index.cpp"), "index", &[]);
    compare(&scratch, &["./index", "100"], 10_000);
}

#[test]
fn they_agree_on_python() {
    let script = workloads().join("parse.py");
    compare(&Scratch::empty(), &["/usr/bin/python3", script.to_str().unwrap(), "1", "colorsys"], 50_000);
}

#[test]
fn they_agree_on_sqlite() {
    compare(&Scratch::empty(), &["sqlite3", ":memory:", &crate::valgrind::small_orders()], 10_000);
}

#[test]
fn they_agree_on_a_compiler() {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("core/cxx_new_delete.cpp"), "source.ii", &["-E"]);
    let compiler = scratch.untraced(&["g++", "-print-prog-name=cc1plus"]).succeed().stdout;
    compare(&scratch, &[compiler.trim(), "-quiet", "-fpreprocessed", "-O0", "source.ii", "-o", "-"], 10_000);
}

#[test]
fn backtrace_alone_gives_the_right_answers() {
    for name in ["core/dynamic_frames", "core/cxx_bad_alloc", "core/signal_handler", "hostile/registered_frames"] {
        Case::named(name).and("env", "TRACK_UNWINDER=backtrace").check();
    }
}
