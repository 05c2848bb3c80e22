//! Small, well-formed traces that claim more than a replay will hold.

use crate::fixture::{Folder, HOSTILE, Recording, frame};
use std::process::Command;
use track_format::event::Frame;
use track_format::note::Note;
use track_format::process::Origin;

fn outcome(folder: &Folder, command: &str, memory: &str) -> (Option<i32>, String) {
    let output = folder.tracker(command).env("TRACKER_MAX_MEMORY", memory).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn repeating(pid: u32, count: u64, step: impl Fn(&mut Recording, u64)) -> Recording {
    let mut recording = Recording::new(pid, "./app", Origin::First, 0);
    (0..count).for_each(|number| step(&mut recording, number));
    recording.end_member();
    recording
}

#[test]
fn a_stack_may_be_twice_as_deep_as_the_recorder_takes() {
    let nested = |depth| Folder::with(&[Recording::first().alloc_at(16, 1, &vec![Frame(0x1000); depth]).exit()]);
    assert_eq!(nested(4096).json("")["totals"]["allocations"], 1);
    let refusal = nested(4097).refusal("");
    assert!(refusal.contains("app (pid 100) in trace.gz: it has more than 4,096 frames in one stack"), "{refusal}");
}

#[test]
fn whatever_would_fill_the_memory_is_named() {
    type Step = fn(&mut Recording, u64);
    let claims: [(&str, u64, Step); 4] = [
        ("30,000 live blocks", 30_000, |recording, number| _ = recording.alloc_at(16 * number, 1, &[])),
        ("threads", 10_000, |recording, number| {
            recording.packer.thread(number as u32 + 2);
            recording.free(16);
        }),
        ("stack nodes", 30, |recording, number| _ = recording.packer.stack(&[Frame(0x1000 + number); 1000])),
        ("names, labels and paths", 200, |recording, _| {
            _ = recording.note(Note::Mark { label: &[b'x'; 4096], time_us: 0 })
        }),
    ];
    for (what, count, step) in claims {
        let folder = Folder::with(&[&repeating(100, count, step)]);
        assert_eq!(outcome(&folder, "report", "").0, Some(0));
        for command in ["report", "find trace.gz 16", "diff trace.gz trace.gz"] {
            let (status, message) = outcome(&folder, command, "1MiB");
            assert!(
                status == Some(2) && message.contains(what) && message.contains("the 1.0 MiB of memory"),
                "{message}"
            );
        }
    }
    let (status, message) = outcome(&Folder::with(&[Recording::first().exit()]), "report", "plenty");
    assert!(status == Some(2) && message.contains("TRACKER_MAX_MEMORY is a size"), "{message}");
}

#[test]
fn running_processes_share_the_memory() {
    let [one, other] =
        [100, 101].map(|pid| repeating(pid, 15_000, |recording, number| _ = recording.alloc_at(16 * number, 1, &[])));
    let folder = Folder::with(&[&one, &other]);
    let _running = [&one, &other].map(|recording| folder.hold_lock(recording.id));
    assert_eq!(outcome(&folder, "report", "1MiB").0, Some(2));
    assert_eq!(outcome(&folder, "report --process 101", "1MiB").0, Some(0));
}

/// A trace whose replay is small beside what the later stages make of its stacks.
fn with_many_stacks() -> Folder {
    let functions = ["serve", "parse", "cache", "scratch", HOSTILE];
    // Each digit is a step to another function, since a function that calls itself adds nothing to a path.
    let frames = |number: u64| {
        let mut at = 0;
        [14, 12, 10, 8, 6, 4, 2, 0].map(|shift| {
            at += 1 + (number >> shift & 3) as usize;
            frame(functions[at % functions.len()], false)
        })
    };
    Folder::with(&[repeating(100, 40_000, |it, number| _ = it.alloc_at(16, 1, &frames(number)).free(16)).exit()])
}

#[test]
fn the_limit_also_holds_after_the_replay() {
    let (status, message) = outcome(&with_many_stacks(), "diff trace.gz trace.gz", "32MiB");
    assert!(status == Some(2) && message.contains("this needs more than the 32.0 MiB of memory"), "{message}");
}

#[test]
fn a_limit_on_address_space_aborts_nothing() {
    let folder = with_many_stacks();
    let refusals = [64, 72, 80].into_iter().filter(|megabytes| {
        let mut command = Command::new("prlimit");
        command.arg(format!("--as={megabytes}000000")).arg(env!("CARGO_BIN_EXE_tracker"));
        command.args(["diff", "trace.gz", "trace.gz"]).env("TRACKER_MAX_MEMORY", "1GiB");
        let output = command.current_dir(&folder.0).output().unwrap();
        let is_refused = String::from_utf8_lossy(&output.stderr).contains("more memory than the system gives");
        assert_eq!(output.status.code(), Some(if is_refused { 2 } else { 0 }), "{megabytes} MB: {output:?}");
        is_refused
    });
    assert_ne!(refusals.count(), 0);
}
