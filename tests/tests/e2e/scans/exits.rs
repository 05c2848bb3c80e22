//! The scan that nobody asked for, of programs that exit in an awkward state.

use super::outcomes;
use super::stored::scans;
use track_format::scan::Obstacle;
use tracker_tests::{Run, Scratch, not_tested};

/// Gives the folder with the trace, and what the program printed.
fn exit_with(state: &str) -> (Scratch, String) {
    let scratch = Scratch::with("driven/scanned_exit");
    let printed = scratch.traced(&["./app", state]).env("TRACK_SCAN", "auto").run().succeeded().stdout;
    (scratch, printed)
}

#[test]
fn frames_below_a_stack_that_is_a_local_array_hold_blocks() {
    for state in ["handler", "coroutine"] {
        let report = exit_with(state).0.report();
        let found = [report.total("lost_allocations"), report.figure("site_held", "reachable_allocations")];
        assert_eq!(found, [0, 1], "in a {state}");
    }
}

#[test]
fn pages_that_only_the_scan_reads_are_not_in_the_peak() {
    let (scratch, _) = exit_with("mapping");
    assert_eq!(outcomes(&scans(&scratch)), [Ok(())]);
    let peak = scratch.report().processes()[0]["peak_rss_bytes"].as_u64().unwrap();
    assert!((1..32 << 20).contains(&peak), "{peak}");
}

/// A slow machine can only lengthen the delay.
#[test]
fn another_thread_stays_put_unless_the_exit_needs_it() {
    for thread in ["sleeper", "spinner"] {
        let (scratch, delay_ms) = exit_with(thread);
        assert_eq!(outcomes(&scans(&scratch)), [Ok(())]);
        assert!(delay_ms.trim().parse::<u64>().unwrap() >= 499, "the {thread} went on after {delay_ms} ms");
    }
}

#[test]
fn a_fork_that_waits_for_a_stopped_thread_is_given_up() {
    let (scratch, printed) = exit_with("userfaultfd");
    if printed == "refused\n" {
        return not_tested("a userfaultfd that reports forks, which needs CAP_SYS_PTRACE");
    }
    assert_eq!(outcomes(&scans(&scratch)), [Err(Obstacle::Interrupted)]);
    assert!(scratch.report().is_complete());
}
