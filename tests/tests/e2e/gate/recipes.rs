//! The examples in `docs/guide/ci.md` are run as they stand there.

use super::{functions, judge, put};
use tracker_tests::{Page, Run, Scratch, programs};

/// The code blocks in a language under one heading.
fn blocks(heading: &str, language: &str) -> Vec<String> {
    Page::named("docs/guide/ci.md").section(heading).code_in(language)
}

/// Runs `gate` on the sample, which must pass, and then with its regression, which must be named.
fn passes_then_fails(scratch: &Scratch, [name, file]: [&str; 2], record: &str, gate: &str) {
    let text = sample(name);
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

/// Records a baseline in one folder, on one core and a dumb terminal. The gate must then find no change at all in
/// another folder and other surroundings, and must name the regression once that is planted in `file`.
fn holds_elsewhere(files: &[(&str, &str)], file: &str, record: &str, gate: &str) -> Scratch {
    const FAR: &str = "a/folder/whose/path/is/a/good/deal/longer";
    let scratch = Scratch::empty();
    for folder in ["here", FAR] {
        put(
            &scratch,
            &format!("{folder}/heap.toml"),
            "fail_on = ['peak_bytes > +0', 'allocations > +0', 'leaked_bytes > +0']",
        );
        for (name, text) in files {
            put(&scratch, &format!("{folder}/{name}"), text);
        }
    }
    let one_core = "taskset -pc $(taskset -pc $$ | grep -oP '[0-9]+$') $$";
    let plain = "export TERM=dumb LC_ALL=C TZ=UTC";
    scratch.shell(&format!("{one_core}\n{plain}\ncd here\n{record}\ncp heap.baseline ../{FAR}")).succeeded();
    let gate = format!("export TERM=xterm-256color LC_ALL=C.UTF-8 TZ=Asia/Tokyo GTEST_COLOR=yes\ncd {FAR}\n{gate}");
    scratch.shell(&gate).succeeded();
    let trace = ["trace.gz", "build/trace.gz"].map(|name| format!("{FAR}/{name}"));
    let trace = trace.iter().find(|name| scratch.join(name).exists()).unwrap();
    let (_, verdict) = judge(&scratch, &format!("diff here/heap.baseline {trace}"));
    assert_eq!(functions(&verdict["sites"]), [""; 0], "{verdict}");

    let file = format!("{FAR}/{file}");
    scratch.write(&file, std::fs::read_to_string(scratch.join(&file)).unwrap().replace("// plant: ", ""));
    let failure = scratch.shell(&gate);
    assert!(!failure.status.success() && format!("{failure:?}").contains("FAIL peak_bytes > +0"), "{failure:?}");
    assert!(format!("{failure:?}").contains("+500,000 B in "), "{failure:?}");
    scratch
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(programs().join("driven").join(name)).unwrap()
}

/// The recipe's command that records, and then one that writes the baseline.
fn recording_of(gate: &str) -> String {
    format!("{}tracker baseline -o heap.baseline", gate.split("tracker diff").next().unwrap())
}

#[test]
fn cargo_test() {
    let tests = "include!(\"../sample.rs\");\n#[test]\nfn loads() { main() }\n#[test]\nfn idles() {}\n\
                 #[test]\nfn spawns() { std::thread::spawn(|| drop(labels(3))).join().unwrap() }\n";
    let files = [
        ("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n[workspace]\n"),
        ("src/lib.rs", ""),
        ("tests/load.rs", tests),
        ("sample.rs", &sample("gate_rust.rs")),
    ];
    let gate = &blocks("cargo test", "sh")[0];
    let scratch = holds_elsewhere(&files, "sample.rs", &recording_of(gate), gate);
    let baseline = std::fs::read_to_string(scratch.join("here/heap.baseline")).unwrap();
    assert!(baseline.contains("harness libtest") && baseline.contains("load::spawns::{closure}"), "{baseline}");

    // The whole process allocates more, and a test that allocates nothing can be held to that.
    let total = |flags| {
        judge(&scratch, &format!("check here/trace.gz --fail-on lost_bytes>0{flags}")).1["totals"]["new"]["allocations"]
            .as_i64()
    };
    assert!(total(" --no-skip") > total(""));
    let idle = gate.lines().next().unwrap();
    scratch.shell(&format!("cd here\n{idle} idles\ntracker check trace.gz --fail-on 'allocations>0'")).succeeded();
}

#[test]
fn a_small_regression_fails_in_a_rust_test_that_left_no_frame() {
    let scratch = Scratch::empty();
    let run = |size: usize| {
        scratch.write("load.rs", format!("#[test]\nfn loads() {{ std::hint::black_box(vec![1_u8; {size}]); }}\n"));
        scratch.shell("rustc --test -O load.rs\ntracker run -- ./load").succeeded();
    };
    run(900);
    scratch.tracker(&["baseline", "-o", "base"]).succeed();
    run(901);
    let (status, verdict) = judge(&scratch, "diff base trace.gz --fail-on peak_bytes>+0");
    assert_eq!((status, verdict["totals"]["new"]["peak_bytes"].as_i64()), (1, Some(901)), "{verdict}");
}

#[test]
fn google_test() {
    let gate = &blocks("GoogleTest", "sh")[0];
    let build = "c++ -O1 -g \"$PWD/tests.cpp\" -o tests -lgtest_main -lgtest -pthread";
    let files = [("tests.cpp", &*sample("gate_gtest.cpp"))];
    let [record, gate] = [&recording_of(gate), gate].map(|commands| format!("{build}\n{commands}"));
    let scratch = holds_elsewhere(&files, "tests.cpp", &record, &gate);
    let (_, verdict) = judge(&scratch, "check here/trace.gz --fail-on lost_bytes>0");
    let totals = &verdict["totals"]["new"];
    let figures = ["allocations", "allocated_bytes", "peak_bytes"].map(|figure| totals[figure].as_i64().unwrap());
    assert_eq!((figures, verdict["harness"].as_str()), ([4, 1111, 1101], Some("GoogleTest")), "{verdict}");
}

#[test]
fn ctest() {
    let start = "cmake_minimum_required(VERSION 3.10)\nproject(sample C)\nadd_executable(app app.c)\n";
    let program = "#include <locale.h>\n#include <stdio.h>\n#include <stdlib.h>\nvoid *volatile kept;\n\
                   int main(void) {\nputs(setlocale(LC_ALL, \"\"));\n// plant: kept = malloc(500000);\n}\n";
    let files = [("CMakeLists.txt", &*format!("{start}{}", blocks("ctest", "cmake")[0])), ("app.c", program)];
    let [gate, record] = &blocks("ctest", "sh")[..] else { panic!("the recipe has two scripts") };
    holds_elsewhere(&files, "app.c", &format!("{}{record}", gate.split("ctest").next().unwrap()), gate);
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
