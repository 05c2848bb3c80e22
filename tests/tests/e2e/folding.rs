//! `tracker compact`, and `--max-size` as a flight recorder.

use crate::attach::{attach, detach};
use serde_json::Value;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use tracker_tests::{Report, Run, Running, Scratch, programs, wait_until, workloads};

const CAP: u64 = 4 << 20;

fn report_of(scratch: &Scratch, trace: &str, flags: &[&str]) -> Value {
    serde_json::from_str(&scratch.tracker(&["report", trace, "--format", "json"]).args(flags).succeed().stdout).unwrap()
}

#[test]
fn a_compacted_trace_gives_the_same_reports_without_its_binary() {
    let cases = [
        ("heaps/threads_and_forks", &[][..], &["--group-by", "thread"][..]),
        ("heaps/arena", &[], &["--heap", "mmap"]),
        ("reach/mappings", &["--scan"], &["--group-by", "root"]),
        ("core/many_stacks", &["--sample", "1KiB"], &[]),
        ("hostile/end_sigkill", &[], &[]),
    ];
    for (program, recording, flags) in cases {
        let scratch = Scratch::with(program);
        scratch.tracker(&[&["run"], recording, &["./app"]].concat()).run();
        let expected = [&[], flags].map(|flags| report_of(&scratch, "trace.gz", flags));
        scratch.tracker(&["compact", "trace.gz", "-o", "small.gz"]).succeed();
        scratch
            .shell("gzip -t small.gz && tracker diff trace.gz small.gz --allow-incomplete && rm app && mv small.gz trace.gz")
            .succeeded();
        assert_eq!([&[], flags].map(|flags| report_of(&scratch, "trace.gz", flags)), expected, "{program}");
    }
}

#[test]
fn pointers_that_repeat_an_edge_are_folded_away() {
    let scratch = Scratch::with("driven/tangled_mapping");
    scratch.tracker(&["run", "--scan", "./app"]).succeed();
    scratch.tracker(&["compact", "trace.gz", "-o", "small.gz"]).succeed();
    assert_eq!(report_of(&scratch, "small.gz", &[]), report_of(&scratch, "trace.gz", &[]));
    assert_eq!(scratch.report_with(&["small.gz"]).figure("site_held", "reachable_bytes"), 100);
    let sizes = ["trace.gz", "small.gz"].map(|name| fs::metadata(scratch.path().join(name)).unwrap().len());
    assert!(sizes[0] > 500_000 && sizes[1] < 50_000, "{sizes:?}");
}

#[test]
fn what_needs_the_folded_events_is_refused_by_name() {
    let scratch = Scratch::with("heaps/marks");
    scratch.traced(&["./app"]).succeed();
    let mark = format!("mark:{}", scratch.report().json["marks"][0]["label"].as_str().unwrap());
    for _ in 0..2 {
        scratch.tracker(&["compact"]).succeed();
    }
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
    for range in [["--since", &mark], ["--at", &mark], ["--at", "peak"]] {
        scratch.tracker(&["report"]).args(range).run().refused("were folded, so a range cannot");
    }
    for question in [&["find", "trace.gz", "0x1000"][..], &["export", "trace.gz", "--to", "events"]] {
        scratch.tracker(question).run().refused("the history of single blocks is lost");
    }
    scratch.tracker(&["report", "--format", "html", "-o", "page.html"]).succeed();
}

#[test]
fn compacting_keeps_the_peak_without_a_test_harness() {
    let scratch = Scratch::empty();
    scratch.write("t.rs", "#[test] fn sums() { std::hint::black_box(vec![1_u8; 70_000]); }");
    scratch.shell("rustc --test -g t.rs && tracker run ./t && tracker compact -o small.gz").succeeded();
    let baseline = |trace| scratch.tracker(&["baseline", trace, "-o", "/dev/stdout"]).succeed().stdout;
    let expected = baseline("trace.gz");
    assert!(expected.contains("harness libtest"), "{expected}");
    assert_eq!(baseline("small.gz"), expected);
}

#[test]
fn compacting_keeps_damage_and_leaves_a_growing_trace_alone() {
    let scratch = Scratch::with("driven/idler");
    let program = tracker_tests::ScriptedChild::start(&mut scratch.traced(&["./app"]));
    scratch.tracker(&["compact"]).run().refused("still being recorded");
    program.quit();
    scratch.shell("head -c -20 trace.gz > cut.gz && tracker compact cut.gz").succeeded();
    let report = scratch.report_with(&["cut.gz"]);
    assert!(!report.is_complete() && report.json["warnings"].to_string().contains("is cut short"));
}

#[test]
fn a_journal_that_cannot_be_read_during_a_fold_is_taken_in_later() {
    let scratch = Scratch::with("driven/idler");
    let mut program = tracker_tests::ScriptedChild::start(scratch.traced(&["./app"]).env("TRACK_THREAD", "0"));
    program.send("abc");
    program.kill();
    let journal = scratch.files("trace.gz.").pop().unwrap();
    scratch.shell(&format!("mv {journal} aside && mkdir {journal} && tracker compact")).succeeded();
    assert!(scratch.report_with(&["trace.gz"]).json["warnings"].to_string().contains("cannot be completed from"));
    scratch.shell(&format!("rmdir {journal} && mv aside {journal} && tracker compact")).succeeded();
    assert_eq!(scratch.files("trace.gz"), ["trace.gz"]);
    assert_eq!(scratch.report().complete().figure("site_step", "allocations"), 4);
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_taken_to_have_no_journal() {
    let scratch = Scratch::with("driven/idler");
    scratch.shell("mkdir out").succeeded();
    let mut command = scratch.traced(&["./app"]);
    let mut program =
        tracker_tests::ScriptedChild::start(command.env("TRACK_THREAD", "0").env("TRACK_OUTPUT", "out/t"));
    program.send("abc");
    program.kill();
    scratch.shell("chmod a+r out/t && chmod 311 out").succeeded();
    let outcome = scratch.unprivileged_tracker(&["report", "--format", "json", "out/t"]).succeed();
    scratch.shell("chmod 755 out").succeeded();
    assert!(outcome.stdout.contains("cannot be completed from its folder: Permission denied"), "{}", outcome.stdout);
}

fn server() -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(&workloads().join("forking_server.c"), "app", &[]);
    scratch
}

/// The space that the trace and its journals take.
fn disk_bytes(scratch: &Scratch) -> u64 {
    let files = scratch.files("trace.gz").into_iter().filter_map(|name| scratch.join(&name).metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}

fn folds_so_far(scratch: &Scratch) -> Option<u64> {
    const GENERATION_AT: usize = 96;
    let mut head = [0; GENERATION_AT + 8];
    fs::File::open(scratch.join("trace.gz")).ok()?.read_exact(&mut head).ok()?;
    (head[36] == 6).then_some(u64::from_le_bytes(*head.last_chunk()?) / 2)
}

/// Waits until the trace has been folded so many times, and checks the cap meanwhile.
fn await_folds(scratch: &Scratch, count: u64) {
    wait_until("the folds", || {
        assert!(disk_bytes(scratch) <= CAP);
        (folds_so_far(scratch)? >= count).then_some(())
    });
}

#[track_caller]
fn assert_counts_all(report: Report, server: &str, calls: i64) {
    let (report, requests) = (report.complete(), server.trim().parse::<i64>().unwrap());
    assert_eq!(report.figure("site_cache", "allocations"), requests * calls);
    assert_eq!(report.figure("site_drip", "leaked_bytes"), requests.min(1000) * 100);
    assert_eq!(
        ["allocations", "leaked_bytes"].map(|key| report.figure("site_request", key)),
        [20, 64].map(|it| it * requests)
    );
}

fn allocations_served(serving: &Running) -> Option<i64> {
    let address = serving.output().strip_prefix("http://")?.strip_suffix("/\n")?.to_owned();
    let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
    write!(stream, "GET /api/sheet HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let sheet: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).expect(&answer);
    assert_eq!(sheet["run"]["complete"], true, "{}", sheet["warnings"]);
    sheet["run"]["heaps"][0]["figures"]["allocations"].as_i64()
}

#[test]
fn a_forking_server_stays_under_its_cap_and_is_counted_exactly_while_it_is_served() {
    let scratch = server();
    let run = scratch.tracker(&["run", "--max-size", "4MiB", "--no-scan", "./app", "0", "1500"]).start();
    await_folds(&scratch, 1);
    let serving = scratch.tracker(&["serve", "--port", "0"]).start();
    let early = wait_until("the first answer", || allocations_served(&serving));
    await_folds(&scratch, 3);
    scratch.write("stop", "");
    let outcome = run.finish().succeeded();
    let report = scratch.report();
    assert!(early < report.total("allocations"));
    wait_until("the server to catch up", || {
        allocations_served(&serving).filter(|&it| it == report.total("allocations"))
    });
    assert!(report.processes().len() < outcome.stdout.trim().parse().unwrap(), "no process was merged");
    assert_counts_all(report, &outcome.stdout, 1500);
    scratch.shell("gzip -t trace.gz").succeeded();
}

#[test]
fn a_process_that_has_lost_the_cap_records_on_through_folds() {
    let scratch = server();
    let words = ["run", "--max-size", "4MiB", "--no-scan", "env", "-u", "TRACK_MAX_SIZE", "./app", "0", "1500"];
    let run = scratch.tracker(&words).start();
    wait_until("the folds", || (folds_so_far(&scratch)? >= 2).then_some(()));
    scratch.write("stop", "");
    let outcome = run.finish().succeeded();
    assert_counts_all(scratch.report(), &outcome.stdout, 1500);
}

#[test]
fn a_process_that_has_lost_the_cap_outlives_the_folder() {
    let scratch = server();
    let script = "env -u TRACK_MAX_SIZE ./app 0 1500 >count; : >done";
    let run = scratch.tracker(&["run", "--max-size", "4MiB", "--no-scan", "sh", "-c", script]).start();
    wait_until("the folds", || (folds_so_far(&scratch)? >= 2).then_some(()));
    run.signal(libc::SIGKILL);
    run.finish();
    scratch.write("stop", "");
    wait_until("the server's end", || scratch.join("done").exists().then_some(()));
    let requests = fs::read_to_string(scratch.join("count")).unwrap().trim().parse::<i64>().unwrap();
    assert_eq!(scratch.report_with(&["trace.gz"]).figure("site_cache", "allocations"), requests * 1500);
}

#[test]
fn an_attachment_is_folded_too() {
    let scratch = server();
    let app = scratch.untraced(&["./app", "0", "20000", "1000"]).start();
    let tracker = attach(&scratch, &app.pid().to_string(), &["--max-size", "4MiB"]);
    await_folds(&scratch, 2);
    detach(tracker);
    scratch.write("stop", "");
    app.finish().succeeded();
    assert!(scratch.report().complete().figure("site_cache", "allocations") > 200_000);
}

#[test]
fn a_program_outlives_its_folder_and_then_stops_recording_at_the_cap() {
    let scratch = server();
    let run = scratch.tracker(&["run", "--max-size", "4MiB", "./app", "0", "20000"]).start();
    await_folds(&scratch, 1);
    run.signal(libc::SIGKILL);
    wait_until("the cap", || run.messages().contains("reached the cap").then_some(()));
    assert!(disk_bytes(&scratch) <= CAP);
    scratch.write("stop", "");
    run.wait_for_output("\n");
    let report = scratch.report_with(&["trace.gz"]);
    assert!(!report.is_complete() && !report.json["warnings"].to_string().contains("damaged"));
    assert!(report.figure("site_cache", "allocations") > 200_000);
}

#[test]
fn live_blocks_that_do_not_fit_end_the_folding_and_say_so() {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("driven/scattered.c"), "app", &[]);
    let outcome = scratch.tracker(&["run", "--max-size", "1MiB", "--no-scan", "./app"]).succeed();
    assert!(outcome.stderr.contains("live blocks alone take"), "{outcome:?}");
    assert!(!scratch.report_with(&["trace.gz"]).is_complete());
}
