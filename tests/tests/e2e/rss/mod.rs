//! Resident memory without a scan: its parts, rules on its peak, and kills for lack of it.

mod kills;
mod parts;
mod rules;

use tracker_tests::{Outcome, Run, Scratch};

const PROGRAM: &str = "driven/rss_ways";

/// Records the program, with these ways of making memory resident.
fn record(scratch: &Scratch, flags: &str, ways: &str) -> Outcome {
    let line = format!("run --no-scan {flags} -- ./app {ways}");
    scratch.tracker(&line.split_whitespace().collect::<Vec<_>>()).succeed()
}
