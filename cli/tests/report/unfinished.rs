//! Traces that are read in the middle of an exec, or that their processes could not finish.

use crate::fixture::{Folder, Recording, column, member};
use serde_json::json;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};
use track_format::child_exit::ChildExit;
use track_format::member::Kind;
use track_format::note::{Ending, Note};
use track_format::process::{Origin, ProcessStart};
use track_format::shortfall::MODE_BIT;

fn end(recording: &mut Recording, how: Ending) -> &mut Recording {
    recording.note(Note::End { how, time_us: 0, peak_rss_kib: 0 }).end_member()
}

#[test]
fn an_exec_is_missed_only_once_the_run_has_gone_on_or_ended() {
    for (now_ms, is_running, complete) in [(500, true, true), (9000, true, false), (500, false, false)] {
        let mut shell = Recording::first();
        let mut child = Recording::new(101, "sh", Origin::Fork(shell.id), 400);
        end(child.note(Note::Launch { pid: 101, path: b"/bin/true" }), Ending::Exec);
        shell.tick(now_ms);
        let folder = Folder::with(&[if is_running { shell.end_member() } else { shell.exit() }, &child]);
        let _held = is_running.then(|| folder.hold_lock(shell.id));
        assert_eq!(folder.json("")["complete"], complete, "{now_ms} ms, running: {is_running}");
    }
}

fn signal(child: &Child, signal: libc::c_int) {
    // SAFETY: the child has not been reaped, so the pid is its own.
    unsafe { libc::kill(child.id() as libc::pid_t, signal) };
}

/// Leaves the child stopped if it is inside a sleep, and tells whether it is.
fn stop_if_sleeping(child: &Child) -> bool {
    signal(child, libc::SIGSTOP);
    // SAFETY: all zeroes is a valid `siginfo_t`, and the call writes only to that.
    unsafe {
        libc::waitid(libc::P_PID, child.id(), &mut std::mem::zeroed(), libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT)
    };
    let call = std::fs::read_to_string(format!("/proc/{}/syscall", child.id())).unwrap_or_default();
    let is_sleeping = call.starts_with(&format!("{} ", libc::SYS_clock_nanosleep));
    if !is_sleeping {
        signal(child, libc::SIGCONT);
    }
    is_sleeping
}

#[test]
fn the_exec_of_a_run_s_only_process_is_waited_for() {
    let pid = std::process::id();
    let host = std::fs::read("/proc/sys/kernel/hostname").unwrap().trim_ascii().to_vec();
    let mut wrapper = Recording::started(ProcessStart { host, ..Recording::start(pid, "sh", Origin::First, 0) });
    end(wrapper.note(Note::Launch { pid, path: b"./app" }), Ending::Exec);
    let program = Recording::new(pid, "./app", Origin::Exec, 1).exit().bytes();
    let folder = Folder::with(&[&wrapper]);
    let mut trace = std::fs::File::options().append(true).open(folder.trace()).unwrap();
    // On a busy machine a report may run out of patience before it is caught waiting.
    let report = (0..20).find_map(|_| {
        let mut report = folder.command("--format json").stdout(Stdio::piped()).spawn().unwrap();
        while report.try_wait().unwrap().is_none() {
            trace.set_modified(SystemTime::now()).unwrap();
            if stop_if_sleeping(&report) {
                return Some(report);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        None
    });
    let report = report.expect("the report never waited");
    trace.write_all(&program).unwrap();
    signal(&report, libc::SIGCONT);
    let report: serde_json::Value = serde_json::from_slice(&report.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!((&report["complete"], column(&report["processes"], "ended")), (&json!(true), json!(["exec", "exit"])));
}

#[test]
fn a_process_that_gave_up_recording_runs_only_while_it_holds_its_lock() {
    let mut app = Recording::first();
    end(app.note(Note::Lost { reason: b"the disk is full" }), Ending::Detached);
    let ended = |folder: &Folder| folder.json("")["processes"][0]["ended"].clone();
    let folder = Folder::with(&[&app]);
    assert_eq!(ended(&folder), "exit");
    let _held = folder.hold_lock(app.id);
    assert_eq!(ended(&folder), "running");
    let kill = member(Kind::CHILD_EXIT, 0, 0, &[&ChildExit::new(100, 1, true).encode()]);
    assert_eq!(ended(&Folder::with_bytes(&[app.bytes(), kill].concat())), "killed");
}

#[test]
fn only_its_own_parent_can_tell_that_a_process_exited() {
    for (parent_pid, ended) in [(1, "exit"), (2, "killed")] {
        let exit = member(Kind::CHILD_EXIT, 0, 0, &[&ChildExit::new(100, parent_pid, false).encode()]);
        let folder = Folder::with_bytes(&[end(&mut Recording::first(), Ending::Killed).bytes(), exit].concat());
        assert_eq!(folder.json("")["processes"][0]["ended"], ended);
    }
}

#[test]
fn a_mark_in_the_mode_makes_the_trace_incomplete() {
    let folder = Folder::with(&[Recording::first().exit()]);
    for (mode, complete) in [(0o600, true), (0o600 | MODE_BIT, false), (0o1777, true)] {
        std::fs::set_permissions(folder.trace(), std::fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(folder.json("")["complete"], complete, "{mode:o}");
    }
}
