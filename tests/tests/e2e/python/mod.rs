//! Python programs. `scripts/check-python` runs these tests on other interpreters, which it names in `TEST_PYTHON`.

mod objects;
mod safety;
mod stacks;

use serde_json::Value;
use std::process::Command;
use tracker_tests::{Report, Run, Scratch, project};

fn python() -> String {
    std::env::var("TEST_PYTHON").unwrap_or_else(|_| "/usr/bin/python3".to_owned())
}

fn source(name: &str) -> String {
    project().join("tests/python").join(name).display().to_string()
}

/// Python with the library preloaded. `-B` keeps it from writing beside the sources.
fn traced(scratch: &Scratch, arguments: &[&str]) -> Command {
    scratch.traced(&[&[python().as_str(), "-B"], arguments].concat())
}

fn evaluate(expression: &str) -> String {
    let script = format!("import sys, sysconfig; print({expression})");
    Scratch::empty().untraced(&[&python(), "-c", &script]).succeed().stdout.trim().to_owned()
}

/// A free-threaded build takes no object from `malloc`, however large.
fn is_free_threaded() -> bool {
    evaluate("sysconfig.get_config_var('Py_GIL_DISABLED')") == "1"
}

/// The values of `--python` and `--heap` with which a large object is recorded.
fn for_large_objects() -> (&'static str, &'static str) {
    if is_free_threaded() { ("objects", "python") } else { ("frames", "malloc") }
}

fn with_native_library() -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(source("native.c").as_ref(), "native.so", &["-shared", "-fPIC"]);
    scratch
}

/// A figure, summed over the sites at this line of `job.py`.
fn at_line(report: &Report, line: u32, figure: &str) -> i64 {
    let is_there =
        |site: &&Value| site["line"] == line && site["file"].as_str().is_some_and(|it| it.ends_with("job.py"));
    report.sites().iter().filter(is_there).map(|site| site[figure].as_i64().unwrap()).sum()
}
