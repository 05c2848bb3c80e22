//! Real programs make as many allocations, of as many bytes, as Valgrind's "total heap usage" says.
//! Both count a `realloc` as a new block of the new size, so no difference is allowed.

use tracker_tests::{Run, Scratch, workloads};

/// The SQLite workload, with few enough rows for the slow tools.
pub fn small_orders() -> String {
    let script = std::fs::read_to_string(workloads().join("orders.sql")).unwrap();
    assert!(script.contains("i < 200000"));
    script
        .replace("i < 200000", "i < 2000")
        .lines()
        .filter(|line| !line.starts_with("--"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn assert_same_usage(words: &[&str]) {
    let scratch = Scratch::empty();
    // Left on, these would run clean-up code that the program never runs by itself.
    let valgrind = ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no"];
    let theirs = scratch.untraced(&valgrind).args(words).succeed();
    let (_, usage) = theirs.stderr.split_once("total heap usage: ").expect(&theirs.stderr);
    let numbers: Vec<i64> = usage.split_whitespace().filter_map(|word| word.replace(',', "").parse().ok()).collect();
    let [allocations, _frees, bytes, ..] = numbers[..] else { panic!("{usage}") };

    assert_eq!(scratch.traced(words).succeed().stdout, theirs.stdout);
    let report = scratch.report();
    println!("{}: {allocations} allocations of {bytes} bytes", words[0]);
    assert_eq!((report.total("allocations"), report.total("allocated_bytes")), (allocations, bytes));
    assert!(allocations > 10_000);
}

#[test]
fn sqlite() {
    assert_same_usage(&["sqlite3", ":memory:", &small_orders()]);
}

#[test]
fn jq() {
    assert_same_usage(&["jq", "-n", "[range(2000) | {id: ., name: \"n\\(. % 97)\"}] | group_by(.name) | length"]);
}
