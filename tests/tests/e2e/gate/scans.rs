//! Rules, baselines and diffs on what scans find.

use super::{functions, judge};
use serde_json::{Value, json};
use tracker_tests::{Run, Scratch, ScriptedChild, wait_until};

/// Has a trace `LETTERS.gz` for each script, with a scan at exit, and `plain.gz` without one.
fn recorded(scripts: &[&str]) -> Scratch {
    let scratch = Scratch::with("driven/gate_scans");
    for letters in scripts {
        scratch.shell(&format!("echo {letters} | tracker run --scan -o {letters}.gz -- ./app")).succeeded();
    }
    scratch.shell("echo c | tracker run --no-scan -o plain.gz -- ./app").succeeded();
    scratch
}

fn site<'a>(verdict: &'a Value, function: &str) -> &'a Value {
    verdict["sites"].as_array().unwrap().iter().find(|site| site["function"] == function).expect(function)
}

#[track_caller]
fn refused(scratch: &Scratch, arguments: &str, causes: &[&str]) {
    let outcome = scratch.tracker(&arguments.split(' ').collect::<Vec<_>>()).run();
    assert!(outcome.status.code() == Some(2) && causes.iter().all(|it| outcome.stderr.contains(it)), "{outcome:?}");
}

#[test]
fn each_rule_holds_exactly_up_to_its_limit_against_a_trace_or_a_baseline() {
    let scratch = recorded(&["c", "cco"]);
    scratch.shell("tracker baseline c.gz c.gz -o base.txt").succeeded();
    for (metric, rise) in [
        ("lost_bytes", 4016),
        ("lost_allocations", 2),
        ("indirect_bytes", 4000),
        ("owned_bytes", 4016),
        ("reachable_bytes", 10_160),
        ("reachable_allocations", 20),
        ("retained_bytes", 10_160),
    ] {
        for (limit, status) in [(rise, 0), (rise - 1, 1)] {
            let diff = judge(&scratch, &format!("diff c.gz cco.gz --fail-on {metric}>+{limit}"));
            assert_eq!(diff.0, status, "{metric}: {}", diff.1);
            let (same_status, stored) = judge(&scratch, &format!("diff base.txt cco.gz --fail-on {metric}>+{limit}"));
            assert_eq!(same_status, status);
            for part in ["/violations", "/totals", "/sites", "/heaps/0/roots"] {
                assert_eq!(stored.pointer(part).unwrap(), diff.1.pointer(part).unwrap());
            }
        }
    }
    // What a global holds to the end is not freed, and not lost.
    assert_eq!(judge(&scratch, "check c.gz --fail-on leaked_bytes>0").0, 1);
    let (status, check) = judge(&scratch, "check c.gz --fail-on lost_bytes>0");
    assert_eq!((status, &check["warnings"]), (0, &json!([])));
}

#[test]
fn a_failure_names_the_owner_and_not_its_victims() {
    let scratch = recorded(&["o", "or"]);
    for (arguments, owner, words) in [
        ("check o.gz --fail-on lost_bytes>0", "site_owner", " 4,016 B in site_owner and the blocks that it leads to"),
        ("check o.gz --fail-on lost_allocations>0", "site_owner", "from lose_owner"),
        ("check or.gz --fail-on lost_bytes>0", "site_ring", " 9,032 B in site_ring"),
        ("diff o.gz or.gz --fail-on lost_bytes>+0", "site_ring", " +9,032 B in site_ring"),
    ] {
        let (status, verdict) = judge(&scratch, arguments);
        let violation = &verdict["violations"][0];
        assert_eq!((status, &violation["function"]), (1, &json!(owner)), "{verdict}");
        assert!(violation["message"].as_str().unwrap().contains(words), "{violation}");
        let text = scratch.tracker(&arguments.split(' ').collect::<Vec<_>>()).run().stdout;
        let (_, table) = text.split_once("  site\n").expect(&text);
        assert!(table.lines().next().unwrap().contains(owner), "{text}");
    }
}

#[test]
fn blocks_that_are_allocated_as_before_but_lost_are_a_change() {
    let (status, diff) =
        judge(&recorded(&["c", "cd"]), "diff c.gz cd.gz --fail-on lost_bytes>+0 --fail-on leaked_bytes>+0");
    assert_eq!((status, functions(&diff["violations"])), (1, vec!["site_entries"]));
    assert_eq!(site(&diff, "site_value")["delta"]["lost_bytes"], 10_000);
    assert_eq!(
        diff["heaps"][0]["roots"],
        json!([{"root": "global cache", "base": 10_160, "new": 0, "delta": -10_160}])
    );
}

#[test]
fn a_suppression_covers_what_its_block_holds() {
    let scratch = recorded(&["o"]);
    for (function, lost) in [("site_owner", 0), ("site_victim", 16)] {
        scratch.write("known.supp", format!("leak:{function}\n"));
        let (status, check) = judge(&scratch, "check o.gz --fail-on lost_bytes>0 --suppressions known.supp");
        assert_eq!((status, &check["totals"]["new"]["lost_bytes"]), (i32::from(lost != 0), &json!(lost)));
    }
}

#[test]
fn a_rule_on_what_a_side_lacks_is_refused_with_the_remedy() {
    let scratch = recorded(&["c"]);
    scratch.shell("tracker baseline plain.gz -o plain.txt; tracker baseline c.gz plain.gz -o mixed.txt").succeeded();
    scratch.shell("echo c | tracker run --sample 64 -o sampled.gz -- ./app").succeeded();
    scratch.write("heap.toml", "fail_on = 'lost_bytes>+0'");
    refused(&scratch, "check plain.gz --fail-on lost_bytes>0 --allow-incomplete", &["lost_bytes is unknown", "--scan"]);
    refused(&scratch, "check sampled.gz --fail-on lost_bytes>0", &["lost_bytes is unknown", "--sample"]);
    refused(&scratch, "diff c.gz plain.gz --budget heap.toml", &["in the new run, lost_bytes", "--scan"]);
    refused(
        &scratch,
        "diff plain.txt c.gz --budget heap.toml",
        &["in the base, lost_bytes", "write the baseline again"],
    );
    refused(&scratch, "diff mixed.txt c.gz --budget heap.toml", &["in the base, lost_bytes"]);
    refused(&scratch, "baseline plain.gz --budget heap.toml", &["in plain.gz, lost_bytes", "--scan"]);

    // An absolute limit needs nothing of the base, and what only one side knows is no change.
    let (status, diff) = judge(&scratch, "diff plain.txt c.gz --fail-on lost_bytes>0");
    assert_eq!((status, &diff["sites"], &diff["heaps"][0]["roots"]), (0, &json!([]), &Value::Null));
    let sides = ["base", "new", "delta"].map(|side| diff["totals"][side]["reachable_bytes"].as_i64());
    assert_eq!(sides, [None, Some(10_460), None]);
}

#[test]
fn retained_bytes_are_never_added_up() {
    let scratch = recorded(&["c", "cc"]);
    let (_, check) = judge(&scratch, "check c.gz --fail-on retained_bytes>1MB");
    let entries = site(&check, "site_entries");
    assert_eq!(
        (&entries["new"]["retained_bytes"], &entries["paths"][0]["new"]["retained_bytes"]),
        (&json!(10_160), &Value::Null)
    );

    let arguments = "diff c.gz cc.gz --fail-on retained_bytes>+1MB --top 1";
    let others = &judge(&scratch, arguments).1["heaps"][0]["other_sites"];
    assert_eq!((&others["reachable_bytes"], &others["retained_bytes"]), (&json!(160), &Value::Null));
    let text = scratch.tracker(&arguments.split(' ').collect::<Vec<_>>()).succeed().stdout;
    assert!(text.contains(" -  1 other site"), "{text}");

    scratch.write("heap.toml", "[[rule]]\nsite = '^site_'\nfail_on = 'retained_bytes>10_160'\n");
    refused(&scratch, "check c.gz --budget heap.toml", &["does not add up", "each = true"]);
    scratch.write("heap.toml", "[[rule]]\nsite = '^site_'\neach = true\nfail_on = 'retained_bytes>10_000'\n");
    assert_eq!(functions(&judge(&scratch, "check c.gz --budget heap.toml").1["violations"]), ["site_entries"]);
}

#[test]
fn between_two_scans_of_a_server_the_root_that_grew_is_named() {
    let scratch = Scratch::with("driven/gate_scans");
    let mut server = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    server.send("c1cco2m");
    let is_scanning = || scratch.report_with(&["trace.gz"]).json["warnings"].to_string().contains("not finished yet");
    wait_until("the second scan's end", || (!is_scanning()).then_some(()));
    let between = "diff trace.gz@mark:1 trace.gz@mark:2";
    let (status, diff) = judge(&scratch, &format!("{between} --fail-on reachable_bytes>+1kB"));
    assert_eq!((status, &diff["violations"][0]["root"]), (1, &json!("global cache")), "{diff}");
    assert_eq!(
        diff["heaps"][0]["roots"],
        json!([{"root": "global cache", "base": 10_160, "new": 30_480, "delta": 20_320}])
    );
    for format in ["text", "markdown"] {
        let page = scratch.tracker(&between.split(' ').collect::<Vec<_>>()).args(["--format", format]).succeed().stdout;
        assert!(page.lines().any(|line| line.contains("+19.8 KiB") && line.contains("global cache")), "{page}");
    }

    assert_eq!(judge(&scratch, "check trace.gz@mark:1 --fail-on lost_bytes>0").0, 0);
    let (status, check) = judge(&scratch, "check trace.gz --fail-on lost_bytes>0");
    let warnings = check["warnings"].to_string();
    assert!(status == 1 && warnings.contains("later is not judged") && warnings.contains("stale pointers"), "{check}");
    server.quit();
    refused(&scratch, "diff trace.gz@mark:2 trace.gz@mark:m --fail-on lost_bytes>+0", &["no scan lies between"]);
}
