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

/// Builds a program as `./app` with the flags that pkg-config has for a library.
fn with_package(program: &str, extension: &str, package: &str) -> Scratch {
    let scratch = Scratch::empty();
    let flags = scratch.untraced(&["pkg-config", "--cflags", "--libs", package]).succeed().stdout;
    let flags: Vec<_> = flags.split_whitespace().chain(["-fPIC"]).collect();
    scratch.compile(&programs().join(program).with_extension(extension), "app", &flags);
    scratch
}

/// `./app` must have no leak, and `./app leak` some in each of the sites. Returns the bytes that it leaks elsewhere.
fn check_library(scratch: &Scratch, setting: Option<(&str, &str)>, sites: &[&str]) -> i64 {
    scratch.traced(&["./app"]).envs(setting).succeed();
    let tidy = scratch.report();
    assert_eq!(leaking_stacks(&tidy), Vec::<Vec<&str>>::new());
    assert!(tidy.total("suppressed_bytes") > 0);

    scratch.traced(&["./app", "leak"]).envs(setting).succeed();
    let leaky = scratch.report();
    let leaked: Vec<_> = sites.iter().map(|site| leaky.figure(site, "leaked_bytes")).collect();
    assert!(!leaked.contains(&0), "{sites:?}: {leaked:?}");
    leaky.total("leaked_bytes") - leaked.iter().sum::<i64>()
}

#[test]
fn openmp() {
    let scratch = Scratch::with("driven/runtime_openmp");
    assert_eq!(check_library(&scratch, None, &["site_region", "site_task", "site_omp_alloc", "site_omp_allocator"]), 0);
    assert!(!scratch.report().warns("missing_symbols"));
}

#[test]
fn fortran() {
    let scratch = Scratch::empty();
    let source = programs().join("driven/runtime_fortran").with_extension("f90");
    scratch.untraced(&["gfortran", "-g", "-o", "app"]).arg(source).succeed();
    assert_eq!(check_library(&scratch, None, &["site_pointer", "site_result"]), 0);
}

#[test]
fn glib() {
    let scratch = with_package("driven/runtime_glib", "c", "gobject-2.0");
    let sites =
        ["class_init", "string", "list", "table", "object", "source", "context", "pool"].map(|it| format!("site_{it}"));
    assert_eq!(check_library(&scratch, Some(("G_SLICE", "always-malloc")), &sites.each_ref().map(String::as_str)), 0);
    assert!(!scratch.report().warns("glib_slices"));

    scratch.traced(&["./app"]).env_remove("G_SLICE").succeed();
    let has_slices = !scratch.untraced(&["pkg-config", "--atleast-version=2.76", "glib-2.0"]).run().status.success();
    let report = scratch.report();
    assert_eq!((leaking_stacks(&report), report.warns("glib_slices")), (Vec::new(), has_slices));
}

#[test]
fn qt() {
    // The leaked object keeps its thread's data alive too.
    check_library(
        &with_package("driven/runtime_qt", "cpp", "Qt5Core"),
        None,
        &["site_object", "site_text", "site_slot"],
    );
}

#[test]
fn only_threads_that_ended_and_were_never_joined_are_leaks() {
    let scratch = Scratch::with("driven/threads_left");
    scratch.traced(&["./app"]).succeed();
    let report = scratch.report();
    assert_eq!((report.figure("site_unjoined", "leaked_allocations"), report.total("leaked_allocations")), (40, 40));
    for site in ["site_running", "site_joined"] {
        assert_eq!(report.figure(site, "suppressed_allocations"), 40, "{site}");
    }
    scratch.tracker(&["run", "--scan", "--", "./app"]).succeed();
    let scanned = scratch.report();
    assert_eq!(scanned.total("lost_allocations") + scanned.total("reachable_allocations"), 40);
    scratch.write("leaks.supp", "leak:site_unjoined");
    assert_eq!(scratch.report_with(&["trace.gz", "--suppressions", "leaks.supp"]).total("leaked_bytes"), 0);

    scratch.tracker(&["run", "--sample", "1MiB", "--", "./app"]).succeed();
    assert!(!scratch.report().warns("heap_misuse"));
}

/// Records leaks of 1, 20, 300 and 4,000 bytes, and removes the program.
fn record_lsan_names(flags: &[&str]) -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join("driven/lsan_names").with_extension("cpp"), "app", flags);
    scratch.tracker(&["run", "--", "./app"]).env("TEXT", "x".repeat(3999)).succeed();
    std::fs::remove_file(scratch.join("app")).unwrap();
    scratch
}

#[test]
fn a_pattern_may_name_what_leak_sanitizer_shows() {
    for flags in [&[][..], &["-fno-plt"]] {
        let scratch = record_lsan_names(flags);
        for (pattern, hidden) in [
            ("calloc", 20),
            ("__interceptor_calloc", 20),
            ("operator new", 300),
            ("__strdup", 4000),
            ("^malloc$", 4001),
            ("_IO_", 0),
        ] {
            scratch.write("leaks.supp", format!("leak:{pattern}"));
            let report = scratch.report_with(&["trace.gz", "--suppressions", "leaks.supp"]);
            assert_eq!(report.total("leaked_bytes"), 4321 - hidden, "{pattern} {flags:?}");
            assert_eq!(report.warns("unused_suppressions"), hidden == 0, "{pattern} {flags:?}");
        }
    }
}

#[test]
fn a_pattern_that_matches_nothing_is_named() {
    let scratch = record_lsan_names(&[]);
    scratch.write("leaks.supp", "leak:site_a\nleak:main\nleak:site_gone\n");
    let report = scratch.tracker(&["report", "--suppressions", "leaks.supp"]).succeed().stdout;
    assert!(report.contains("the suppression `site_gone` matches no leak"), "{report}");
}

#[test]
fn a_programs_own_suppressions_are_read() {
    for flags in ["-O0", "-O2", "-no-pie"] {
        let scratch = record_lsan_names(&[flags, r#"-DOWN="leak:site_b\n# why\nleak:site_c""#]);
        assert_eq!(scratch.report().total("leaked_bytes"), 4001, "{flags}");
        let raw = scratch.report_with(&["trace.gz", "--no-builtin-suppressions"]);
        assert_eq!(raw.total("suppressed_bytes"), 0, "{flags}");
    }
    let computed = record_lsan_names(&[r#"-DOWN=getenv("OWN")"#]).report();
    assert_eq!((computed.total("leaked_bytes"), computed.warns("unread_suppressions")), (4321, true));
}

#[test]
fn a_file_moves_leaks_to_the_suppressed_figures_and_changes_nothing_else() {
    let scratch = Scratch::with("driven/runtime_cxx");
    scratch.traced(&["./app", "leak"]).succeed();
    scratch.write("leaks.supp", "\u{feff}# ours\r\nrace:other\r\nleak:^site_c*tor$\r\n");
    let (before, after) = (scratch.report(), scratch.report_with(&["trace.gz", "--suppressions", "leaks.supp"]));
    // Without a scan, its figures are unknown.
    for (figure, _) in before.json["totals"].as_object().unwrap().iter().filter(|(_, value)| !value.is_null()) {
        let change = match figure.as_str() {
            "leaked_bytes" => -77,
            "leaked_allocations" => -1,
            "suppressed_bytes" => 77,
            "suppressed_allocations" => 1,
            _ => 0,
        };
        assert_eq!(after.total(figure) - before.total(figure), change, "{figure}");
        // No heap has an RSS, and a process's own includes the recorder's. Neither lists its short-lived blocks.
        if figure == "peak_rss_bytes" || figure == "short_lived_allocations" {
            continue;
        }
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
