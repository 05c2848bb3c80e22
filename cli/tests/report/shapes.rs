//! The sizes, lifetimes and realloc chains of a site.

use crate::fixture::{Folder, Recording, frame};
use serde_json::json;

fn realloc(recording: &mut Recording, (from, to): (u64, u64), size: u64, function: &str) {
    let stack = recording.packer.stack(&[frame(function, false)]);
    recording.packer.realloc_begin(from);
    recording.packer.realloc(to, size, stack);
}

#[test]
fn sizes_and_lifetimes_are_counted_between_the_moments() {
    let mut recording = Recording::first();
    for (address, size) in [(16, 0), (32, 16), (48, 17), (96, 32), (160, 1 << 40)] {
        recording.alloc(address, size, "main parse");
    }
    recording.free(16).tick(50).free(32).alloc(16, 100, "main serve parse").tick(5000).free(48).free(16);
    let folder = Folder::with(&[recording.tick(2_000_000).free(96).exit()]);

    let size = |min: u64, max: Option<u64>, count| json!({ "min_bytes": min, "max_bytes": max, "allocations": count });
    let life = |min: u64, below: Option<u64>, count| json!({ "min_ms": min, "below_ms": below, "allocations": count });
    let site = &folder.json("")["sites"][0];
    let sizes = [size(0, Some(16), 2), size(17, Some(32), 2), size(65, Some(128), 1), size((1 << 34) + 1, None, 1)];
    assert_eq!(site["sizes"], json!(sizes));
    let lives = [life(0, Some(10), 1), life(10, Some(100), 1), life(1000, Some(10_000), 2), life(1_000_000, None, 1)];
    assert_eq!(site["lifetimes"], json!(lives));

    let site = &folder.json("--since 50ms --at 5s")["sites"][0];
    assert_eq!((&site["sizes"], &site["lifetimes"]), (&json!([size(65, Some(128), 1)]), &json!([])));
    assert!(folder.report("--since 50ms --at 5s --stacks 1").contains("lifetimes    100% not freed"));
}

#[test]
fn a_long_chain_is_pointed_out_among_many_short_ones() {
    let (mut recording, mut other) = (Recording::first(), 1 << 30);
    recording.alloc(16, 1, "serve");
    for step in 1..=1000 {
        realloc(&mut recording, (16 + (step - 1) % 2 * 4096, 16 + step % 2 * 4096), step + 1, "parse");
        // More than are followed at once, and all of them stay live.
        for _ in 0..16 {
            other += 64;
            recording.alloc(other, 8, "cache");
            realloc(&mut recording, (other, other), 16, "cache");
        }
    }
    // A failure or a shrinking does not end the chain, but a free does.
    recording.packer.realloc_begin(16);
    recording.packer.realloc_failed();
    realloc(&mut recording, (16, 16), 10, "parse");
    realloc(&mut recording, (16, 16), 2048, "parse");
    recording.free(16).alloc(16, 1, "serve");
    realloc(&mut recording, (16, 16), 2, "cache");
    let folder = Folder::with(&[recording.exit()]);

    let report = folder.json("");
    let of =
        |name| &report["sites"].as_array().unwrap().iter().find(|site| site["function"] == name).unwrap()["reallocs"];
    assert_eq!(
        *of("parse"),
        json!({ "count": 1001, "moved_bytes": 500_500, "longest_chain": 1001, "longest_chain_bytes": 2048 })
    );
    assert_eq!(
        *of("cache"),
        json!({ "count": 16_001, "moved_bytes": 0, "longest_chain": 1, "longest_chain_bytes": 16 })
    );
    for format in ["text", "markdown"] {
        let text = folder.report(&format!("--stacks 1 --format {format}"));
        let (_, chains) = text.split_once("Most reallocs of one buffer").unwrap();
        assert!(chains.contains("grown 1,001 times, to 2.0 KiB: reserve") && !chains.contains("cache"), "{text}");
    }
}
