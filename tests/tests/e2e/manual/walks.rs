//! Runs the `sh` blocks of the how-to pages in order, as a reader would from the project's root.
//! A block that needs a terminal, a server or another's process is fenced `sh no-run`, and is only parsed.

use std::os::unix::fs::symlink;
use tracker_tests::{Page, Scratch, project};

const LEAKS_AND_PEAKS: &str = "docs/guide/leaks-and-peaks.md";

fn checkout() -> Scratch {
    let scratch = Scratch::empty();
    for name in ["examples", "preload", "LICENSE-APACHE"] {
        symlink(project().join(name), scratch.join(name)).unwrap();
    }
    scratch
}

/// For the pages that begin with an `./app` and its `trace.gz`.
fn recorded() -> Scratch {
    let scratch = checkout();
    scratch.compile(&project().join("examples/word_count.c"), "word_count", &[]);
    scratch.write("app", "#!/bin/sh\nexec ./word_count LICENSE-APACHE\n");
    scratch.shell("chmod +x app; tracker run -- ./app").succeeded();
    scratch
}

/// Sample output must name only places that the commands before it print. Times and sizes depend on the machine.
fn walk(scratch: &Scratch, page: &Page) -> String {
    let path = &page.path;
    let mut last = None;
    let mut all = String::new();
    for block in page.blocks() {
        match (block.language.as_str(), last.take()) {
            ("sh", _) => {
                let outcome = scratch.shell(&block.code);
                assert!(outcome.status.success(), "{path}:\n{}{outcome:?}", block.code);
                all += last.insert(outcome.stdout + &outcome.stderr).as_str();
            }
            ("text", Some(output)) => {
                for place in block.code.split_whitespace().filter(|word| word.contains(".c") && word.contains(':')) {
                    assert!(output.contains(place), "{path} shows {place}, which is not in:\n{output}");
                }
            }
            _ => {}
        }
    }
    assert!(!all.is_empty(), "{path} has nothing to run");
    all
}

#[test]
fn folding() {
    walk(&recorded(), &Page::named("docs/guide/folding.md").section("Shrink a finished trace"));
}

#[test]
fn the_leak_hunt_finds_both_faults() {
    let output = walk(&checkout(), &Page::named(LEAKS_AND_PEAKS).section("Find a leak"));
    for words in [
        "200 cycles of    12.5 KiB in 200 blocks: Session from Server::open",
        "which hold    800 KiB in 200 blocks: Server::upload",
        "100 cycles of    14.1 KiB in 300 blocks: folders::add_file",
        "FAIL ",
        "+1.5 MiB        Server::close",
    ] {
        assert!(output.contains(words), "{words} is not in:\n{output}");
    }
}

#[test]
fn the_peak_is_found_in_a_program_and_a_build() {
    let output = walk(&checkout(), &Page::named(LEAKS_AND_PEAKS).section("Find a peak"));
    assert!(["read_file", "rustc (pid"].iter().all(|name| output.contains(name)), "{output}");
}

#[test]
fn python_programs() {
    let output = walk(&checkout(), &Page::named("docs/guide/python.md"));
    assert!(output.contains("word_pairs.py:8"), "{output}");
}

#[test]
fn the_fragmented_server_is_explained_and_fixed() {
    let output = walk(&checkout(), &Page::named("docs/guide/resident-memory.md"));
    for words in ["around 500 KiB in 16,000 blocks of keep_receipt", "a pool, at best", "one arena, at best"] {
        assert!(output.contains(words), "{words} is not in:\n{output}");
    }
    let mib = |run| {
        let amount = |line: &str| line.strip_prefix(run)?.strip_suffix("MiB")?.trim().parse::<u32>().ok();
        output.lines().find_map(amount).unwrap()
    };
    assert!(mib("before") > 70 && mib("after") < mib("one-arena") && mib("one-arena") < 35, "{output}");
}

#[test]
fn custom_allocators() {
    walk(&checkout(), &Page::named("docs/guide/custom-allocators.md"));
}

#[test]
fn pages_about_any_program() {
    let scratch = recorded();
    walk(&scratch, &Page::named(LEAKS_AND_PEAKS).section("Suppress a leak"));
    walk(&scratch, &Page::named("docs/guide/ci.md").section("Compare two runs"));
    for page in ["guide/getting-started", "guide/troubleshooting", "reference/recording", "reference/outputs"] {
        walk(&scratch, &Page::named(&format!("docs/{page}.md")));
    }
}

#[test]
fn the_readme() {
    const INTERACTIVE: [&str; 5] = ["top", "serve", "push", "attach", "ctl"];
    let code: String =
        Page::named("README.md").blocks().into_iter().filter(|it| it.language != "text").map(|it| it.code).collect();
    let lines = code.lines().filter_map(|line| line.trim_start_matches("target/release/").strip_prefix("tracker "));
    let lines: Vec<_> = lines.filter(|line| !INTERACTIVE.iter().any(|name| line.starts_with(name))).collect();
    assert!(lines.len() >= 2, "{code}");
    let scratch = recorded();
    for line in lines {
        scratch.shell(&format!("tracker {line}")).succeeded();
    }
}
