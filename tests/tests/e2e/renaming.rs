//! Threads are shown by the names that they take, and processes by those that they were started with.

use tracker_tests::{Report, Run, Scratch, wait_until};

const ROOM_FOR_A_TITLE: &str = "an argument that leaves room for the title";

fn labels(report: &Report) -> Vec<&str> {
    let labels = report.sites().iter().map(|site| site["label"].as_str().unwrap());
    labels.map(|label| label.rsplit_once(" (").unwrap().0).collect()
}

#[test]
fn threads_take_new_names_and_processes_keep_theirs() {
    let scratch = Scratch::with("driven/renamed");
    scratch.traced(&["./app", ROOM_FOR_A_TITLE]).succeed();
    let threads = scratch.report_with(&["trace.gz", "--group-by", "thread"]);
    for name in ["by-pthread", "by-prctl, and c", "by-syscall"] {
        assert!(labels(&threads).contains(&name), "{:?}", labels(&threads));
    }
    assert_eq!(labels(&scratch.report_with(&["trace.gz", "--group-by", "process"])), ["app", "app"]);
    let by_title = scratch.report_with(&["trace.gz", "--process", "saver unix:/tmp/r.sock"]);
    assert_eq!((by_title.processes().len(), by_title.total("leaked_bytes")), (1, 5));
}

#[test]
fn a_process_with_a_title_has_its_name_after_an_attach() {
    let scratch = Scratch::with("driven/renamed");
    let app = scratch.untraced(&["./app", "wait", ROOM_FOR_A_TITLE]).start();
    app.wait_for_output("ready");
    let tracker = scratch.tracker(&["attach", &app.pid().to_string()]).start();
    wait_until("the attachment", || tracker.messages().contains('\n').then_some(()));
    app.signal(libc::SIGUSR1);
    tracker.finish().succeeded();
    let arguments = &scratch.report().processes()[0]["arguments"].clone();
    assert_eq!(arguments, &serde_json::json!(["./app", "saver unix:/tmp/r.sock"]));
}

#[test]
fn a_name_does_not_go_to_the_last_thread_on_the_same_stack() {
    let scratch = Scratch::with("driven/renamed_in_turn");
    scratch.traced(&["./app"]).succeed();
    let threads = scratch.report_with(&["trace.gz", "--group-by", "thread"]);
    for number in 1..=100 {
        let thread = threads.sites().iter().find(|thread| thread["leaked_bytes"] == number << 10).unwrap();
        assert!(thread["label"].as_str().unwrap().starts_with(&format!("turn-{number} ")), "{}", thread["label"]);
    }
}
