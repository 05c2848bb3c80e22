//! Rules, refusals and formats of `diff`, `check` and `baseline`.

use crate::fixture::{Folder, HOSTILE, Recording, column};
use serde_json::{Value, json};
use track_format::note::{HeapKind, Note};
use track_format::process::{Origin, ProcessStart};

/// A server that caches `cached` bytes after a mark, in malloc and in an arena, and a worker that parses `parsed`.
fn run(cached: u64, parsed: u64) -> Vec<u8> {
    let mut app = Recording::first();
    app.alloc(0x1000, 1000, "main parse").free(0x1000).tick(10).note(Note::Mark { label: b"warm", time_us: 10_000 });
    app.alloc(0x2000, cached, "main serve cache").alloc(0x3000, 1, &format!("main {HOSTILE}"));
    app.note(Note::HeapCreated { heap: 2, kind: HeapKind::Arena, name: b"arena" });
    let stack = app.packer.stack(&[crate::fixture::frame("scratch", false)]);
    app.packer.alloc(2, 0x9000, cached * 2, stack);
    let mut worker = Recording::new(200, "./worker", Origin::First, 1);
    worker.alloc(0x1000, parsed, "main parse").free(0x1000);
    std::fs::read(Folder::with(&[app.tick(20).exit(), worker.exit()]).trace()).unwrap()
}

struct Gate(Folder);

impl Gate {
    /// Has `base.gz`, and `trace.gz` in which the cache and the worker have grown.
    fn new() -> Self {
        let gate = Self(Folder::with_bytes(&run(2000, 50)));
        gate.write("base.gz", run(100, 10));
        gate
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.0.path().join(name), bytes).unwrap();
    }

    /// The status, and all that was printed: standard output, then standard error.
    fn run(&self, arguments: &str) -> (i32, String, String) {
        let output = self.0.tracker(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap(), stdout, stderr)
    }

    fn json(&self, arguments: &str) -> (i32, Value) {
        let (status, stdout, stderr) = self.run(&format!("{arguments} --format json"));
        (status, serde_json::from_str(&stdout).expect(&stderr))
    }

    /// `rule` has `;` between its lines.
    fn budget(&self, rule: &str) {
        self.write("heap.toml", format!("[[rule]]\n{}", rule.replace(';', "\n")));
    }
}

#[test]
fn each_rule_holds_exactly_up_to_its_limit_against_a_trace_or_a_baseline() {
    let gate = Gate::new();
    for (scope, passes, fails) in [
        ("", "peak_bytes>2001", "peak_bytes>2000"),
        ("", "leaked_bytes>+1900", "leaked_bytes>+1899"),
        ("", "peak_bytes>+100.1%", "peak_bytes>+100%"),
        ("noise_bytes='1.9kB'", "leaked_bytes>+0", "allocated_bytes>+0"),
        ("heap='arena'", "peak_bytes>+3800", "peak_bytes>+3799"),
        ("process='worker'", "peak_bytes>+40", "peak_bytes>+39"),
        ("site='^parse$'", "allocated_bytes>+40", "allocated_bytes>+39"),
        ("site='src/app.c'", "allocated_bytes>3051", "allocated_bytes>3050"),
        ("each=true", "allocated_bytes>+1900", "allocated_bytes>+1899"),
        ("since='mark:warm'", "allocated_bytes>+1900", "allocated_bytes>+1899"),
        ("process='app';at='mark:warm'", "allocations>1", "allocations>0"),
        ("heap='arena';since='peak'", "allocations>0", "live_bytes>+0"),
    ] {
        for (condition, status) in [(passes, 0), (fails, 1)] {
            gate.budget(&format!("{scope};fail_on='{condition}'"));
            assert_eq!(gate.run("baseline base.gz --budget heap.toml -o base.txt").0, 0);
            let diff = gate.json("diff base.gz trace.gz --budget heap.toml");
            assert_eq!(diff.0, status, "{scope} {condition}: {}", diff.1);
            assert_eq!(gate.json("diff base.txt trace.gz --budget heap.toml"), diff);
        }
    }
}

#[test]
fn a_site_that_only_lost_its_share_of_the_peak_is_a_bystander() {
    let gate = Gate::new();
    let (_, diff) = gate.json("diff base.gz trace.gz --process app");
    assert_eq!(column(&diff["sites"], "function"), json!(["scratch", "cache"]));
    assert_eq!(column(&diff["sites"], "heap"), json!(["arena", "malloc"]));
    assert_eq!(column(&diff["bystanders"], "function"), json!([HOSTILE, "parse"]));
    assert_eq!(diff["heaps"][0]["other_sites"]["peak_bytes"], -999);
    gate.budget("process='app';each=true;fail_on='peak_bytes>+0'");
    let (status, diff) = gate.json("diff trace.gz base.gz --budget heap.toml");
    assert_eq!((status, column(&diff["warnings"], "code")), (0, json!(["peak_moved"])));
}

#[test]
fn moments_of_one_run_are_compared() {
    let (status, diff) = Gate::new().json("diff trace.gz@mark:warm trace.gz --fail-on live_bytes>+2000");
    assert_eq!(
        (status, &diff["totals"]["delta"]["live_bytes"], &diff["sites"][1]["function"]),
        (1, &json!(2001), &json!("cache"))
    );
}

#[test]
fn a_site_rule_that_matches_nothing_is_reported() {
    let gate = Gate::new();
    gate.budget("site='absent';fail_on='allocations>0'");
    let (status, check) = gate.json("check --budget heap.toml");
    assert_eq!((status, column(&check["warnings"], "code")), (0, json!(["unmatched_rule"])));
}

#[test]
fn what_cannot_be_judged_names_its_cause() {
    let gate = Gate::new();
    let (baseline, trace) = (gate.run("baseline base.gz").1, run(100, 10));
    gate.write("base.txt", &baseline);
    gate.write("sampled.txt", baseline.replace("runs 1", "runs 1\nsample_bytes 4096"));
    gate.write("newer.txt", baseline.replace("baseline 1", "baseline 2"));
    gate.write("edited.txt", baseline.replacen("allocations=1 ", "allocations=2 ", 1));
    gate.write("misspelt.txt", baseline.replacen("peak_bytes", "peek_bytes", 1));
    gate.write("conflict.txt", baseline.replace("\nspan", "\n<<<<<<< ours\nspan"));
    gate.write("short.txt", baseline.replace("\nend\n", ""));
    gate.write("cut.gz", &trace[..trace.len() - 5]);
    gate.budget("process='worker';fail_on='peak_bytes>+0'");
    for (arguments, cause) in [
        ("diff sampled.txt trace.gz --allow-incomplete", "the base is sampled and the new run is exact"),
        ("diff newer.txt trace.gz", "newer.txt:1: this is a version 2 baseline"),
        ("diff edited.txt trace.gz", "add up to"),
        (
            "diff misspelt.txt trace.gz",
            "misspelt.txt:6: unknown figure `peek_bytes`; the nearest valid one is `peak_bytes`",
        ),
        ("diff conflict.txt trace.gz", "merge conflict"),
        ("diff short.txt trace.gz", "cut short"),
        ("diff base.txt trace.gz --budget heap.toml", "no figures for the whole run of the process worker"),
        ("diff base.txt trace.gz --filter cache", "--filter cache in the new run"),
        ("diff base.gz cut.gz", "in the new run, cut.gz is"),
        ("diff base.gz trace.gz@soon", "a moment is"),
        ("diff base.gz trace.gz@mark:cold", "no mark `cold`"),
        ("diff base.txt trace.gz -o base.txt", "would overwrite"),
        ("check --fail-on peak_bytes>+5%", "needs a base"),
        ("check --fail-on arnea:peak_bytes>0", "the nearest that has some is `arena`"),
        ("check --since 9s --fail-on allocations>0", "before 9s"),
        ("check", "nothing to check"),
        ("baseline base.txt", "a baseline already"),
    ] {
        let (status, _, stderr) = gate.run(arguments);
        assert!(status == 2 && stderr.contains(cause), "{arguments}: {status} {stderr}");
    }
}

#[test]
fn a_paused_or_attached_run_is_judged_with_a_warning_that_its_baseline_keeps() {
    let gate = Gate::new();
    let start = |origin| Recording::start(100, "./app", origin, 0);
    let mut paused = Recording::started(ProcessStart { paused: true, ..start(Origin::First) });
    paused.tick(10).note(Note::Recording { on: true, time_us: 10_000 });
    for mut app in [paused, Recording::started(start(Origin::Attach))] {
        gate.write(
            "partial.gz",
            std::fs::read(Folder::with(&[app.alloc(16, 500, "main cache").exit()]).trace()).unwrap(),
        );
        let (status, text, stderr) = gate.run("baseline partial.gz");
        assert!(
            status == 0 && text.contains("\nflaw partial\n") && stderr.contains("paused or began late"),
            "{stderr}"
        );
        gate.write("partial.txt", text);
        for (arguments, status, side) in [
            ("check partial.gz --fail-on peak_bytes>500", 0, "recording"),
            ("check partial.gz --fail-on peak_bytes>499", 1, "recording"),
            ("diff base.gz partial.gz", 0, "in the new run, "),
            ("diff partial.txt base.gz", 0, "in the base, "),
        ] {
            let (actual, verdict) = gate.json(arguments);
            assert_eq!((actual, column(&verdict["warnings"], "code")), (status, json!(["partial"])), "{arguments}");
            assert!(verdict["warnings"][0]["message"].as_str().unwrap().starts_with(side), "{verdict}");
        }
    }
    assert_eq!(gate.json("diff base.gz trace.gz").1["warnings"], json!([]));
}

#[test]
fn a_baseline_is_not_counted_again_with_other_flags() {
    let gate = Gate::new();
    gate.write("known.supp", "leak:cache\n");
    gate.write("base.txt", gate.run("baseline base.gz").1);
    for flags in
        ["--filter cache", "--skip cache", "--no-skip", "--no-builtin-suppressions", "--suppressions known.supp"]
    {
        let (status, _, stderr) = gate.run(&format!("check base.txt --fail-on peak_bytes>1MB {flags}"));
        assert!(status == 2 && stderr.contains("a baseline is counted already"), "{flags}: {status} {stderr}");
    }
    // The flags that it was written with may be repeated, or left out.
    gate.write("cache.txt", gate.run("baseline base.gz --filter cache").1);
    for flags in ["", " --filter cache"] {
        let (status, check) = gate.json(&format!("check cache.txt --fail-on allocated_bytes>100{flags}"));
        assert_eq!((status, &check["totals"]["new"]["allocated_bytes"]), (0, &json!(100)));
    }
    assert_eq!(gate.run("check cache.txt --fail-on allocated_bytes>100 --filter parse").0, 2);
}

#[test]
fn sampling_error_widens_the_tolerance() {
    let gate = Gate::new();
    let sampled = |trace| gate.run(&format!("baseline {trace}")).1.replace("runs 1", "runs 1\nsample_bytes 4096");
    gate.write("new.txt", sampled("trace.gz"));
    for (error, status) in [(1000, 1), (1001, 0)] {
        gate.write("base.txt", sampled("base.gz").replace("peak_bytes=1000", &format!("peak_bytes=1000~{error}")));
        assert_eq!(gate.run("diff base.txt new.txt --fail-on peak_bytes>+0").0, status);
    }
}

#[test]
fn a_baseline_reads_the_same_however_it_was_saved() {
    let gate = Gate::new();
    let (text, expected) = (gate.run("baseline base.gz").1, gate.run("diff base.gz trace.gz"));
    for bytes in [
        format!("\u{feff}# Written after the cache was added.\n{text}").replace('\n', " \r\n").into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace(' ', "\t").trim_end().into(),
    ] {
        gate.write("base.txt", bytes);
        assert_eq!(gate.run("diff base.txt trace.gz"), expected);
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let gate = Gate::new();
    let mut app = Recording::first();
    let folder = Folder::with(&[app.alloc(16, 9000, &format!("main {HOSTILE}")).exit()]);
    gate.write("trace.gz", std::fs::read(folder.trace()).unwrap());
    gate.budget(r#"name="<b>\u001b[2J@all|";fail_on='peak_bytes>+0'"#);
    for (format, spelling) in
        [("text", "<b>\\u{1b}[2J"), ("markdown", "\\[2J\\@all\\|"), ("junit", "&lt;b&gt;\\u{1b}[2J")]
    {
        let (status, stdout, stderr) = gate.run(&format!("diff base.gz trace.gz --budget heap.toml --format {format}"));
        assert!(status == 1 && stdout.contains(spelling) && stdout.contains("=cmd"), "{stdout}");
        assert!(
            !(stdout.clone() + &stderr).contains('\x1b') && (format == "text" || !stdout.contains("<b>")),
            "{stdout}"
        );
    }
    assert!(!gate.run("baseline").1.contains('\x1b'));
}

#[test]
fn markdown_fits_a_comment() {
    let gate = Gate::new();
    let sites: String = (0..2000).map(|n| format!("site f.c {}{n} allocations=1\n from\n", "&".repeat(500))).collect();
    gate.write("base.txt", format!("tracker baseline 1\nspan start end\nheap malloc allocations=2000\n{sites}end\n"));
    let (status, page, _) = gate.run("diff base.txt trace.gz --format markdown --top 0");
    assert!(status == 0 && (50_000..65_536).contains(&page.len()) && page.contains("The rest is left out"));
}

#[test]
fn a_baseline_names_the_rules_that_chose_its_sites() {
    let gate = Gate::new();
    let (_, latest, _) = gate.run("baseline");
    assert!(latest.contains("\nrules 2\n"), "{latest}");
    gate.write("latest.txt", &latest);
    gate.write("first.txt", latest.replace("rules 2\n", ""));
    gate.write("later.txt", latest.replace("rules 2", "rules 99"));
    for (sides, warns) in [("first.txt trace.gz", false), ("trace.gz first.txt", false), ("first.txt latest.txt", true)]
    {
        let (status, diff) = gate.json(&format!("diff {sides}"));
        assert_eq!((status, diff["warnings"].to_string().contains("changed_rules")), (0, warns), "{diff}");
    }
    let (status, _, message) = gate.run("diff later.txt trace.gz");
    assert!(status == 2 && message.contains("rules 99") && message.contains("update tracker"), "{message}");
}
