//! Who owns resident memory, from scans that are made by hand.

use crate::fixture::{Folder, Recording};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::ops::Range;
use track_format::scan::{MappingKind, RangeKind, ScanNote, Trigger, WordEncoder};

const PAGE: u64 = 4096;
const HEAP: u64 = 0x10_0000;

impl Recording {
    fn begin_pages(&mut self, has_glibc_malloc: bool) -> &mut Self {
        self.begin_scan(Trigger::Exit, "").scan_note(ScanNote::Pages { page_bytes: PAGE, has_glibc_malloc })
    }

    fn range(&mut self, kind: RangeKind, range: Range<u64>) -> &mut Self {
        let mut buffer = [0; WordEncoder::MAX_WORD_LEN];
        let mut encoder = WordEncoder::new(&mut buffer);
        encoder.push(range.start & !7, range.end);
        self.scan_note(ScanNote::Ranges { kind, ranges: encoder.take() })
    }

    fn mapping(&mut self, Range { start, end }: Range<u64>, resident_bytes: u64, swapped_bytes: u64) -> &mut Self {
        self.scan_note(ScanNote::Mapping { start, end, kind: MappingKind::Anonymous, resident_bytes, swapped_bytes })
    }
}

/// Ten pages of the allocator's, of which the last is swapped out, and two that nothing claims. Two blocks share the
/// first page, and one lies on the sixth.
fn three_blocks(has_glibc_malloc: bool) -> Folder {
    let mut app = Recording::first();
    app.alloc(HEAP + 16, 100, "main cache").alloc(HEAP + 1024, 8, "main parse");
    app.alloc(HEAP + 5 * PAGE + 16, 24, "main serve");
    app.begin_pages(has_glibc_malloc).mapping(HEAP..HEAP + 12 * PAGE, 11 * PAGE, PAGE);
    app.range(RangeKind::Resident, HEAP..HEAP + 9 * PAGE)
        .range(RangeKind::Resident, HEAP + 10 * PAGE..HEAP + 12 * PAGE);
    if has_glibc_malloc {
        app.scan_note(ScanNote::Heap { start: HEAP, end: HEAP + 10 * PAGE, arena: HEAP + 48, is_last: true });
    } else {
        app.range(RangeKind::Allocator, HEAP..HEAP + 10 * PAGE);
    }
    Folder::with(&[app.end_scan(&[]).exit()])
}

/// The resident, the overhead and the pinned bytes.
fn figures(report: &Value, function: &str) -> Value {
    let site = report["sites"].as_array().unwrap().iter().find(|site| site["function"] == function).unwrap();
    json!([site["resident_bytes"], site["overhead_bytes"], site["pinned_bytes"]])
}

#[test]
fn free_bytes_go_to_the_blocks_on_their_page_and_free_pages_to_the_block_above() {
    let folder = three_blocks(true);
    let report = folder.json("");
    let share = (PAGE - 112 - 32) / 2;
    assert_eq!(figures(&report, "cache"), json!([100, 12, share]));
    assert_eq!(figures(&report, "parse"), json!([8, 24, share]));
    assert_eq!(figures(&report, "serve"), json!([24, 8, 5 * PAGE - 32]));
    let memory = &report["resident_memory"][0];
    assert_eq!(
        (&memory["rss_bytes"], &memory["rss_parts"]["unexplained_bytes"]),
        (&json!(11 * PAGE), &json!(2 * PAGE))
    );
    assert_eq!((&memory["free_page_bytes"], &memory["trimmable_bytes"]), (&json!(7 * PAGE), &json!(4 * PAGE)));

    let text = folder.report("--sort pinned_bytes");
    for words in ["Resident at the exit: 44.0 KiB", "below 24 B in 1 block of serve", "4.0 KiB more is swapped out"] {
        assert!(text.contains(words), "{words} is not in:\n{text}");
    }
    assert_eq!(folder.json("--group-by root")["totals"]["resident_bytes"], 132);
}

#[test]
fn nothing_is_assumed_of_another_allocator() {
    let folder = three_blocks(false);
    let report = folder.json("");
    assert_eq!(figures(&report, "serve"), json!([24, null, PAGE - 24]));
    assert!(report["resident_memory"][0]["trimmable_bytes"].is_null());
    assert!(folder.refusal("--sort overhead_bytes").contains("glibc"));
}

#[test]
fn a_scan_without_pages_gives_null() {
    let mut app = Recording::first();
    let folder = app.alloc(HEAP, 8, "main cache").scan_and_exit(&[]);
    assert_eq!(figures(&folder.json(""), "cache"), json!([null, null, null]));
    assert!(folder.refusal("--sort pinned_bytes").contains("does not list resident pages"));
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![6 => 0..8 * PAGE, 1 => (1_u64 << 60) - PAGE..(1 << 60) + PAGE, 1 => u64::MAX - PAGE..]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Blocks and ranges overlap, are out of order, and lie at the ends of the address space.
    #[test]
    fn the_shares_add_up_whatever_a_trace_claims(
        blocks in prop::collection::vec((number(), prop_oneof![8 => 0..600_u64, 1 => number()]), 1..30),
        ranges in prop::collection::vec((0..8_usize, number(), number()), 0..20),
        has_glibc_malloc: bool,
    ) {
        let mut app = Recording::first();
        for (address, size) in blocks {
            app.alloc(address.max(1), size, "main cache");
        }
        app.begin_pages(has_glibc_malloc).range(RangeKind::Resident, 0..4 * PAGE);
        let kinds = [RangeKind::Resident, RangeKind::Stack, RangeKind::Allocator, RangeKind::CachedChunk];
        for (kind, start, end) in ranges {
            match kinds.get(kind) {
                Some(&kind) => app.range(kind, start..end),
                None if kind == 4 => app.mapping(start..end, end, start),
                None => app.scan_note(ScanNote::Heap { start, end, arena: kind as u64 - 5, is_last: true }),
            };
        }
        let report = Folder::with(&[app.end_scan(&[]).exit()]).json("");
        let memory = &report["resident_memory"][0];
        let shares = ["overhead_bytes", "free_beside_bytes", "free_page_bytes"].map(|name| memory[name].as_u64());
        prop_assert_eq!(memory["rss_parts"]["malloc_overhead_bytes"].as_u64(), Some(shares.iter().flatten().sum()));
        prop_assert!(memory["rss_bytes"].as_u64().unwrap() >= 4 * PAGE);
    }
}
