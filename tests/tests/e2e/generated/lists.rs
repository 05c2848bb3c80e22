//! Names from perf maps and jitdumps, with a JIT of the tests' own.

use tracker_tests::{Outcome, Report, Run, Scratch, is_root, not_tested};

/// The functions of the blocks of 1, 2, 4, 8 and 16 bytes. The report is made without the list, which must be there.
fn names_after(scratch: &Scratch, run: &Outcome) -> [Option<String>; 5] {
    std::fs::remove_file(scratch.join(run.stdout.trim())).expect("the program's own list is left alone");
    let report: Report = scratch.report();
    let is_generated = |module: &serde_json::Value| module.is_null() || module == "[generated]";
    let sites: Vec<_> = report.sites().iter().filter(|site| is_generated(&site["module"])).collect();
    [1, 2, 4, 8, 16].map(|size| {
        // The sizes are bits, so a site's sum tells which it has.
        let site = sites.iter().find(|site| (site["leaked_bytes"].as_i64().unwrap() / 1000) & size != 0);
        site.expect("every block has a site")["function"].as_str().map(str::to_owned)
    })
}

#[track_caller]
fn check(script: &str, expected: [Option<&str>; 5]) {
    let scratch = Scratch::with("driven/own_jit");
    let run = scratch.tracker(&["run", "--jit", "--", "sh", "-c", script]).succeed();
    assert_eq!(names_after(&scratch, &run), expected.map(|name| name.map(str::to_owned)));
}

const IN_TIME: [Option<&str>; 5] = [Some("lasting"), Some("replaced"), Some("replacing"), None, Some("latecomer")];

#[test]
fn a_frame_has_the_name_that_the_map_gave_its_address_at_the_time() {
    check("exec ./app map", IN_TIME);
}

#[test]
fn a_jitdump_does_as_well() {
    check("exec ./app dump", IN_TIME);
}

#[test]
fn a_map_that_comes_late_names_only_addresses_that_were_not_reused() {
    check("exec ./app late", [Some("lasting"), None, None, None, None]);
}

#[test]
fn what_an_earlier_process_left_in_the_map_is_ignored() {
    let stale = "echo '10000000 9 stale' > /tmp/perf-$$.map; exec ./app";
    check(&format!("{stale} append"), [None, IN_TIME[1], IN_TIME[2], None, IN_TIME[4]]);
    check(&format!("{stale} map"), IN_TIME);
}

#[test]
fn the_map_of_another_user_is_ignored() {
    if !is_root() {
        return not_tested("only root can give a file to another user");
    }
    check("exec ./app foreign", [None; 5]);
}

#[test]
fn the_variable_does_what_the_flag_does_and_nothing_is_read_without_it() {
    let scratch = Scratch::with("driven/own_jit");
    for (value, name) in [("1", Some("lasting")), ("0", None)] {
        let run = scratch.traced(&["./app", "map"]).env("TRACK_JIT", value).succeed();
        assert_eq!(names_after(&scratch, &run)[0].as_deref(), name);
    }
}
