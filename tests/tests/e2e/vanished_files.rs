//! Functions keep their names though their file is deleted or replaced, or never had a path.

use tracker_tests::{Report, Run, Scratch, programs};

/// Runs `driven/fleeting` with two plugins that differ only in their names and sizes.
fn record(how: &str, build_id: &str) -> Report {
    let scratch = Scratch::with("driven/fleeting");
    for (name, bytes) in [("first", 100), ("second", 110)] {
        let (name_flag, bytes_flag) = (format!("-DNAME={name}"), format!("-DBYTES={bytes}"));
        let flags = ["-shared", "-fPIC", &name_flag, &bytes_flag, &format!("-Wl,--build-id={build_id}")];
        scratch.compile(&programs().join("driven/fleeting.lib.cpp"), &format!("{name}.so"), &flags);
    }
    // Long enough for the plugins to count as older than the program.
    std::thread::sleep(std::time::Duration::from_millis(30));
    assert_eq!(scratch.traced(&["./app", how]).run().stdout, "");
    scratch.report()
}

/// The innermost function of the plugins' block of this size.
fn function_of(report: &Report, bytes: i64) -> Option<&str> {
    let mut stacks = report.stacks().filter(|stack| stack.functions().contains(&"enter"));
    let stack = stacks.find(|stack| stack.json["allocated_bytes"] == bytes)?;
    stack.functions().into_iter().find(|name| name.contains("::"))
}

#[test]
fn a_plugin_that_can_still_be_opened_keeps_all_its_names() {
    for (how, build_id) in [("memfd", "sha1"), ("memfd", "none"), ("killed", "sha1"), ("deleted_last", "sha1")] {
        let report = record(how, build_id);
        let names = ["first::exported(int)", "first::local(int)", "second::exported(int)", "second::local(int)"];
        assert_eq!([100, 101, 110, 111].map(|bytes| function_of(&report, bytes)), names.map(Some), "{how}");
    }
}

#[test]
fn a_plugin_that_is_only_mapped_keeps_its_exported_names() {
    for (how, build_id) in [("deleted_first", "sha1"), ("deleted_first", "none"), ("installed", "sha1")] {
        let report = record(how, build_id);
        let names = ["first::exported(int)", "second::exported(int)"];
        assert_eq!([100, 110].map(|bytes| function_of(&report, bytes)), names.map(Some), "{how}");
        // Only a privileged process can open the mapping. The function must not take a neighbour's name.
        assert!(matches!(function_of(&report, 111), None | Some("second::local(int)")), "{how}");
    }
}
