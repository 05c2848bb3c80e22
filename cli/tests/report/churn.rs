//! Short-lived blocks, and buffers that grow by copying.

use crate::fixture::{Folder, Recording};
use serde_json::{Value, json};
use track_format::note::Note;
use track_format::process::{Origin, ProcessStart};

const METRIC: &str = "short_lived_allocations";

fn site<'a>(report: &'a Value, function: &str) -> &'a Value {
    report["sites"].as_array().unwrap().iter().find(|site| site["function"] == function).unwrap()
}

/// Allocates blocks that are never freed, from the address `first` on.
fn keep(recording: &mut Recording, first: u64, count: u64) {
    for block in 0..count {
        recording.alloc(first + block * 16, 8, "main cache");
    }
}

/// Allocates three blocks in each round, and frees them in the same order.
fn churning(rounds: usize) -> Recording {
    let mut recording = Recording::first();
    for _ in 0..rounds {
        recording.alloc(16, 8, "main parse").alloc(32, 8, "main parse").alloc(48, 8, "main parse");
        recording.free(16).free(32).free(48).alloc(16, 8, "main scratch").free(16);
    }
    recording.exit();
    recording
}

#[test]
fn a_block_is_short_lived_for_a_hundred_allocations_of_its_own_thread() {
    let mut recording = Recording::first();
    recording.alloc(16, 8, "main serve").alloc(32, 8, "main parse");
    keep(&mut recording, 1 << 20, 100);
    recording.free(16).free(32).note(Note::Mark { label: b"a", time_us: 0 }).alloc(16, 8, "main scratch");
    recording.note(Note::Mark { label: b"b", time_us: 0 }).packer.thread(2);
    keep(&mut recording, 2 << 20, 10_000);
    let folder = Folder::with(&[recording.free(16).exit()]);

    let report = folder.json("");
    let counts = ["serve", "parse", "scratch", "cache"].map(|function| site(&report, function)[METRIC].clone());
    assert_eq!(json!(counts), json!([0, 1, 1, 0]));
    assert_eq!(site(&report, "parse")["stacks"][0][METRIC], 1);
    for (flags, total) in
        [("", 2), ("--since mark:a", 1), ("--since mark:b", 0), ("--at mark:b", 1), ("--filter parse", 1)]
    {
        assert_eq!(folder.json(flags)["totals"][METRIC], total, "{flags}");
    }
}

#[test]
fn a_report_lists_the_churn_that_temporaries_miss() {
    let text = Folder::with(&[&churning(500)]).report("");
    let (_, list) = text.split_once("Most short-lived allocations\n").expect(&text);
    assert!(list.lines().next().is_some_and(|row| row.contains("1,500") && row.contains("parse")), "{text}");
    assert!(!Folder::with(&[&churning(5)]).report("").contains("short-lived"));
}

#[test]
fn a_sample_cannot_tell_what_is_short_lived() {
    let start = ProcessStart { sample_bytes: 64, ..Recording::start(100, "./app", Origin::First, 0) };
    let folder = Folder::with(&[Recording::started(start).alloc(16, 800, "main parse").free(16).exit()]);
    let report = folder.json("");
    assert_eq!((&report["totals"][METRIC], &report["sites"][0][METRIC]), (&Value::Null, &Value::Null));
    assert!(folder.refusal("--sort short_lived_allocations").contains("without --sample"));
    let check = folder.tracker("check trace.gz --fail-on short_lived_allocations>0").output().unwrap();
    assert_eq!(check.status.code(), Some(2));
}

#[test]
fn a_diff_shows_churn_and_a_baseline_may_lack_it() {
    let (old, new) = (Folder::with(&[&churning(10)]), Folder::with(&[&churning(30)]));
    let baseline = String::from_utf8(old.tracker("baseline trace.gz").output().unwrap().stdout).unwrap();
    let diff = |baseline: &str, flags: &str| {
        std::fs::write(new.0.path().join("base"), baseline).unwrap();
        let output = new.tracker(&format!("diff base trace.gz {flags}")).output().unwrap();
        let words = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        (output.status.code().unwrap(), words)
    };
    let (_, text) = diff(&baseline, "");
    for part in
        ["temporary_allocations 10 30 +20", "short_lived_allocations 40 120 +80", "short-lived site", "0 +60 parse"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    let rule = "--fail-on short_lived_allocations>+10%";
    let (status, text) = diff(&baseline, rule);
    assert!(status == 1 && text.contains("+60 in parse"), "{text}");

    let without = |line: &str| line.split(' ').filter(|word| !word.starts_with(METRIC)).collect::<Vec<_>>().join(" ");
    let lacking = baseline.lines().map(without).collect::<Vec<_>>().join("\n");
    let (status, text) = diff(&lacking, "");
    assert!(status == 0 && text.contains("short_lived_allocations - 120 -"), "{text}");
    assert_eq!(diff(&lacking, rule).0, 2);
}

#[test]
fn a_buffer_that_grows_by_copying_gets_the_hint_and_chance_gets_none() {
    let (mut recording, mut seed) = (Recording::first(), 1_u64);
    let at = |base: u64, step: u64| base + step % 2 * (1 << 20);
    recording.alloc(at(16, 0), 1, "main parse").alloc(at(32, 0), 1, "main serve").alloc(at(48, 0), 1, "main cache");
    for step in 1..=2000 {
        // A buffer that gains a byte, from two places in turn.
        recording.alloc(at(16, step), step + 1, ["main parse", "main serve parse"][step as usize % 2]);
        recording.free(at(16, step - 1));
        // One that doubles, while its new element allocates.
        if step <= 10 {
            recording.alloc(at(32, step), 1 << step, "main serve").alloc(4096 + step * 16, 8, "main scratch");
            recording.free(at(32, step - 1));
        }
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        recording.alloc(at(48, step), seed >> 54, "main cache").free(at(48, step - 1));
    }
    let folder = Folder::with(&[recording.exit()]);

    let report = folder.json("");
    let steps = |count, moved: u64, bytes| json!({ "count": count, "moved_bytes": moved, "longest_chain": count, "longest_chain_bytes": bytes });
    assert_eq!(site(&report, "parse")["copies"], steps(2000, 2_001_000, 2001));
    assert_eq!(site(&report, "serve")["copies"], steps(10, 1023, 1024));
    assert_eq!(site(&report, "cache")["copies"], steps(0, 0, 0));
    assert_eq!(site(&report, "parse")["reallocs"], steps(0, 0, 0));
    let text = folder.report("--stacks 1");
    let (lists, chains) = text.split_once("Most reallocs of one buffer").expect(&text);
    assert!(lists.contains("grown 10 times, to 1.0 KiB: reserve its size\n"), "{text}");
    assert!(chains.contains("grown 2,000 times, to 2.0 KiB: reserve its size, or double it"), "{text}");
}
