//! The runtimes' permanent blocks are set apart, and real leaks are not.

use tracker_tests::{Report, Run, Scratch, programs};

/// Puts a copy of the C library in the folder, with another build id, so that no debug file fits it.
fn copy_libc(scratch: &Scratch) {
    const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";
    let path = scratch.untraced(&["cc", "-print-file-name=libc.so.6"]).succeed().stdout;
    let mut bytes = std::fs::read(path.trim()).unwrap();
    let note = bytes.windows(BUILD_ID_NOTE.len()).position(|window| window == BUILD_ID_NOTE).unwrap();
    bytes[note + BUILD_ID_NOTE.len()] ^= 0xff;
    scratch.write("libc.so.6", bytes);
}

fn libc_has_lines(report: &Report) -> bool {
    let mut frames = report.stacks().flat_map(|stack| stack.frames());
    frames.any(|frame| frame["module"].to_string().contains("libc.so") && !frame["line"].is_null())
}

fn leaking_stacks(report: &Report) -> Vec<Vec<&str>> {
    report.stacks().filter(|stack| stack.json["leaked_allocations"] != 0).map(|stack| stack.functions()).collect()
}

/// `./app` must have no leak, and `./app leak` those of `leaking` alone, with and without libc's debug symbols.
fn check(scratch: &Scratch, leaking: &[&str]) {
    for has_debug_symbols in [true, false] {
        let run = |words| {
            scratch.traced(words).env("LD_LIBRARY_PATH", scratch.path()).succeed();
            scratch.report()
        };
        let tidy = run(&["./app"]);
        assert_eq!(libc_has_lines(&tidy), has_debug_symbols, "see scripts/install-test-deps");
        assert_eq!(leaking_stacks(&tidy), Vec::<Vec<&str>>::new());
        assert!(tidy.total("suppressed_bytes") > 0);
        assert_eq!(tidy.total("suppressed_bytes"), tidy.total("live_bytes"));

        let leaky = run(&["./app", "leak"]);
        let leaks = leaky.sites().iter().filter(|site| site["leaked_bytes"] != 0);
        let mut functions: Vec<_> = leaks.map(|site| site["function"].as_str().unwrap_or("?")).collect();
        functions.sort_unstable();
        functions.dedup();
        assert_eq!(functions, leaking, "{:#?}", leaking_stacks(&leaky));
        copy_libc(scratch);
    }
}

#[test]
fn c() {
    let calls =
        ["asprintf", "constructor", "fopen", "getline", "iconv_open", "newlocale", "opendir", "realpath", "strdup"];
    let sites = calls.map(|call| format!("site_{call}"));
    check(&Scratch::with("driven/runtime_c"), &sites.each_ref().map(String::as_str));
}

#[test]
fn cpp() {
    check(&Scratch::with("driven/runtime_cxx"), &["site_constructor", "site_container"]);
}

#[test]
fn cpp_with_its_runtime_linked_in() {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("driven/runtime_cxx.cpp"), "app", &["-static-libstdc++"]);
    check(&scratch, &["site_constructor", "site_container"]);
}

#[test]
fn rust() {
    check(&Scratch::with("driven/runtime_rust"), &["runtime_rust::read"]);
}

#[test]
fn rust_with_only_a_symbol_table() {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("driven/runtime_rust.rs"), "app", &["-Cstrip=debuginfo"]);
    check(&scratch, &["runtime_rust::read"]);
}

#[test]
fn a_file_moves_leaks_to_the_suppressed_figures_and_changes_nothing_else() {
    let scratch = Scratch::with("driven/runtime_cxx");
    scratch.traced(&["./app", "leak"]).succeed();
    scratch.write("leaks.supp", "\u{feff}# ours\r\nrace:other\r\nleak:^site_c*tor$\r\n");
    let (before, after) = (scratch.report(), scratch.report_with(&["trace.gz", "--suppressions", "leaks.supp"]));
    for figure in before.json["totals"].as_object().unwrap().keys() {
        let change = match figure.as_str() {
            "leaked_bytes" => -77,
            "leaked_allocations" => -1,
            "suppressed_bytes" => 77,
            "suppressed_allocations" => 1,
            _ => 0,
        };
        assert_eq!(after.total(figure) - before.total(figure), change, "{figure}");
        assert_eq!(after.processes()[0][figure], after.total(figure), "{figure} of the process");
        assert_eq!(after.json["heaps"][0][figure], after.total(figure), "{figure} of the heap");
    }
    assert!(scratch.tracker(&["report", "trace.gz"]).succeed().stdout.contains(" suppressed)"));

    let raw = scratch.report_with(&["trace.gz", "--no-builtin-suppressions"]);
    assert_eq!((raw.total("suppressed_bytes"), raw.total("leaked_bytes")), (0, raw.total("live_bytes")));
}

#[test]
fn a_mistake_in_a_file_stops_the_report() {
    let scratch = Scratch::empty();
    scratch.write("leaks.supp", "leak:a\nleek:b\n");
    let outcome = scratch.tracker(&["report", "trace.gz", "--suppressions", "leaks.supp"]).run();
    assert_eq!(outcome.status.code(), Some(2));
    assert_eq!(outcome.stderr, "tracker: leaks.supp:2: unknown kind `leek`; the nearest valid one is `leak`\n");
}
