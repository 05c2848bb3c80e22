//! `tracker attach`.

mod family;
mod figures;
mod refusals;
mod unharmed;

use tracker_tests::{Outcome, Run, Running, Scratch, wait_until};

/// Returns once it is recording.
#[track_caller]
pub fn attach(scratch: &Scratch, pid: &str, flags: &[&str]) -> Running {
    await_recording(&mut scratch.tracker(&[&["attach", pid], flags].concat()))
}

#[track_caller]
fn await_recording(command: &mut std::process::Command) -> Running {
    let tracker = command.start();
    let message = wait_until("the attachment", || Some(tracker.messages()).filter(|text| text.contains('\n')));
    assert!(message.starts_with("Recording process"), "{message}");
    tracker
}

#[track_caller]
pub fn detach(tracker: Running) -> Outcome {
    tracker.signal(libc::SIGINT);
    tracker.finish().succeeded()
}

fn proc_file(pid: &str, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap()
}

/// Waits until the process has neither a writer nor a trace.
fn await_no_recorder(pid: &str) {
    let is_writer =
        |task: std::fs::DirEntry| std::fs::read(task.path().join("comm")).is_ok_and(|it| it == b"libtrack\n");
    let has_writer = || std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(is_writer);
    wait_until("the recorder to go", || (!has_writer() && !proc_file(pid, "maps").contains(".gz")).then_some(()));
}

/// `driven/preoccupied`, at this occupation.
fn preoccupied(scratch: &Scratch, occupation: &str) -> (Running, String) {
    let app = scratch.untraced(&["./app", occupation]).start();
    app.wait_for_output("ready");
    let pid = app.pid().to_string();
    (app, pid)
}

#[track_caller]
fn dismiss(app: Running) -> Outcome {
    app.signal(libc::SIGUSR1);
    app.finish().succeeded()
}
