//! Reading journals, and folding them in with `tracker symbolize`.

use crate::fixture::{Folder, Recording, frame, gunzip, gzip, stored_symbols};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use track_format::journal::{Progress, SLOT_WORDS, chunk, file_suffix, header, record};
use track_format::process::{Origin, ProcessId};
use track_format::recover::recover;
use tracker::replay::{Ended, Replay, ReplayOptions};
use tracker::trace::Trace;

const APP: ProcessId = 100 << 8;

/// The slots of a process that died with `blocks` allocations of 5 bytes unwritten, and one more in its member 1.
fn slots(process: ProcessId, blocks: u64) -> Vec<u8> {
    const BLOCKS_PER_CHUNK: usize = 1000;
    let mut words = vec![header::MAGIC, process, 7, 2];
    let addresses: Vec<_> = (1..=blocks + 1).map(|number| number * 32).collect();
    for (serial, addresses) in (0..).zip(addresses.chunks(BLOCKS_PER_CHUNK)) {
        let mut records = vec![record::head(record::STAMP, 1), record::head(record::THREAD, 1)];
        for &address in addresses {
            records.extend([record::head(record::ALLOC, address), record::shape(5, 0, 1), frame("main", false).0]);
        }
        let progress = Progress { sequence: 1, before: 0, after: if serial == 0 { 5 } else { 0 } };
        words.resize(words.len().next_multiple_of(SLOT_WORDS), 0);
        words.extend([chunk::MAGIC, process, 0, serial, records.len() as u64, progress.to_word(), 0, 0]);
        words.extend(records);
    }
    words.resize(words.len().next_multiple_of(SLOT_WORDS), 0);
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

fn written() -> Vec<u8> {
    [Recording::first().alloc(32, 5, "main").end_member().bytes(), stored_symbols()].concat()
}

fn journal(folder: &Folder) -> PathBuf {
    folder.0.path().join(format!("trace.gz{}", file_suffix(APP)))
}

fn with_journal(trace: &[u8], slots: &[u8]) -> Folder {
    let folder = Folder::with_bytes(trace);
    fs::write(journal(&folder), slots).unwrap();
    folder
}

fn outline(folder: &Folder, trace: &str) -> Value {
    let report = folder.json(trace);
    json!([report["complete"], report["processes"][0]["ended"], report["totals"]["allocations"]])
}

fn symbolize(folder: &Folder, trace: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracker"));
    let output = command.args(["symbolize", trace]).current_dir(&folder.0).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Reads the same before and after, and leaves one file that a second time does not change. Gives that file.
#[track_caller]
fn assert_folds(trace: &[u8], slots: &[u8], expected: &Value) -> Vec<u8> {
    let folder = with_journal(trace, slots);
    assert_eq!(&outline(&folder, ""), expected);
    assert!(fs::read(folder.trace()).unwrap() == trace && fs::read(journal(&folder)).unwrap() == slots);
    symbolize(&folder, "trace.gz");
    let folded = fs::read(folder.trace()).unwrap();
    assert_eq!((&outline(&folder, ""), fs::read_dir(&folder.0).unwrap().count()), (expected, 1));
    // As if the first had been stopped before it removed the journal.
    fs::write(journal(&folder), slots).unwrap();
    symbolize(&folder, "trace.gz");
    assert!(fs::read(folder.trace()).unwrap() == folded && !journal(&folder).exists());
    folded
}

#[test]
fn a_journal_is_read_and_folded_into_any_form() {
    let (expected, slots, plain) = (json!([true, "killed", 4]), slots(APP, 3), gunzip(&written()));
    let folded = gunzip(&assert_folds(&written(), &slots, &expected));
    assert_eq!(assert_folds(&plain, &slots, &expected), folded);
    assert_eq!(gunzip(&assert_folds(&gzip(&plain, 9), &slots, &expected)), folded);
    assert_folds(&gzip(&written(), 9), &slots, &expected);
}

#[test]
fn a_write_that_death_tore_costs_nothing_and_leaves_valid_gzip() {
    let (slots, expected) = (slots(APP, 3), json!([true, "killed", 4]));
    let torn = recover(&slots, APP, 2).unwrap();
    for length in [1, 37, 60, torn.len() - 1] {
        let folded = assert_folds(&[&written(), &torn[..length]].concat(), &slots, &expected);
        assert_eq!(folded, [written(), torn.clone()].concat());
    }
    assert_folds(&[&gunzip(&written()), &gunzip(&torn)[..50]].concat(), &slots, &expected);
}

#[test]
fn an_interrupted_fold_is_finished_without_counting_twice() {
    let slots = slots(APP, 300_000);
    let members = recover(&slots, APP, 2).unwrap();
    let first = track_format::member::Index::parse(&members).unwrap().member_len as usize;
    assert!(first < members.len());
    let folder = with_journal(&[&written(), &members[..first]].concat(), &slots);
    symbolize(&folder, "trace.gz");
    assert_eq!(outline(&folder, ""), json!([true, "killed", 300_001]));
}

#[test]
fn a_cut_stays_known_whatever_is_appended() {
    let start = Recording::first().bytes();
    for length in [start.len(), start.len() + 10, start.len() + 60] {
        assert_folds(&written()[..length], &slots(APP, 3), &json!([false, "killed", 0]));
    }
}

#[test]
fn a_guest_is_recovered_from_the_journal_of_a_host_that_exited() {
    let mut guest = Recording::new(101, "worker", Origin::Fork(APP), 1);
    guest.alloc(32, 5, "main").end_member();
    let slots = [slots(APP, 0), slots(guest.id, 3)].concat();
    for late_events in [0, 1] {
        let mut host = Recording::first();
        host.alloc(32, 5, "main").exit();
        (0..late_events).for_each(|_| _ = host.free(32).end_member());
        assert_folds(&[host.bytes(), guest.bytes()].concat(), &slots, &json!([true, "exit", 5]));
    }
}

#[test]
fn a_live_process_keeps_its_journal_until_it_dies_under_a_follower() {
    let folder = with_journal(&written(), &slots(APP, 3));
    let held = folder.hold_lock(APP);
    symbolize(&folder, "trace.gz");
    assert_eq!(outline(&folder, ""), json!([true, "running", 1]));
    fs::copy(folder.trace(), folder.0.path().join("copy.gz")).unwrap();
    symbolize(&folder, "copy.gz");
    assert_eq!(outline(&folder, "copy.gz"), json!([false, "killed", 1]));

    let mut traces = [Trace::open(&folder.trace()).unwrap()];
    let mut replay = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {}).unwrap();
    drop(held);
    for round in 0..2 {
        traces[0].refresh().unwrap();
        replay.advance(&traces, &|_, _| {}).unwrap();
        let snapshot = replay.snapshot();
        let process = &snapshot.processes[0];
        assert_eq!((process.facts.ended, process.heaps[0].totals().allocations), (Ended::Killed, 4), "{round}");
        assert!(snapshot.damage.is_empty() && process.facts.losses.is_empty());
        symbolize(&folder, "trace.gz");
    }
    assert_eq!(traces[0].processes()[0].events.len(), 2);
}

#[test]
fn a_renamed_trace_takes_its_journal_and_a_copy_leaves_it() {
    let folder = with_journal(&written(), &slots(APP, 3));
    fs::copy(folder.trace(), folder.0.path().join("copy.gz")).unwrap();
    symbolize(&folder, "copy.gz");
    assert!(journal(&folder).exists());
    fs::rename(folder.trace(), folder.0.path().join("renamed")).unwrap();
    symbolize(&folder, "renamed");
    assert!(!journal(&folder).exists());
    for name in ["copy.gz", "renamed"] {
        assert_eq!(outline(&folder, name), json!([true, "killed", 4]));
    }
}

#[test]
fn a_journal_that_cannot_be_used_is_named_and_kept() {
    let whole = slots(APP, 3);
    let folder = with_journal(&written(), &whole[..whole.len() - 100]);
    let check = |cause: &str| {
        symbolize(&folder, "trace.gz");
        let report = folder.json("");
        assert!(report["complete"] == false && report["warnings"].to_string().contains(cause), "{report}");
        fs::remove_file(journal(&folder)).unwrap();
    };
    check(".journal: it is cut short");
    assert!(Command::new("mkfifo").arg(journal(&folder)).status().unwrap().success());
    check(".journal: it is not a regular file");
}
