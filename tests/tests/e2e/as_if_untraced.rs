//! A program inherits the same descriptors, signals, limits and variables, but for `TRACK_RUN`.

use std::collections::BTreeSet;
use tracker_tests::{Run, Scratch, library, tracker};

/// The lines of state that differ when the program is started through `wrapper`, by a shell that first ran `setup`.
fn differences(setup: &str, wrapper: &str) -> BTreeSet<String> {
    let scratch = Scratch::with("driven/process_state");
    let [untraced, traced] = ["", wrapper].map(|wrapper| {
        let script = format!("{setup}\nexec {wrapper} ./app");
        scratch.untraced(&["sh", "-c", &script]).env("LIBRARY", library()).env("TRACKER", tracker()).succeed();
        let state = std::fs::read_to_string(scratch.join("state")).unwrap();
        state.lines().map(str::to_owned).collect::<BTreeSet<_>>()
    });
    assert_eq!(scratch.report().figure("site_work", "allocations"), 200_000);
    let name = |line: &String| line.split('=').next().unwrap().to_owned();
    untraced.symmetric_difference(&traced).map(name).collect()
}

const SETUPS: [&str; 3] = ["", "trap '' INT PIPE USR1; umask 027; exec 7</dev/null", "exec <&- >&- 2>&-"];

#[track_caller]
fn assert_only_variables_differ(wrapper: &str, names: &[&str]) {
    for setup in SETUPS {
        let differences = Vec::from_iter(differences(setup, wrapper));
        assert_eq!(differences, Vec::from_iter(names.iter().map(|name| format!("variable {name}"))), "after {setup:?}");
    }
}

#[test]
fn under_the_library() {
    assert_only_variables_differ("env LD_PRELOAD=\"$LIBRARY\"", &["LD_PRELOAD", "TRACK_RUN"]);
}

#[test]
fn under_tracker_run() {
    // The command passes its settings on as a user would.
    let mut names = vec!["LD_PRELOAD", "TRACK_OUTPUT", "TRACK_RUN", "TRACK_SCAN"];
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("Seccomp:\t2") {
        names.push("TRACK_SCAN_FILTERS");
    }
    assert_only_variables_differ("\"$TRACKER\" run --", &names);
}

#[test]
fn under_a_limit_on_address_space() {
    let scratch = Scratch::with("core/peak_handoff");
    scratch.traced(&["sh", "-c", "ulimit -s 1024; ulimit -v 100000; exec ./app"]).succeed();
    assert_eq!(scratch.report().figure("site_second", "allocations"), 200);
}

#[test]
fn tracker_run_keeps_another_preloaded_library() {
    let scratch = Scratch::with("hostile/wrapper_library");
    let outcome = scratch.tracker(&["run", "--", "./app"]).env("LD_PRELOAD", "./libwrapper_library.lib.so").succeed();
    assert!(outcome.stdout.contains("the wrapper saw 1002 calls"), "{outcome:?}");
    assert_eq!(scratch.report().figure("site_wrapped", "allocations"), 1002);
}
