//! The examples in `docs/guide/ci.md` are run as they stand there.

use super::put;
use tracker_tests::{Page, Run, Scratch, programs};

/// The code blocks in a language under one heading.
fn blocks(heading: &str, language: &str) -> Vec<String> {
    Page::named("docs/guide/ci.md").section(heading).code_in(language)
}

/// Runs `gate` on the sample, which must pass, and then with its regression, which must be named.
fn passes_then_fails(scratch: &Scratch, [sample, file]: [&str; 2], record: &str, gate: &str) {
    let text = std::fs::read_to_string(programs().join("driven").join(sample)).unwrap();
    put(scratch, file, &text);
    scratch.write("heap.toml", &blocks("Budgets", "toml")[0]);
    scratch.shell(record).succeeded();
    scratch.shell(gate).succeeded();
    put(scratch, file, &text.replace("// plant: ", ""));
    let failure = scratch.shell(gate);
    assert!(!failure.status.success() && format!("{failure:?}").contains("+500,000 B in "), "{failure:?}");
}

/// The lines that are indented under `key`.
fn job(heading: &str, key: &str) -> Scratch {
    let (scratch, yaml) = (Scratch::empty(), &blocks(heading, "yaml")[0]);
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let mut lines = yaml.lines().skip_while(|line| !line.ends_with(key));
    let outer = indent(lines.next().unwrap());
    let script: Vec<_> = lines.take_while(|line| indent(line) > outer).map(|line| &line[indent(line)..]).collect();
    scratch.write("Makefile", ".PHONY: app\napp:\n\t$(CXX) -O2 -g app.cpp -o app\n");
    passes_then_fails(&scratch, ["gate_cxx.cpp", "app.cpp"], &blocks("Set it up", "sh")[0], &script.join("\n"));
    scratch
}

#[test]
fn the_rule_on_lost_memory() {
    let scratch = Scratch::with("driven/gate_scans");
    let gate = &blocks("Fail on lost memory", "sh")[0];
    scratch.shell(&format!("exec <<<c\n{gate}")).succeeded();
    let failure = scratch.shell(&format!("exec <<<co\n{gate}"));
    assert!(failure.status.code() == Some(1) && failure.stdout.contains("4,016 B in site_owner"), "{failure:?}");
}

#[test]
fn github_actions() {
    let summary = std::fs::read_to_string(job("GitHub Actions", "run: |").join("summary.md")).unwrap();
    assert!(summary.starts_with("## Memory: passed") && summary.contains("## Memory: failed"), "{summary}");
}

#[test]
fn gitlab() {
    let text = std::fs::read_to_string(job("GitLab", "script:").join("heap.xml")).unwrap();
    let document = roxmltree::Document::parse(&text).unwrap();
    let failures: Vec<_> = document.descendants().filter(|node| node.has_tag_name("failure")).collect();
    assert_eq!(document.root_element().attribute("failures"), Some(&*failures.len().to_string()));
    assert_eq!(failures[0].parent().unwrap().attribute("file"), Some("app.cpp"));
}

#[test]
fn cargo_test() {
    let scratch = Scratch::empty();
    scratch.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n[workspace]\n");
    put(&scratch, "src/lib.rs", "");
    put(&scratch, "tests/load.rs", "include!(\"../sample.rs\");\n#[test]\nfn loads() { main() }\n");
    let gate = &blocks("cargo test", "sh")[0];
    let record = format!("{}tracker baseline -o heap.baseline", gate.split("tracker diff").next().unwrap());
    passes_then_fails(&scratch, ["gate_rust.rs", "sample.rs"], &record, gate);
}

#[test]
fn ctest() {
    let scratch = Scratch::empty();
    let start = "cmake_minimum_required(VERSION 3.10)\nproject(sample CXX)\nadd_executable(app app.cpp)\n";
    scratch.write("CMakeLists.txt", format!("{start}{}", blocks("ctest", "cmake")[0]));
    let gate = &blocks("ctest", "sh")[0];
    let record = format!(
        "{}tracker run --scan -- build/app\ntracker baseline -o heap.baseline",
        gate.split("ctest").next().unwrap()
    );
    passes_then_fails(&scratch, ["gate_cxx.cpp", "app.cpp"], &record, gate);
}

#[test]
fn every_example_of_a_budget_is_read() {
    let scratch = Scratch::empty();
    for budget in blocks("Budgets", "toml") {
        scratch.write("heap.toml", budget);
        let refusal = scratch.tracker(&["check", "absent.gz", "--budget", "heap.toml"]).run().stderr;
        assert!(refusal.contains("cannot open absent.gz"), "{refusal}");
    }
}
