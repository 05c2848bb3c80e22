//! Sites are matched across builds.

use super::{functions, judge, put};
use serde_json::json;
use tracker_tests::{Run, Scratch, programs};

const STRICT: &str = "--fail-on peak_bytes>+0 --fail-on leaked_bytes>+0 --fail-on allocations>+0";
/// Long enough to change what the loader and Rust's start-up allocate.
const ELSEWHERE: &str = "another/build/folder/with/a/name/that/is/a/good/deal/longer/than/that/of/the/first/one";

fn source(name: &str) -> String {
    std::fs::read_to_string(programs().join(name)).unwrap()
}

fn moved(source: &str) -> String {
    "\n".repeat(7) + &source.replace("// move: ", "")
}

/// Two static functions of one name, in two files of one name.
fn namesake(folder: &str) -> String {
    format!(
        "#include <stdlib.h>\nstatic void *volatile last;\nstatic void *get(size_t n) {{ last = malloc(n); return last; }}\n\
         void *from_{folder}(size_t n) {{ get(n); return last; }}\n"
    )
}

/// Builds a program in a folder, and records it as `TRACE.gz`.
fn record(scratch: &Scratch, trace: &str, folder: &str, name: &str, text: &str, flags: &[&str]) {
    let file = |name: &str| format!("{folder}/{name}");
    put(scratch, &file(name), text);
    let mut more: Vec<_> = flags.iter().map(|flag| flag.to_string()).collect();
    for part in ["net", "disk"].into_iter().filter(|_| name.ends_with(".c")) {
        more.push(file(&format!("{part}/util.c")));
        put(scratch, &more[more.len() - 1], &namesake(part));
    }
    scratch.compile(file(name).as_ref(), &file(trace), &more.iter().map(String::as_str).collect::<Vec<_>>());
    scratch.tracker(&["run", "-o", &format!("{trace}.gz"), "--", &file(trace)]).succeed();
}

fn check(program: &str, extension: &str, other_flags: &[&str], planted_in: &str) {
    let (scratch, text) = (Scratch::empty(), source(&format!("{program}.{extension}")));
    let name = &format!("app.{extension}");
    let planted = moved(&text).replace("// plant: ", "");
    record(&scratch, "base", "here", name, &text, &[]);
    record(&scratch, "same", ELSEWHERE, name, &moved(&text), other_flags);
    record(&scratch, "worse", "there", name, &planted, &[]);
    scratch.tracker(&["baseline", "base.gz", "-o", "base.txt"]).succeed();
    let baseline = std::fs::read_to_string(scratch.join("base.txt")).unwrap();
    assert!(!baseline.contains("here") && !baseline.contains("tracker-test"), "{baseline}");

    for sides in ["base.gz same.gz", "same.gz base.gz", "base.txt same.gz"] {
        let (status, diff) = judge(&scratch, &format!("diff {sides} {STRICT}"));
        assert_eq!((status, &diff["sites"], &diff["renamed"]), (0, &json!([]), &json!([])), "{sides}");
    }

    let (status, diff) = judge(&scratch, &format!("diff base.gz worse.gz {STRICT}"));
    assert_eq!((status, functions(&diff["sites"])), (1, vec![planted_in]));
    let (site, line) = (&diff["sites"][0], planted.lines().position(|line| line.contains("500")).unwrap() + 1);
    assert_eq!([&site["delta"]["allocated_bytes"], &site["delta"]["leaked_bytes"]], [500_000, 500_000]);
    assert_eq!((&site["line"], &site["delta"]["allocations"]), (&json!(line), &json!(1)));
    // A baseline holds no paths, so its warnings have their codes but cannot name a stripped library.
    let without_words = |(status, mut diff): (_, serde_json::Value)| {
        diff["warnings"].as_array_mut().unwrap().iter_mut().for_each(|warning| warning["message"] = json!(null));
        (status, diff)
    };
    let from_baseline = judge(&scratch, &format!("diff base.txt worse.gz {STRICT}"));
    assert_eq!(without_words(from_baseline), without_words((status, diff)));

    let text = scratch.tracker(&["diff", "base.txt", "worse.gz", "--fail-on", "leaked_bytes > +0"]).run().stdout;
    let head = text.lines().take(3).collect::<String>();
    for fact in ["leaked_bytes > +0", "up 500,000 B", &format!(" there/{name}:{line}")] {
        assert!(head.contains(fact), "{text}");
    }
}

#[test]
fn c() {
    check("driven/gate_c", "c", &["-O0"], "second_phase");
}

#[test]
fn cxx() {
    check("driven/gate_cxx", "cpp", &["-O0"], "shop::checkout");
}

#[test]
fn rust() {
    check(
        "driven/gate_rust",
        "rs",
        &["-Copt-level=1", "-Cmetadata=other", "-Csymbol-mangling-version=v0"],
        "app::load",
    );
}

/// The C program as `base.gz`, and with one edit as `new.gz`.
fn edited(from: &str, to: &str, flags: [&[&str]; 2]) -> Scratch {
    let (scratch, text) = (Scratch::empty(), source("driven/gate_c.c"));
    assert!(text.contains(from));
    record(&scratch, "base", "a", "app.c", &text, flags[0]);
    record(&scratch, "new", "b", "app.c", &text.replace(from, to), flags[1]);
    scratch
}

#[test]
fn static_functions_of_one_name_stay_apart() {
    let scratch =
        edited("from_net(700);\n    kept = from_disk(900)", "from_net(900);\n    kept = from_disk(700)", [&[]; 2]);
    let (_, diff) = judge(&scratch, "diff base.gz new.gz");
    let sites: Vec<_> = diff["sites"]
        .as_array()
        .unwrap()
        .iter()
        .map(|site| json!([site["place"], site["delta"]["leaked_bytes"]]))
        .collect();
    assert_eq!(sites, [json!(["disk/util.c", -200]), json!(["net/util.c", 200])]);
}

#[test]
fn a_renamed_or_moved_function_is_shown_as_such() {
    let scratch = edited("second_phase", "later_phase", [&[]; 2]);
    let (status, diff) = judge(&scratch, &format!("diff base.gz new.gz {STRICT}"));
    assert_eq!((status, functions(&diff["sites"]), functions(&diff["renamed"])), (0, vec![], vec!["later_phase"]));
    assert_eq!(diff["renamed"][0]["was"]["function"], "second_phase");

    record(&scratch, "moved", "c", "phases.c", &source("driven/gate_c.c"), &[]);
    assert_eq!(judge(&scratch, "diff base.gz moved.gz").1["sites"], json!([]));
    let text = scratch.tracker(&["diff", "base.gz", "moved.gz"]).succeed().stdout;
    assert!(text.lines().any(|line| line.contains("second_phase") && line.contains("moved from app.c")), "{text}");
}

#[test]
fn a_changed_site_shows_the_path_that_changed() {
    let scratch = edited("// plant: kept = malloc(500000);", "cloned(5, 24);", [&[]; 2]);
    let (_, diff) = judge(&scratch, "diff base.gz new.gz");
    assert_eq!(functions(&diff["sites"]), ["cloned"]);
    let paths = diff["sites"][0]["paths"].as_array().unwrap();
    assert_eq!((paths.len(), &paths[0]["callers"]), (1, &json!(["second_phase", "main"])));
    assert_eq!(paths[0]["delta"]["allocated_bytes"], 120);
}

#[test]
fn a_block_that_is_only_kept_longer_is_found() {
    let scratch = edited("first_phase();\n    second_phase();", "second_phase();\n    first_phase();", [&[]; 2]);
    let (status, diff) = judge(&scratch, "diff base.gz new.gz --fail-on peak_bytes>+0");
    assert_eq!((status, functions(&diff["sites"])), (1, vec!["second_phase"]));
    assert_eq!(diff["sites"][0]["delta"]["peak_bytes"], 14);
}

#[test]
fn inlining_makes_no_change_even_without_debug_information() {
    let scratch = edited("Built", "Built", [&["-g0", "-O0"], &["-g0", "-O3", "-flto"]]);
    assert_eq!(judge(&scratch, "diff base.gz new.gz").1["sites"], json!([]));
}

#[test]
fn nor_does_it_in_rust_with_line_tables_alone() {
    let (scratch, text) = (Scratch::empty(), source("driven/gate_rust.rs").replace("// plant: ", ""));
    record(&scratch, "base", "a", "app.rs", &text.replace("500_000", "400_000"), &["-Copt-level=0"]);
    record(&scratch, "new", "b", "app.rs", &text, &["-Cdebuginfo=line-tables-only"]);
    let (_, diff) = judge(&scratch, "diff base.gz new.gz");
    assert_eq!((functions(&diff["sites"]).len(), &diff["renamed"]), (1, &json!([])), "{diff}");
    assert_eq!(diff["sites"][0]["delta"]["leaked_bytes"], 100_000);
}

#[test]
fn nor_does_a_threads_function_that_is_inlined_into_its_start() {
    let text =
        "#include <thread>\nvoid *volatile kept;\nint main() { std::thread([] { kept = new char[99]; }).join(); }";
    let scratch = Scratch::empty();
    record(&scratch, "base", "a", "app.cpp", text, &["-O0"]);
    record(&scratch, "new", "b", "app.cpp", text, &["-g0"]);
    assert_eq!(judge(&scratch, "diff base.gz new.gz").1["sites"], json!([]));
}

#[test]
fn a_stripped_program_has_totals_but_no_site_rules() {
    let scratch = edited("Built", "Built", [&["-s", "-O0"], &["-s"]]);
    let (status, diff) = judge(&scratch, &format!("diff base.gz new.gz {STRICT}"));
    assert_eq!((status, &diff["sites"]), (0, &json!([])));
    for site in ["second_phase", "*"] {
        scratch.write("heap.toml", format!("[[rule]]\nsite = '{site}'\nfail_on = 'leaked_bytes > 1MB'"));
        let (status, check) = judge(&scratch, "check new.gz --budget heap.toml");
        assert_eq!((status, &check["errors"][0]["code"]), (2, &json!("missing_symbols")));
        assert_eq!(judge(&scratch, "check new.gz --budget heap.toml --allow-incomplete").0, 0);
    }
}

#[test]
fn a_program_gives_the_same_baseline_wherever_it_is_built() {
    let scratch = edited("#include <string.h>", "#include <string.h>\n\n\n", [&[]; 2]);
    let baseline = |trace| scratch.tracker(&["baseline", trace]).succeed().stdout;
    assert_eq!(baseline("base.gz"), baseline("new.gz"));
}
