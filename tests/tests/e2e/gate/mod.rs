//! `diff`, `check` and `baseline` on real builds and runs.

mod builds;
mod recipes;
mod runs;
mod scans;

use serde_json::Value;
use tracker_tests::{Run, Scratch};

/// The status and the JSON result. No argument has a space in it.
#[track_caller]
fn judge(scratch: &Scratch, arguments: &str) -> (i32, Value) {
    let outcome = scratch.tracker(&arguments.split(' ').collect::<Vec<_>>()).args(["--format", "json"]).run();
    let json = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    (outcome.status.code().unwrap(), json)
}

fn functions(sites: &Value) -> Vec<&str> {
    sites.as_array().unwrap().iter().map(|site| site["function"].as_str().unwrap_or("?")).collect()
}

/// Writes a file, and the folders that it needs.
fn put(scratch: &Scratch, name: &str, contents: &str) {
    std::fs::create_dir_all(scratch.join(name).parent().unwrap()).unwrap();
    scratch.write(name, contents);
}
