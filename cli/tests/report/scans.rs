//! What is lost and who holds the rest, from scans that are made by hand.

use crate::fixture::{Folder, Recording, column, frame};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use track_format::extra_note::ExtraNote;
use track_format::note::{HeapKind, Note};
use track_format::process::{Origin, ProcessStart};
use track_format::scan::{Missing, Obstacle, RootKind, ScanNote, Trigger, WordEncoder};

/// The main thread's stack, which is the only range of roots.
const STACK: u64 = 0x7000_0000;
const A: u64 = 0x1000;
const B: u64 = 0x2000;
const C: u64 = 0x3000;
const D: u64 = 0x4000;

impl Recording {
    pub fn scan_note(&mut self, note: ScanNote) -> &mut Self {
        self.packer.extra_note(&ExtraNote::Scan(note));
        self
    }

    pub fn begin_scan(&mut self, trigger: Trigger, label: &str) -> &mut Self {
        self.scan_note(ScanNote::Begin { trigger, time_us: 0, label: label.as_bytes(), cleared: true });
        if trigger != Trigger::Exit {
            self.note(Note::Mark { label: label.as_bytes(), time_us: 0 });
        }
        self.scan_note(ScanNote::Root { start: STACK, end: STACK + 0x1000, kind: RootKind::Stack { tid: 100 } })
    }

    /// Each word is a location and a value.
    pub fn end_scan(&mut self, words: &[(u64, u64)]) -> &mut Self {
        let words = BTreeMap::from_iter(words.iter().copied());
        let mut buffer = vec![0; (words.len() + 1) * WordEncoder::MAX_WORD_LEN];
        let mut encoder = WordEncoder::new(&mut buffer);
        for (&location, &value) in &words {
            encoder.push(location, value);
        }
        self.scan_note(ScanNote::Words(encoder.take()));
        self.scan_note(ScanNote::End { failure: None, words: words.len() as u64, pause_us: 0, time_us: 0 })
    }

    pub fn scan_and_exit(&mut self, words: &[(u64, u64)]) -> Folder {
        Folder::with(&[self.begin_scan(Trigger::Exit, "").end_scan(words).exit()])
    }
}

/// A block of each of four sites, with 1, 2, 4 and 8 KiB.
fn four_blocks(mut app: Recording) -> Recording {
    app.alloc(A, 1024, "main cache").alloc(B, 2048, "main parse");
    app.alloc(C, 4096, "main serve").alloc(D, 8192, "main scratch");
    app
}

fn app() -> Recording {
    four_blocks(Recording::first())
}

/// The lost, the indirectly lost and the reachable bytes.
fn verdict(figures: &Value) -> Value {
    json!([figures["lost_bytes"], figures["indirect_bytes"], figures["reachable_bytes"]])
}

fn totals(folder: &Folder, arguments: &str) -> Value {
    verdict(&folder.json(arguments)["totals"])
}

#[test]
fn the_report_leads_with_a_lost_cycle_and_with_the_root_of_the_rest() {
    let mut app = app();
    let folder = app.alloc(0x9000, 512, "main cache").scan_and_exit(&[
        (A, B),
        (B, A + 8),
        (B + 8, C),
        (STACK, 0x9000),
        (0x9000, D),
    ]);
    let expected = "
Lost, by owner
    7.0 KiB  100%  cache    app.c:40  < main
       1 cycle of    2.0 KiB in 1 block: parse (app.c:30)
              and    1.0 KiB in 1 block: cache (app.c:40)
       which hold    4.0 KiB in 1 block: serve (app.c:20)

Still reachable, by root
    8.5 KiB  100%  stack of the main thread
          8.0 KiB    > cache > scratch (app.c:50)
            512 B    > cache (app.c:40)
";
    let text = folder.report("");
    assert_eq!(text.lines().nth(1), Some("Lost 7.0 KiB in 3 blocks    Still reachable 8.5 KiB in 2 blocks"));
    assert!(text.contains(expected) && !text.contains("Not freed"), "{text}");
    let markdown = folder.report("--format markdown");
    assert!(markdown.contains("- Lost **7.0 KiB** in 3 blocks") && markdown.contains("└ 1 cycle of"), "{markdown}");

    let report = folder.json("--sort retained_bytes --top 1");
    assert_eq!(verdict(&report["totals"]), json!([7168, 7168, 8704]));
    assert_eq!(column(&report["reachability"]["owners"], "cycle"), json!([true]));
    assert_eq!(report["sites"][0]["retained_bytes"], 8704);
    assert_eq!(verdict(&report["other_sites"]), json!([6144, 6144, 8192]));
    assert_eq!(report["other_sites"]["retained_bytes"], Value::Null);
    let csv = folder.report("--format csv --sort retained_bytes --top 1");
    assert!(
        csv.contains(",1024,1,1024,512,1,8704,5120,,,,0,cache,/src/app.c,40\n")
            && csv.contains(",6144,2,6144,8192,1,,2048,,,,0,,,\n"),
        "{csv}"
    );
}

#[test]
fn without_a_scan_the_figures_are_null() {
    let folder = Folder::with(&[app().exit()]);
    let report = folder.json("");
    assert_eq!(verdict(&report["sites"][0]["stacks"][0]), json!([null, null, null]));
    assert!(report["reachability"].is_null() && report["sites"][0]["held_by"].is_null());
    assert!(folder.refusal("--group-by root").contains("there is no scan"));

    let skipped = ScanNote::Skipped { trigger: Trigger::Exit, why: Obstacle::TooLarge, time_us: 0 };
    let text = Folder::with(&[app().scan_note(skipped).exit()]).report("");
    assert!(text.contains("Not freed 15.0 KiB") && text.contains(Obstacle::TooLarge.describe()), "{text}");
}

#[test]
fn a_scan_that_lacks_roots_or_words_calls_nothing_lost() {
    let registers = ScanNote::Missing { what: Missing::Registers { tid: 101 }, why: Obstacle::NoPtrace };
    let memory =
        |start| ScanNote::Missing { what: Missing::Memory { start, end: start + 8 }, why: Obstacle::Unreadable };
    let scanned =
        |note| Folder::with(&[app().begin_scan(Trigger::Exit, "").scan_note(note).end_scan(&[(STACK, A)]).exit()]);
    for note in [registers, memory(A), memory(STACK)] {
        let report = scanned(note).json("");
        assert_eq!(verdict(&report["totals"]), json!([null, null, null]));
        assert!(column(&report["warnings"], "code").as_array().unwrap().contains(&json!("scan")));
        assert_eq!(column(&report["reachability"]["roots"], "bytes"), json!([1024]));
    }
    assert_eq!(totals(&scanned(memory(0x9_0000)), ""), json!([14336, 0, 1024]));

    let cut = Folder::with(&[app().begin_scan(Trigger::Exit, "").exit()]);
    assert!(cut.refusal("--sort lost_bytes").contains("was cut short"));
    let end = ScanNote::End { failure: None, words: 5, pause_us: 0, time_us: 0 };
    let damaged = Folder::with(&[app().begin_scan(Trigger::Exit, "").scan_note(end).exit()]);
    assert!(damaged.refusal("--sort lost_bytes").contains("is damaged"));
}

#[test]
fn a_rule_between_two_scans_says_that_the_second_has_not_ended() {
    let mut app = app();
    app.begin_scan(Trigger::Call, "one").end_scan(&[]).begin_scan(Trigger::Call, "two");
    let folder = Folder::with(&[app.end_member()]);
    let diff = "diff trace.gz@mark:one trace.gz@mark:two --fail-on lost_bytes>+0";
    let output = folder.tracker(diff).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && error.contains("the last scan of app"), "{error}");
}

#[test]
fn a_block_that_is_freed_later_was_not_lost_and_a_moment_picks_its_scan() {
    let mut app = app();
    app.begin_scan(Trigger::Call, "one").end_scan(&[(A, B), (STACK, D)]).free(A).alloc(A, 1024, "main cache");
    let folder = app.scan_and_exit(&[]);
    assert_eq!(totals(&folder, "--at mark:one"), json!([4096, 0, 11264]));
    assert_eq!(totals(&folder, ""), json!([15360, 0, 0]));
    assert!(folder.report("--at mark:one").contains("as of the scan one"));
}

#[test]
fn a_realloc_in_progress_keeps_what_its_old_and_new_blocks_point_to() {
    const NEW: u64 = 0x9000;
    let mut app = app();
    app.packer.realloc_begin(A);
    app.begin_scan(Trigger::Call, "busy").end_scan(&[(A + 8, B), (NEW, C), (0xa000, D)]);
    let stack = app.packer.stack(&[frame("cache", false)]);
    app.packer.realloc(NEW, 2048, stack);
    assert_eq!(totals(&Folder::with(&[app.exit()]), ""), json!([8192, 0, 6144]));
}

#[test]
fn unrecorded_memory_is_a_root_and_a_sample_gives_no_verdict() {
    let words = [(0x9000, A), (A, B)];
    assert_eq!(totals(&app().scan_and_exit(&words), ""), json!([15360, 2048, 0]));
    let attached = four_blocks(Recording::new(100, "./app", Origin::Attach, 0)).scan_and_exit(&words);
    assert_eq!(totals(&attached, ""), json!([12288, 0, 3072]));
    assert!(attached.report("").contains("more may be lost"));

    let start = ProcessStart { sample_bytes: 512, ..Recording::start(100, "./app", Origin::First, 0) };
    let sampled = four_blocks(Recording::started(start)).scan_and_exit(&words);
    assert!(sampled.refusal("--sort lost_bytes").contains("a sample cannot tell"));
}

#[test]
fn a_suppression_covers_what_its_blocks_hold() {
    let folder = app().scan_and_exit(&[(A, B), (B, C)]);
    std::fs::write(folder.0.path().join("leaks"), "leak:^cache$\n").unwrap();
    let report = folder.json("--suppressions leaks");
    assert_eq!(verdict(&report["totals"]), json!([8192, 0, 6144]));
    assert_eq!([&report["totals"]["leaked_bytes"], &report["totals"]["suppressed_bytes"]], [14336, 1024]);
}

#[test]
fn a_slot_of_a_pool_keeps_its_blocks_though_only_an_index_leads_to_it() {
    let mut app = app();
    app.note(Note::HeapCreated { heap: 2, kind: HeapKind::Arena, name: b"pool" });
    app.alloc_in(2, A + 64, 32, "main serve").alloc_in(2, C + 64, 16, "main serve");
    let folder = app.scan_and_exit(&[(STACK, A), (A + 64, B), (C + 64, D)]);
    assert_eq!(totals(&folder, "")[2], 3072);
    assert_eq!(totals(&folder, "--heap pool"), json!([48, 0, 0]));
}

#[test]
fn a_process_without_a_scan_leaves_the_totals_unknown_and_the_others_told() {
    let (mut first, mut second) = (app(), Recording::new(101, "./other", Origin::First, 0));
    first.begin_scan(Trigger::Exit, "").end_scan(&[(STACK, D)]).exit();
    let folder = Folder::with(&[&first, second.alloc(A, 8, "main").exit()]);
    assert_eq!(totals(&folder, ""), json!([null, null, null]));
    assert_eq!(totals(&folder, "--process app"), json!([7168, 0, 8192]));
    let text = folder.report("");
    assert!(text.contains("Lost 7.0 KiB") && text.contains("other (pid 101) was not scanned"), "{text}");
}

#[test]
fn blocks_are_grouped_by_root_and_found_with_their_paths() {
    let folder = app().scan_and_exit(&[(STACK, A), (A, B), (C, D)]);
    let report = folder.json("--group-by root");
    assert_eq!(report["group_by"], "root");
    assert_eq!(column(&report["sites"], "label"), json!(["stack of the main thread", "(lost)"]));
    assert_eq!(
        report["sites"].as_array().unwrap().iter().map(verdict).collect::<Value>(),
        json!([[0, 0, 3072], [12288, 8192, 0]])
    );
    assert_eq!(column(&report["sites"], "allocations"), json!([null, null]));
    assert!(folder.refusal("--group-by type --sort peak_bytes").contains("a type has no peak_bytes"));

    let find = |arguments: &str| {
        String::from_utf8(folder.tracker(&format!("find trace.gz {arguments}")).output().unwrap().stdout).unwrap()
    };
    assert!(find("0x2008").contains("retaining 2.0 KiB, held by stack of the main thread > cache"));
    assert!(find("0x3000").contains("lost: nothing points to it"));
    assert!(find("0x4000").contains("lost with its owner: serve (app.c:20)"));
    let found: Value = serde_json::from_str(&find("0x1000 --format json")).unwrap();
    assert_eq!(found["blocks"][0]["scan"]["retained_bytes"], 3072);
}

#[test]
fn a_growing_site_is_said_to_be_lost_or_held() {
    let (mut app, mut words) = (Recording::first(), Vec::new());
    for step in 1..=300 {
        let (held, lost) = (0x10_0000 + step * 0x2000, 0x10_1000 + step * 0x2000);
        app.alloc(held, 2048, "main cache").alloc(lost, 1024, "main parse").tick(step * 100);
        words.push((if step == 300 { STACK } else { held + 0x2000 }, held));
    }
    let folder = app.scan_and_exit(&words);
    let text = folder.report("");
    let growing = text.split("Still growing").nth(1).unwrap();
    assert!(growing.contains("held    600 KiB by stack of the main thread > cache (app.c:40) [300 linked]"), "{text}");
    assert!(growing.contains("lost    300 KiB"), "{text}");
    assert_eq!(column(&folder.json("")["growing"], "lost_bytes"), json!([0, 307_200]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Words lie in blocks, in the gaps between them and on the stack, and point anywhere.
    #[test]
    fn the_verdict_is_that_of_a_search_of_every_word(
        shapes in prop::collection::vec((3..40_u64, prop_oneof![0..4_u64, 0..4_u64, Just(1 << 18)]), 1..80),
        pointers in prop::collection::vec(((0..100_usize, 0..44_u64), (0..80_usize, 0..330_u64)), 0..250),
    ) {
        let (mut app, mut blocks, mut next) = (Recording::first(), Vec::new(), A);
        for (words, gap) in shapes {
            app.alloc(next, words * 8, "main cache");
            blocks.push(next..next + words * 8);
            next += (words + gap) * 8;
        }
        let word = |((from, at), (to, offset)): ((usize, u64), (usize, u64))| {
            let base = if from >= 80 { STACK } else { blocks[from % blocks.len()].start };
            (base + at * 8, blocks[to % blocks.len()].start + offset)
        };
        let words: BTreeMap<_, _> = pointers.into_iter().map(word).collect();
        let block_at = |address: &u64| blocks.iter().position(|block| block.contains(address));
        let mut reached = BTreeSet::new();
        while let Some(block) = words.iter().find_map(|(location, value)| {
            let is_held = *location >= STACK || block_at(location).is_some_and(|from| reached.contains(&from));
            block_at(value).filter(|to| is_held && !reached.contains(to))
        }) {
            reached.insert(block);
        }
        let mut expected = [0; 3];
        for (block, range) in blocks.iter().enumerate() {
            let is_pointed_to = words.iter().any(|(at, value)| range.contains(value) && block_at(at).is_some_and(|from| from != block));
            let is_reached = reached.contains(&block);
            for (sum, counts) in expected.iter_mut().zip([!is_reached, !is_reached && is_pointed_to, is_reached]) {
                *sum += u64::from(counts) * (range.end - range.start);
            }
        }
        prop_assert_eq!(totals(&app.scan_and_exit(&Vec::from_iter(words)), ""), json!(expected));
    }
}
