//! Sites and inlined frames in optimised C, C++ and Rust.

use serde_json::Value;
use tracker_tests::{Run, Scratch, programs};

/// Requires that a frame or a site is in `function`, on the line of `file` that ends with `// mark`.
#[track_caller]
fn assert_at(place: &Value, function: &str, file: &str, mark: &str) {
    let source = std::fs::read_to_string(programs().join("driven").join(file)).unwrap();
    let line = source.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap() + 1;
    let name = place["function"].as_str().unwrap_or_default();
    assert!(name == function || name.starts_with(&format!("{function}(")), "{place} is not in {function}");
    assert!(place["file"].as_str().is_some_and(|path| path.ends_with(file)), "{place} is not in {file}");
    assert_eq!(place["line"], line, "{place}");
    assert!(place["module"].as_str().is_some_and(|path| path.ends_with("app")), "{place}");
}

/// Each program leaks 12,345 bytes in `inner`, which is inlined into `outer`, which `main` calls.
fn check(program: &str, file: &str, [inner, outer, main]: [&str; 3]) {
    let scratch = Scratch::with(program);
    scratch.traced(&["./app"]).succeed();
    let report = scratch.report();
    let stack = report.stacks().find(|stack| stack.json["leaked_bytes"] == 12_345).expect("the leak is reported");
    assert_at(stack.site, inner, file, "inner");

    let at = stack.frames().iter().position(|frame| frame["function"] == stack.site["function"]).unwrap();
    assert!(at > 0, "the plumbing is among the frames");
    let expected = [(inner, "inner", true), (outer, "outer", false), (main, "main", false)];
    for (frame, (function, mark, inlined)) in stack.frames()[at..at + 3].iter().zip(expected) {
        assert_at(frame, function, file, mark);
        assert_eq!(frame["inlined"], inlined, "{frame}");
    }
    assert!(
        report.stacks().flat_map(|stack| stack.frames()).all(|frame| !frame["module"].to_string().contains("libtrack"))
    );
}

#[test]
fn c() {
    check("driven/inlined_c", "inlined_c.c", ["make_buffer", "load", "main"]);
}

#[test]
fn cxx() {
    check("driven/inlined_cxx", "inlined_cxx.cpp", ["shop::Cart<char>::grow", "shop::fill", "main"]);
}

#[test]
fn rust() {
    let functions = ["inlined_rust::make_table", "inlined_rust::load", "inlined_rust::main"];
    check("driven/inlined_rust", "inlined_rust.rs", functions);
}

#[test]
fn a_long_name_is_whole_and_leaves_the_columns_aligned() {
    let (scratch, long) = (Scratch::empty(), "long_".repeat(14));
    let site = |name: &str| format!("void {name}(void) {{ kept = malloc(9); }}\n");
    let main = format!("int main(void) {{ {long}(); brief(); }}\n");
    scratch
        .write("app.c", format!("#include <stdlib.h>\nvoid *volatile kept;\n{}{}{main}", site(&long), site("brief")));
    scratch.compile(&scratch.join("app.c"), "app", &["-O0"]);
    scratch.traced(&["./app"]).succeed();
    let report = scratch.tracker(&["report", "--sort", "leaked_bytes"]).succeed().stdout;
    let columns: Vec<_> = report.lines().filter_map(|line| line.find("app.c:")).collect();
    assert!(report.contains(&format!(" {long}\n")) && columns.len() == 2 && columns[0] == columns[1], "{report}");
}
