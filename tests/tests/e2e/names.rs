//! Frames have the names that the source gives them, and the user is told when they have none.

use tracker_tests::{Report, Run, Scratch, programs};

fn record(program: &str, extension: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join(program).with_extension(extension), "app", flags);
    scratch.tracker(&["run", "--", "./app"]).succeed();
    scratch
}

/// The leaked bytes of each site that has some, the fewest first.
fn leaks(report: &Report) -> Vec<(i64, &str)> {
    let sites = report.sites().iter().filter(|site| site["leaked_bytes"] != 0);
    let mut leaks: Vec<_> =
        sites.map(|site| (site["leaked_bytes"].as_i64().unwrap(), site["function"].as_str().unwrap_or("?"))).collect();
    leaks.sort_unstable();
    leaks
}

#[test]
fn folded_functions_are_told_apart_by_their_callers() {
    for linker in ["-fuse-ld=lld", "-fuse-ld=gold"] {
        let scratch = record("driven/folded", "c", &["-ffunction-sections", linker, "-Wl,--icf=all"]);
        // The trace has stored all that tells them apart.
        std::fs::remove_file(scratch.join("app")).unwrap();
        let report = scratch.report();
        assert_eq!(leaks(&report), [(7, "site_keep or site_scratch"), (20_000, "site_keep")], "{linker}");
        assert_eq!(report.figure("site_scratch", "allocations"), 50, "{linker}");
    }
}

#[test]
fn folded_functions_have_both_names_without_debug_information() {
    let scratch = record("driven/folded", "c", &["-g0", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"]);
    let report = scratch.report();
    let [(20_007, names)] = leaks(&report)[..] else { panic!("{:?}", leaks(&report)) };
    assert!(names.ends_with("site_keep or site_scratch"), "{names}");
}

#[test]
fn functions_that_rustc_merged_have_both_names() {
    let scratch = record("driven/merged", "rs", &["-Clink-arg=-rdynamic"]);
    assert_eq!(leaks(&scratch.report()), [(1000, "keep or scratch")]);
}

#[test]
fn an_alias_is_not_a_folded_function() {
    assert_eq!(leaks(&record("driven/folded", "c", &[]).report()), [(20_007, "site_keep")]);
}

#[test]
fn the_body_of_a_coroutine_has_its_name() {
    for debug_information in ["-g", "-g0"] {
        let scratch = record("driven/coroutine", "cpp", &["-std=c++20", debug_information]);
        assert_eq!(leaks(&scratch.report()), [(101, "app::fill(int)")], "{debug_information}");
    }
}

#[test]
fn a_stripped_cpp_runtime_is_not_worth_a_warning() {
    let report = record("driven/coroutine", "cpp", &["-std=c++20"]).report();
    assert!(report.sites().iter().any(|site| site["module"].to_string().contains("libstdc++")));
    assert!(!report.warns("missing_symbols"), "{}", report.json["warnings"]);
}

#[test]
fn a_stripped_library_is_named_only_beside_its_rows() {
    let scratch = Scratch::with("driven/stripped_library");
    scratch.untraced(&["strip", "libstripped_library.lib.so"]).succeed();
    scratch.traced(&["./app"]).succeed();
    for format in ["text", "markdown", "json"] {
        let report = |top| scratch.tracker(&["report", "--format", format, "--top", top]).succeed().stdout;
        let whole = report("2");
        assert!(whole.contains("-dbgsym") && whole.contains("DEBUGINFOD"), "{whole}");
        assert!(!report("1").contains("-dbgsym"), "{format}");
    }
}
