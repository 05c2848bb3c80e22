//! The names of what holds a real program's blocks: its variables, sites and classes.

use serde_json::{Value, json};
use tracker_tests::{Run, Scratch};

fn scanned(program: &str) -> Scratch {
    let scratch = Scratch::with(program);
    scratch.tracker(&["run", "--scan", "--", "./app"]).succeed();
    scratch
}

fn json(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&scratch.tracker(arguments).args(["--format", "json"]).succeed().stdout).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// As in `global cache > site_table > site_note:Note`.
fn words(path: &Value) -> String {
    let step = |step: &Value| {
        let class = step["type"].as_str().map(|class| format!(":{class}")).unwrap_or_default();
        format!(" > {}{class}", step["function"].as_str().unwrap())
    };
    path["root"]["label"].as_str().unwrap().to_owned() + &items(&path["steps"]).map(step).collect::<String>()
}

#[test]
fn paths_name_globals_and_classes_even_once_the_program_is_gone() {
    let scratch = scanned("reach/owners");
    std::fs::remove_file(scratch.join("app")).unwrap();
    let report = json(&scratch, &["report"]);
    for (function, path, bytes) in [
        ("site_pixels", "global cache > site_table > site_image:Image > site_pixels", 100_000),
        ("site_text", "global cache > site_table > site_note:Note > site_text", 2500),
        ("site_palette", "global theme > site_theme > site_palette", 4096),
    ] {
        let site = items(&report["sites"]).find(|site| site["function"] == function).unwrap();
        let paths: Value = items(&site["held_by"]).map(|path| json!([words(path), path["bytes"]])).collect();
        assert_eq!(paths, json!([[path, bytes]]));
    }
    let roots = items(&report["reachability"]["roots"]);
    let roots: Value = roots.map(|it| json!([it["root"]["name"], it["bytes"], it["retained_bytes"]])).collect();
    assert_eq!(roots, json!([["cache", 103_068, 103_068], ["theme", 4112, 16]]));

    let types = json(&scratch, &["report", "--group-by", "type"]);
    let row = |it: &Value| json!([it["label"], it["lost_bytes"], it["reachable_bytes"], it["retained_bytes"]]);
    let rows: Value = items(&types["sites"]).skip(1).map(row).collect();
    assert_eq!(rows, json!([["Image", 32, 320, 100_320], ["Note", 0, 120, 2620]]));
}

#[test]
fn find_gives_one_blocks_path_and_what_it_retains() {
    let scratch = scanned("reach/owners");
    let events = scratch.tracker(&["export", "trace.gz", "--to", "events"]).succeed().stdout;
    let images = events.lines().filter(|line| line.contains("site_image"));
    let scan =
        |line: &str| json(&scratch, &["find", "trace.gz", line.split(',').nth(2).unwrap()])["blocks"][0]["scan"].take();
    let (lost, held): (Vec<_>, Vec<_>) = images.map(scan).partition(|scan| scan["state"] == "lost");
    assert_eq!((lost.len(), held.len()), (1, 10));
    for scan in held {
        assert_eq!(words(&scan["held_by"]), "global cache > site_table > site_image:Image");
        assert_eq!(scan["retained_bytes"], 10_032);
    }
}

#[test]
fn lost_blocks_are_listed_under_their_owners_and_cycles() {
    let report = json(&scanned("reach/cycles"), &["report"]);
    let sites = |kinds: &Value| items(kinds).map(|kind| kind["function"].clone()).collect::<Value>();
    let row = |it: &Value| json!([it["cycle"], it["count"], it["bytes"], sites(&it["members"]), sites(&it["holds"])]);
    let expected = json!([
        [true, 5, 5640, ["site_pair"], ["site_payload"]],
        [false, 1, 112, ["site_handle"], ["site_held_ring"]],
        [false, 1, 32, ["site_self"], []],
    ]);
    assert_eq!(items(&report["reachability"]["owners"]).map(row).collect::<Value>(), expected);
    assert_eq!(report["reachability"]["owners"][0]["members"][0]["type"], "Peer");
}

#[test]
fn a_rust_static_and_a_thread_local_are_named() {
    let scratch = Scratch::empty();
    scratch.write(
        "app.rs",
        "use std::{cell::Cell, hint::black_box, sync::Mutex};
         static NAMES: Mutex<Vec<u8>> = Mutex::new(Vec::new());
         thread_local!(static SCRATCH: Cell<&'static [u8]> = const { Cell::new(&[]) });
         fn main() {
             black_box(&NAMES).lock().unwrap().resize(70_000, 1);
             SCRATCH.with(|it| black_box(it).set(vec![1; 50_000].leak()));
         }",
    );
    scratch.compile(&scratch.join("app.rs"), "app", &[]);
    scratch.tracker(&["run", "--scan", "--", "./app"]).succeed();
    let roots = &json(&scratch, &["report", "--group-by", "root"])["sites"];
    let label = |position: usize| roots[position]["label"].as_str().unwrap();
    assert_eq!([&roots[0]["reachable_bytes"], &roots[1]["reachable_bytes"]], [70_000, 50_000]);
    assert!(label(0) == "global app::NAMES" && label(1).starts_with("thread-local app::SCRATCH"), "{roots}");
}
