//! However a program dies, every call that it completed is in the report.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use tracker_tests::{Report, Run, Scratch, wait_until};

const THREADS: usize = 3;

/// Each thread's completed allocations and frees.
fn counts(scratch: &Scratch) -> Vec<[i64; 2]> {
    let bytes = std::fs::read(scratch.join("counts")).unwrap_or_default();
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| i64::from_ne_bytes(word)).collect();
    words.as_chunks().0.to_vec()
}

fn wait_until_busy(scratch: &Scratch, processes: usize) {
    let busy = || counts(scratch).iter().filter(|[allocations, _]| *allocations > 0).count();
    wait_until("every thread to start", || (busy() == processes * THREADS).then_some(()));
}

/// Children die a little after the signal, and nothing can wait for them.
fn report_when_dead(scratch: &Scratch) -> Report {
    let report = || Some(scratch.report_with(&["trace.gz"])).filter(|report| !report.endings().contains(&"running"));
    wait_until("every process to die", report).complete()
}

/// Each thread may have been recorded in one call that it had not yet counted.
#[track_caller]
fn assert_nothing_lost(scratch: &Scratch, report: &Report, processes: usize) {
    let counts = counts(scratch);
    let [allocations, frees] = [0, 1].map(|at| counts.iter().map(|thread| thread[at]).sum::<i64>());
    let reported = report.figure("site_counted", "allocations");
    let reported_frees = reported - report.figure("site_counted", "leaked_allocations");
    let extra = [reported - allocations, reported_frees - frees];
    assert!(extra[0] >= 0 && extra[1] >= 0 && extra[0] + extra[1] <= counts.len() as i64, "{extra:?} over {counts:?}");
    assert_eq!(report.endings(), vec!["killed"; processes]);
    assert!(!report.warns("unmatched_frees"));
}

fn kill_at_random_moments(signal: i32, processes: usize, rounds: usize) {
    let scratch = Scratch::with("driven/busy_counter");
    let mut state = signal as u64 + 100 * processes as u64;
    for _ in 0..rounds {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let _ = std::fs::remove_file(scratch.join("counts"));
        let program = scratch.traced(&["./app", &processes.to_string()]).start();
        wait_until_busy(&scratch, processes);
        std::thread::sleep(Duration::from_micros((state >> 33) % 30_000));
        program.signal_group(signal);
        assert_eq!(program.finish().status.signal(), Some(signal));
        assert_nothing_lost(&scratch, &report_when_dead(&scratch), processes);
    }
}

#[test]
fn by_sigkill() {
    kill_at_random_moments(libc::SIGKILL, 1, 20);
}

#[test]
fn the_time_and_resident_memory_of_a_short_life_are_kept() {
    let scratch = Scratch::empty();
    let script = "import os, time; held = b'x' * 50_000_000; time.sleep(0.3); os.kill(os.getpid(), 9)";
    scratch.traced(&["/usr/bin/python3", "-c", script]).run();
    let report = scratch.report();
    assert!(report.processes()[0]["peak_rss_bytes"].as_u64() > Some(50_000_000));
    assert!(report.json["timeline"].as_array().unwrap().last().unwrap()["time_ms"].as_f64() > Some(0.0));
}

#[test]
fn by_sigkill_of_the_whole_group() {
    kill_at_random_moments(libc::SIGKILL, 3, 5);
}

#[test]
fn by_other_fatal_signals() {
    for signal in [libc::SIGSEGV, libc::SIGABRT, libc::SIGTERM] {
        kill_at_random_moments(signal, 1, 2);
    }
}

#[test]
fn symbolize_folds_the_journal_in() {
    let scratch = Scratch::with("driven/busy_counter");
    let program = scratch.traced(&["./app"]).start();
    wait_until_busy(&scratch, 1);
    program.signal(libc::SIGKILL);
    program.finish();
    assert_eq!(scratch.files("trace").len(), 2);
    for _ in 0..2 {
        scratch.tracker(&["symbolize", "trace.gz"]).succeed();
        assert_eq!(scratch.files("trace"), ["trace.gz"]);
        scratch.untraced(&["gzip", "-t", "trace.gz"]).succeed();
        assert_nothing_lost(&scratch, &scratch.report(), 1);
    }
}

#[test]
fn tracker_run_outlasts_a_signal_to_it_or_to_its_group_and_folds_the_journal_in() {
    for (signal, to_group) in [(libc::SIGINT, true), (libc::SIGTERM, true), (libc::SIGTERM, false)] {
        let scratch = Scratch::with("driven/busy_counter");
        // A shell that starts the tests in the background has them ignore SIGINT.
        let run =
            scratch.untraced(&["env", "--default-signal", &tracker_tests::tracker(), "run", "--", "./app"]).start();
        wait_until_busy(&scratch, 1);
        if to_group {
            run.signal_group(signal)
        } else {
            run.signal(signal)
        }
        assert_eq!(run.finish().status.signal(), Some(signal));
        assert_eq!(scratch.files("trace"), ["trace.gz"]);
        assert_nothing_lost(&scratch, &scratch.report(), 1);
    }
}

#[test]
fn a_trace_without_its_journal_is_incomplete() {
    let scratch = Scratch::with("hostile/end_sigkill");
    scratch.traced(&["./app"]).run();
    scratch.files("trace.gz.").iter().for_each(|journal| std::fs::remove_file(scratch.join(journal)).unwrap());
    let report = scratch.report_with(&["trace.gz"]);
    assert!(!report.is_complete() && report.warns("incomplete"));
}

#[test]
fn an_exit_without_handlers_is_no_killing() {
    let scratch = Scratch::with("hostile/end_exit_now");
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
    assert_eq!(scratch.report().endings(), ["exit"]);
}
