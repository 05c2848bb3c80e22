//! Bad usage and bad input.

use crate::fixture::{Folder, Recording, column, gzip};
use serde_json::json;
use track_format::note::Note;

fn three_members() -> Recording {
    let mut app = Recording::first();
    app.alloc(16, 10, "main").note(Note::Mark { label: b"warm", time_us: 0 }).end_member();
    app.tick(10).alloc(32, 20, "main").end_member().alloc(48, 30, "main").exit();
    app
}

#[test]
fn a_file_that_is_no_trace_is_named_for_what_it_is() {
    for (bytes, cause) in [
        (&b""[..], "trace.gz is empty"),
        (b"hello", "trace.gz is not a trace"),
        (b"\x7fELF\x02", "is a program"),
        (&gzip(b"v 10400 3\nX ./app\n", 1), "is a heaptrack trace"),
        (&three_members().bytes()[..50], "damaged before its first process"),
    ] {
        let message = Folder::with_bytes(bytes).refusal("");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn bad_usage_names_its_cause() {
    let folder = Folder::with(&[&three_members()]);
    for (arguments, cause) in [
        ("missing.gz", "cannot open missing.gz"),
        (".", "is a directory"),
        ("trace.gz ./trace.gz", "is given twice"),
        ("--heap arena", "no heap `arena`; there are: malloc"),
        ("--process 7", "there are: app (100)"),
        ("--at mark:cold", "no mark `cold`; there are: warm"),
        ("--at 12", "a time with its unit"),
        ("--since peak --at mark:warm", "--since peak is later than --at mark:warm"),
        ("--since 9s --at 8s", "is later than"),
        ("--sort peak", "peak_bytes"),
        ("--filter (", "unclosed group"),
        ("--debug-dir nowhere", "nowhere is not a folder"),
        ("-o ./trace.gz", "would overwrite the input"),
        ("-o nowhere/report.txt", "cannot write to nowhere/report.txt"),
    ] {
        let message = folder.refusal(arguments);
        assert!(message.contains(cause), "{arguments}: {message}");
    }
}

#[test]
fn a_missing_member_leaves_what_came_before_it() {
    let mut app = three_members();
    app.members.remove(2);
    let report = Folder::with(&[&app]).json("");
    assert_eq!((&report["complete"], &report["totals"]["allocations"]), (&json!(false), &json!(1)));
    assert_eq!(column(&report["warnings"], "code"), json!(["incomplete"]));
}
