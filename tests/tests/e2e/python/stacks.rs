//! Which frames a Python program's stacks have, and where they show.

use super::{at_line, for_large_objects, python, source, traced, with_native_library};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracker_tests::{Run, Scratch};

const JOB: &str = "import threading
def load(count):
    return [bytearray(1_000_000) for _ in range(count)]
def chunks():
    for _ in range(7):
        yield bytes(2_000_000)
def worker(out):
    out.append('x' * 5_000_000)
def main():
    out = []
    thread = threading.Thread(target=worker, args=(out,))
    thread.start()
    thread.join()
    return load(30), list(chunks()), out
kept = main()
";

/// Runs a program that uses `stated.py`, and requires that each stack which it states has exactly its bytes.
pub fn check_stated(program: &str, variables: &[(&str, &str)]) {
    let scratch = Scratch::empty();
    let outcome = traced(&scratch, &[&source(program)]).envs(variables.iter().copied()).succeed();
    let (mut stated, mut found) = (BTreeMap::<_, i64>::new(), BTreeMap::<_, i64>::new());
    for block in outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        *stated.entry(block["stack"].to_string()).or_default() += block["size"].as_i64().unwrap();
    }
    let report = scratch.report_with(&["trace.gz", "--filter", "^grab"]).complete();
    for stack in
        report.stacks().filter(|stack| stack.site["function"].as_str().is_some_and(|it| it.starts_with("grab")))
    {
        let frames = stack.frames().iter().filter(|frame| frame["language"] == "python");
        let frames: Value = frames.map(|frame| json!([frame["function"], frame["file"], frame["line"]])).collect();
        let bytes = stack.json["leaked_bytes"].as_i64().unwrap();
        if bytes >= 100_000 {
            *found.entry(frames.to_string()).or_default() += bytes;
        }
    }
    assert!(stated.len() > 1 && !report.warns("python_frames"), "{outcome:?}");
    let wrong: Vec<_> = stated.iter().filter(|&(stack, bytes)| found.get(stack) != Some(bytes)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}, among {:#?}", found.iter().filter(|it| stated.get(it.0) != Some(it.1)));
    assert_eq!(found.len(), stated.len());
}

#[test]
fn they_are_those_that_the_interpreter_states() {
    check_stated("shapes.py", &[]);
}

#[test]
fn they_are_so_in_a_sample_too() {
    // Each stated block is then taken, and stands for itself alone.
    check_stated("shapes.py", &[("TRACK_SAMPLE", "2KiB")]);
}

#[test]
fn the_site_is_the_line_and_every_view_has_it_without_the_interpreter() {
    let (scratch, (detail, heap)) = (Scratch::empty(), for_large_objects());
    scratch.write("job.py", JOB);
    scratch.tracker(&["run", "--python", detail, "--", &python(), "-S", "job.py"]).succeed();
    let report = scratch.report_with(&["trace.gz", "--heap", heap, "--sysroot", "."]);
    assert_eq!([3, 6, 8].map(|line| at_line(&report, line, "peak_bytes") / 1_000_000), [30, 14, 5]);
    let heaviest = report.stacks().max_by_key(|stack| stack.json["peak_bytes"].as_i64()).unwrap();
    let mut functions = heaviest.functions();
    functions.retain(|&name| name != "<listcomp>");
    assert_eq!(functions[..3], ["load", "main", "<module>"]);
    let is_folded = |frame: &Value| frame["module"].as_str().is_some_and(|module| module.contains("/libpython"));
    assert!(!functions.iter().any(|name| name.contains("Py")) && !heaviest.frames().iter().any(is_folded));

    let output = |arguments: &[&str]| scratch.tracker(arguments).args(["trace.gz", "--heap", heap]).succeed().stdout;
    assert!(output(&["report"]).contains("job.py:6"));
    for format in ["folded", "flamegraph", "speedscope", "heapprofile", "massif", "dhat", "heaptrack", "events"] {
        assert!(output(&["export", "--to", format]).contains("chunks"), "{format}");
    }
}

#[test]
fn native_frames_stand_between_those_that_call_and_are_called() {
    let scratch = with_native_library();
    let script = "import ctypes
def inner(): ctypes.CDLL(None).malloc(88888)
def outer(): ctypes.CDLL('./native.so').leak_around(ctypes.CFUNCTYPE(None)(inner))
outer()";
    traced(&scratch, &["-c", script]).succeed();
    let report = scratch.report();
    for (bytes, site, expected) in [
        (77777, "site_native", ["site_native", "leak_around", "outer", "<module>"]),
        (88888, "inner", ["inner", "leak_around", "outer", "<module>"]),
    ] {
        let stack = report.stacks().find(|stack| stack.json["leaked_bytes"] == bytes).unwrap();
        let mut functions = stack.functions();
        functions.retain(|name| expected.contains(name));
        assert_eq!((&stack.site["function"], &functions[..]), (&json!(site), &expected[..]));
    }
}

#[test]
fn a_deep_recursion_is_cut_and_keeps_its_site() {
    let scratch = Scratch::empty();
    let script = "import ctypes
def down(depth): return down(depth - 1) if depth else ctypes.CDLL(None).malloc(88888)
down(600)";
    traced(&scratch, &["-c", script]).succeed();
    let report = scratch.report();
    let stack = report.stacks().find(|stack| stack.json["leaked_bytes"] == 88888).unwrap();
    assert_eq!((&stack.site["function"], &stack.json["truncated"]), (&json!("down"), &json!("cut")));
    assert_eq!(stack.functions().iter().filter(|&&name| name == "down").count(), 256);
}

#[test]
fn a_gate_names_the_function_and_a_suppression_may_name_the_interpreters() {
    let scratch = Scratch::empty();
    scratch.write(
        "job.py",
        "import ctypes, sys\ndef spill(size): ctypes.CDLL(None).malloc(size)\nspill(int(sys.argv[1]))",
    );
    traced(&scratch, &["job.py", "1000000"]).succeed();
    scratch.tracker(&["baseline", "trace.gz", "-o", "base"]).succeed();
    traced(&scratch, &["job.py", "9000000"]).succeed();
    let verdict = scratch.tracker(&["diff", "base", "trace.gz", "--fail-on", "leaked_bytes>+1MB"]).run();
    assert!(verdict.status.code() == Some(1) && verdict.stdout.contains("spill"), "{verdict:?}");

    for pattern in ["spill", "PyEval_EvalCode"] {
        scratch.write("patterns", format!("leak:{pattern}\n"));
        let report = scratch.report_with(&["trace.gz", "--suppressions", "patterns"]);
        assert_eq!(at_line(&report, 2, "suppressed_bytes"), 9_000_000, "{pattern}");
    }
}

#[test]
fn a_baseline_of_the_first_rules_meets_the_stacks_that_have_no_python_frames() {
    const HEAP: &str = "heap malloc allocations=1\nsite a.c main allocations=1\nfrom";
    let scratch = Scratch::empty();
    scratch.write("job.py", "kept = [sorted(range(1000), key=lambda _: bytes(999)) for _ in range(9)]");
    scratch.write("base", format!("tracker baseline 1\nruns 1\nspan start end\n{HEAP}\nend\n"));
    // The two values are as long, so that the environments are.
    let [with, without] = ["frames", "off   "].map(|detail| {
        traced(&scratch, &["-S", "job.py"]).env("TRACK_PYTHON", detail).env("PYTHONHASHSEED", "0").succeed();
        let has_frames = scratch.report().sites().iter().any(|site| site["language"] == "python");
        assert_eq!(has_frames, detail == "frames");
        let text = scratch.tracker(&["diff", "base", "trace.gz", "--format", "json", "--top", "0"]).succeed().stdout;
        let diff: Value = serde_json::from_str(&text).unwrap();
        // Which arenas stay mapped depends on their addresses.
        Vec::from_iter(diff["sites"].as_array().unwrap().iter().filter(|site| site["heap"] == "malloc").cloned())
    });
    assert!(with.len() > 5);
    assert_eq!(with, without);
}
