//! Files that a released version wrote. They are never regenerated, and every later release must read them whole.

use tracker_tests::{Scratch, project};

#[test]
fn a_version_1_trace_reads_whole_without_its_binaries() {
    let trace = project().join("tests/fixtures/v1.trace.gz");
    let report = Scratch::empty().report_with(&[trace.to_str().unwrap()]).complete();
    assert_eq!(report.endings(), ["exit", "exit"]);
    let figures = |site| ["allocations", "allocated_bytes", "leaked_bytes"].map(|key| report.figure(site, key));
    assert_eq!(figures("site_churn"), [1000, 24_000, 0]);
    assert_eq!(figures("site_grow"), [21, (1 << 21) - 1, 0]);
    assert_eq!(figures("site_leak"), [2, 107, 107]);
    assert_eq!(report.figure("site_churn", "temporary_allocations"), 1000);
    assert_eq!(report.figure("site_grow", "peak_bytes"), 1 << 20);
    assert_eq!(report.stacks_of("site_leak")[0].frames()[0]["line"], 9);
}

/// `workloads/forking_server.c` with 400 requests of 1,500 calls, under a cap.
#[test]
fn a_version_2_trace_reads_whole_with_its_merged_processes() {
    let trace = project().join("tests/fixtures/v2.trace.gz");
    let report = Scratch::empty().report_with(&[trace.to_str().unwrap()]).complete();
    assert!(report.processes().len() < 400);
    let figures = |site| ["allocations", "leaked_allocations"].map(|key| report.figure(site, key));
    assert_eq!(["site_cache", "site_drip", "site_request"].map(figures), [[600_000, 1000], [400, 400], [8000, 400]]);
}
