//! A project's own wrappers of the allocator, and buffers that its containers grow.

use serde_json::Value;
use tracker_tests::{Run, Scratch, programs};

fn recorded(flags: &[&str]) -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("driven/own_wrappers.c"), "app", flags);
    scratch.tracker(&["run", "--", "./app"]).succeed();
    scratch
}

/// The flags that a report advises, as they are printed.
fn advice(scratch: &Scratch, flags: &str) -> Option<String> {
    let text = scratch.shell(&format!("tracker report {flags}")).succeeded().stdout;
    text.lines().find_map(|line| line.strip_prefix("To make the callers the sites, add: ")).map(str::to_owned)
}

/// The sites of a report with flags that a shell has read.
fn sites(scratch: &Scratch, flags: &str) -> Vec<Value> {
    let text = scratch.shell(&format!("tracker report --format json {flags}")).succeeded().stdout;
    serde_json::from_str::<Value>(&text).unwrap()["sites"].as_array().unwrap().clone()
}

#[test]
fn the_advice_skips_wrappers_and_no_constructor() {
    let scratch = recorded(&[]);
    let flags = advice(&scratch, "").unwrap();
    assert_eq!(flags, "--skip '^raw_alloc$' --skip '^counted_alloc$' --skip '^must_get$'");
    let sites = sites(&scratch, &flags);
    let mut functions: Vec<_> = sites.iter().map(|site| site["function"].as_str().unwrap()).collect();
    functions.sort_unstable();
    assert_eq!(functions.join(" "), "eighth fifth first fourth matrix_new next_node second seventh sixth third");
    assert!(sites.iter().all(|site| site["wrapper"].is_null()));
    assert_eq!(advice(&scratch, "--no-skip"), None);
}

#[test]
fn a_frame_without_symbols_stands_for_its_whole_function() {
    let scratch = recorded(&["-s", "-DSTRIPPED"]);
    // The trace knows where the functions end.
    std::fs::remove_file(scratch.join("app")).unwrap();
    let flags = advice(&scratch, "").unwrap();
    let mut counts: Vec<_> = sites(&scratch, &flags).iter().map(|site| site["allocations"].as_i64().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, [&[10; 16][..], &[80]].concat(), "{flags}");
    assert_eq!(advice(&scratch, &flags), None);

    let all = sites(&scratch, "");
    let offset = all.iter().find(|site| site["allocations"] == 70).unwrap()["offset"].as_str().unwrap();
    for pattern in [format!("app+{offset}"), format!(r"'app\+{offset}'")] {
        let kept = sites(&scratch, &format!("--filter {pattern}"));
        assert_eq!(kept.iter().map(|site| site["allocations"].as_i64().unwrap()).sum::<i64>(), 80, "{pattern}");
    }
}

#[test]
fn containers_get_the_hint_to_reserve_and_make_no_wrappers() {
    let scratch = Scratch::with("driven/growing_containers");
    scratch.traced(&["./app"]).succeed();
    let sites = sites(&scratch, "");
    for (function, steps) in [("numbers", 12), ("names", 10), ("text", 10), ("stream", 8), ("exactly", 499)] {
        let own = sites.iter().filter(|site| site["function"].as_str().is_some_and(|name| name.starts_with(function)));
        let longest = own.map(|site| site["copies"]["longest_chain"].as_i64().unwrap()).max();
        assert_eq!(longest, Some(steps), "{function}");
    }
    assert!(sites.iter().all(|site| site["wrapper"].is_null()));
}
