//! Weights and errors, how each view shows them, and the gate's margin.

use crate::fixture::{Folder, Recording, column};
use crate::growth::Server;
use serde_json::{Value, json};
use track_format::event::{MALLOC_HEAP, MMAP_HEAP};
use track_format::note::Note;
use track_format::process::{Origin, ProcessStart};

fn sampled(sample_bytes: u64) -> Recording {
    Recording::started(ProcessStart { sample_bytes, ..Recording::start(100, "./app", Origin::First, 0) })
}

/// The estimate and the standard error that the samples of these sizes give, in bytes or in blocks.
fn expected(sizes: &[u64], mean: f64, in_bytes: bool) -> Value {
    let (mut sum, mut variance) = (0.0, 0.0);
    for &size in sizes {
        let chance = 1.0 - (-(size.max(1) as f64) / mean).exp();
        let weight = if in_bytes { size as f64 } else { 1.0 } / chance;
        (sum, variance) = (sum + weight, variance + weight * weight * (1.0 - chance));
    }
    json!([sum.round() as i64, variance.sqrt().round() as i64])
}

fn stated(figures: &Value, name: &str) -> Value {
    json!([figures[name], figures["standard_errors"][name]])
}

fn mixed() -> Folder {
    let mut recording = sampled(1000);
    recording.alloc(0x1000, 10, "main parse").alloc(0x2000, 1000, "main parse").alloc(0x3000, 0, "main serve");
    recording.alloc(0x4000, 700, "main serve").alloc(0x10000, 50_000, "main cache").free(0x10000);
    recording.alloc_in(MMAP_HEAP, 0x100_0000, 4096, "main cache").tick(10).free(0x2000).alloc(
        0x5000,
        300,
        "main parse",
    );
    for address in [0x5000, 0x9999] {
        recording.note(Note::Name { heap: MALLOC_HEAP, address, name: b"row" });
    }
    Folder::with(&[recording.free(0x7770).tick(20).exit()])
}

#[test]
fn each_figure_is_the_sum_of_its_weights() {
    let folder = mixed();
    let (all, peak, left) = ([10, 1000, 0, 700, 50_000, 300], [10, 1000, 0, 700, 50_000], [10, 0, 700, 300]);
    let report = folder.json("");
    for (name, sizes) in [
        ("allocations", &all[..]),
        ("allocated_bytes", &all),
        ("peak_bytes", &peak),
        ("leaked_bytes", &left),
        ("leaked_allocations", &left),
        ("live_bytes", &left),
        ("growth_bytes", &left),
    ] {
        for figures in [&report["totals"], &report["heaps"][0], &report["processes"][0]] {
            assert_eq!(stated(figures, name), expected(sizes, 1000.0, name.ends_with("_bytes")), "{name}");
        }
        let sites = column(&report["sites"], name);
        assert_eq!(report["totals"][name], sites.as_array().unwrap().iter().filter_map(Value::as_i64).sum::<i64>());
    }
    assert_eq!((&report["sample_bytes"], &report["warnings"]), (&json!(1000), &json!([])));

    // The blocks that are live at both moments add no error to the growth.
    let later = &folder.json("--since 10ms --at 20ms")["totals"];
    assert_eq!(stated(later, "survivor_bytes"), expected(&[300], 1000.0, true));
    assert_eq!(stated(later, "growth_bytes"), json!([-424, expected(&[1000, 300], 1000.0, true)[1]]));
    let named = &folder.json("--group-by name --sort allocations")["sites"][1];
    // 1157.49, and the fraction that the rows before it left over.
    assert_eq!((&named["label"], stated(named, "allocated_bytes")), (&json!("row"), json!([1158, 996])));
}

#[test]
fn fractions_are_kept_and_a_free_takes_off_what_was_added() {
    let mut recording = sampled(8);
    (1..=1000).for_each(|number| _ = recording.alloc(16 * number, 8, "main parse"));
    (1..=1000).for_each(|number| _ = recording.free(16 * number));
    let report = Folder::with(&[recording.exit()]).json("");
    assert_eq!(stated(&report["totals"], "allocations"), expected(&[8; 1000], 8.0, false));
    assert_eq!(stated(&report["totals"], "peak_bytes"), expected(&[8; 1000], 8.0, true));
    assert_eq!(stated(&report["totals"], "leaked_bytes"), json!([0, 0]));
    assert_eq!(report["sites"][0]["sizes"][0]["allocations"], 1582);
}

#[test]
fn every_view_marks_estimates_and_leaves_out_what_a_sample_cannot_tell() {
    let folder = mixed();
    let report = folder.json("");
    let (mmap, site) = (&report["heaps"][1], &report["sites"][0]);
    assert_eq!(stated(mmap, "leaked_bytes"), json!([4096, null]));
    for figures in [&report["totals"], mmap, site, &site["stacks"][0]] {
        assert_eq!(figures.get("temporary_allocations"), Some(&Value::Null));
    }
    assert_eq!(site.get("reallocs"), Some(&Value::Null));

    let text = folder.report("--stacks 1");
    for part in
        ["sampled every 1000 B", "Not freed ~3.5 KiB ±1.7 KiB", "peak tends high", "~48.8 KiB ±0 B ", "4.0 KiB  "]
    {
        assert!(text.contains(part), "{part} in {text}");
    }
    let markdown = folder.report("--format markdown");
    assert!(
        markdown.contains("Not freed **\\~3.5 KiB ±1.7 KiB**") && markdown.contains("peak tends high"),
        "{markdown}"
    );
    assert!(!text.contains("temporary") && !markdown.contains("temporary"));
    assert!(folder.report("--heap mmap").contains("Not freed 4.0 KiB in 1 block"));
    assert!(folder.refusal("--sort temporary_allocations").contains("a sample cannot tell"));

    let csv = folder.report("--format csv --sort leaked_bytes");
    let mut rows = csv.lines().map(|line| line.split(','));
    let row: std::collections::HashMap<_, _> = rows.next().unwrap().zip(rows.next().unwrap()).collect();
    let cells = ["leaked_bytes", "leaked_bytes_standard_error"].map(|title| row[title].parse::<i64>().unwrap());
    assert_eq!((json!(cells), row["temporary_allocations"]), (expected(&[10, 300], 1000.0, true), ""));

    let found = String::from_utf8(folder.tracker("find trace.gz 0x1000").output().unwrap().stdout).unwrap();
    assert!(found.contains("sampled every 1000 B") && found.contains("10 bytes at 0x1000"), "{found}");
}

#[test]
fn a_paused_run_says_so() {
    let mut recording =
        Recording::started(ProcessStart { paused: true, ..Recording::start(100, "./app", Origin::First, 0) });
    recording.note(Note::Recording { on: true, time_us: 30_000 }).alloc(16, 8, "main parse").free(64);
    let folder = Folder::with(&[recording.note(Note::Recording { on: false, time_us: 50_000 }).tick(60).exit()]);
    let (text, report) = (folder.report(""), folder.json(""));
    assert!(text.contains("60 ms, paused for 40 ms\n") && text.contains("while recording was paused"), "{text}");
    assert_eq!((&report["processes"][0]["paused_ms"], &report["warnings"]), (&json!(40), &json!([])));
}

#[test]
fn the_gate_fires_only_outside_the_error() {
    const RULES: &str = "--fail-on leaked_bytes>+0 --fail-on peak_bytes>+0 --fail-on allocations>+0";
    let run = |seed, blocks, sample_bytes| {
        let mut server = Server::new(Origin::First, sample_bytes, seed);
        (0..blocks).for_each(|_| _ = server.alloc(100, "main parse"));
        // Each of these is missing from some samples, and has little error in the others.
        server.alloc(2500, "main cache");
        server.alloc(1000, "main serve");
        server.exit()
    };
    let status = |folder: &Folder, command: &str| folder.tracker(command).output().unwrap().status.code().unwrap();
    let base = run(0, 3000, 1000);
    assert_eq!(status(&base, "baseline trace.gz -o heap.baseline"), 0);
    let budget = "[[rule]]\neach = true\nfail_on = [\"leaked_bytes > +0\", \"allocations > +0\"]\n";
    std::fs::write(base.0.path().join("each.toml"), budget).unwrap();
    let against = |new: &Folder, old, rules| status(&base, &format!("diff {old} {} {rules}", new.trace().display()));
    for seed in 1..=12 {
        let same = run(seed, 3000, 1000);
        assert_eq!(against(&same, ["trace.gz", "heap.baseline"][seed as usize % 2], RULES), 0, "{seed}");
        assert_eq!(status(&base, &format!("diff {} trace.gz --budget each.toml", same.trace().display())), 0, "{seed}");
        assert_eq!(status(&same, "check trace.gz --fail-on leaked_bytes>303500"), 0, "{seed}");
    }
    let worse = run(1, 5000, 1000);
    assert_eq!(["trace.gz", "heap.baseline"].map(|old| against(&worse, old, RULES)), [1, 1]);
    assert_eq!(status(&worse, "check trace.gz --fail-on leaked_bytes>303500"), 1);
    assert_eq!(status(&base, "check trace.gz --fail-on temporary_allocations>0"), 2);
    assert_eq!(against(&run(1, 3000, 100), "trace.gz", RULES), 2);

    let verdict = base.tracker("diff heap.baseline trace.gz --format json").output().unwrap().stdout;
    let totals = &serde_json::from_slice::<Value>(&verdict).unwrap()["totals"];
    assert!(totals["base_margin"]["leaked_bytes"].as_i64().unwrap() > 40_000, "{totals}");
    assert_eq!(totals["new"].get("temporary_allocations"), Some(&Value::Null));
}
