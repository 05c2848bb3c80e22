//! Names for node's JavaScript.

use std::path::PathBuf;
use tracker_tests::{Outcome, Run, Scratch};

const SCRIPT: &str = "const kept = [];
function keepUploads() { for (let i = 0; i < 40; i++) kept.push(Buffer.alloc(1e6)); }
function keepThumbnails() { for (let i = 0; i < 80; i++) kept.push(Buffer.alloc(1e5)); }
keepUploads();
keepThumbnails();
require('fs').writeSync(1, `${process.pid}\\n${process.env.NODE_OPTIONS}\\n${process.env.JAVA_TOOL_OPTIONS}`);
if (process.argv[2] == 'killed') process.kill(process.pid, 'SIGKILL');
";

fn with_script() -> Scratch {
    let scratch = Scratch::empty();
    scratch.write("app.js", SCRIPT);
    scratch
}

fn perf_map(run: &Outcome) -> PathBuf {
    format!("/tmp/perf-{}.map", run.stdout.lines().next().unwrap()).into()
}

#[test]
fn the_sites_are_the_scripts_functions_and_nothing_is_left_even_after_a_kill() {
    let scratch = with_script();
    let mut command = scratch.tracker(&["run", "--jit", "--", "node", "app.js", "killed"]);
    let run = command.env("NODE_OPTIONS", "--no-warnings").env("JAVA_TOOL_OPTIONS", "-Xss2m").run();
    let options: Vec<_> = run.stdout.lines().skip(1).collect();
    assert!(options[0].ends_with(" --no-warnings") && options[1] == "-XX:+PreserveFramePointer -Xss2m", "{run:?}");
    assert_eq!((scratch.files(""), perf_map(&run).exists()), (vec!["app.js".into(), "trace.gz".into()], false));

    let report = scratch.report();
    for (function, line, megabytes) in [("keepUploads", 2, 40), ("keepThumbnails", 3, 8)] {
        let site = report.sites().iter().find(|site| site["function"] == function).expect(function);
        assert_eq!((site["language"].as_str(), site["line"].as_i64()), (Some("javascript"), Some(line)));
        assert_eq!(site["file"], scratch.path().canonicalize().unwrap().join("app.js").to_str().unwrap());
        assert_eq!(site["allocated_bytes"].as_i64().unwrap() / 1_000_000, megabytes);
    }
    assert!(!report.warns("generated_code") && !report.warns("broken_stacks"));
}

#[test]
fn files_that_the_user_asks_for_stay() {
    let scratch = with_script();
    let mut command =
        scratch.tracker(&["run", "--jit", "--depth", "0", "--", "node", "--perf-basic-prof", "--prof", "app.js"]);
    std::fs::remove_file(perf_map(&command.succeed())).unwrap();
    assert_eq!(scratch.files("isolate-").len(), 1);
}

#[test]
fn the_log_of_an_earlier_process_with_the_same_pid_stays() {
    let scratch = with_script();
    let script = "touch -d '1 minute ago' isolate-0x1-$$-v8.log; exec node app.js";
    let run = scratch.tracker(&["run", "--jit", "--", "sh", "-c", script]).succeed();
    assert_eq!(scratch.files("isolate-"), [format!("isolate-0x1-{}-v8.log", run.stdout.lines().next().unwrap())]);
}

#[test]
fn without_the_flag_the_summary_says_that_it_would_help() {
    let run = with_script().tracker(&["run", "--no-scan", "--", "node", "app.js"]).succeed();
    assert!(run.stderr.contains("`tracker run --jit` names") && !run.stderr.contains("end early"), "{run:?}");
}
