//! Allocators whose entry points are patched: those that are built in, and the own interfaces of shared ones.

use tracker_tests::{Case, Report, Run, Scratch, programs, report_refusals};

const STATIC_JEMALLOC: &str = "-l:libjemalloc_pic.a -lm";
const STATIC_TCMALLOC: &str = "-l:libtcmalloc_minimal.a -lstdc++ -lm";

fn build(program: &str, flags: &str) -> Scratch {
    let scratch = Scratch::empty();
    scratch.compile(&programs().join(program).with_extension("c"), "app", &Vec::from_iter(flags.split_whitespace()));
    scratch
}

fn record(scratch: &Scratch, arguments: &[&str]) -> Report {
    scratch.tracker(&[&["run"], arguments].concat()).succeed();
    scratch.report_with(&["trace.gz"])
}

fn assert_refused(report: &Report, words: &str) {
    let warnings = report.json["warnings"].to_string();
    assert!(report.warns("incomplete") && warnings.contains(words), "{warnings}");
}

#[test]
fn own_interfaces_count_once_and_the_allocators_mappings_not_at_all() {
    for flags in ["-DJEMALLOC -ljemalloc", "-DMIMALLOC -lmimalloc", &format!("-DJEMALLOC {STATIC_JEMALLOC}")] {
        println!("{flags}");
        let case = Case::named("driven/own_interfaces").and("build", flags).and("report", "--heap mmap");
        case.and("expect", "total allocations=1 allocated_bytes=8192").check();
    }
    // It has an `mmap` of its own.
    for flags in ["-ltcmalloc_minimal", STATIC_TCMALLOC] {
        println!("{flags}");
        Case::named("driven/own_interfaces").and("build", flags).check();
    }
}

#[test]
fn a_static_allocator_gives_the_answers_of_the_system_one() {
    for flags in [STATIC_JEMALLOC, STATIC_TCMALLOC] {
        for name in [
            "core/before_after_main",
            "core/cxx_new_delete",
            "core/cxx_bad_alloc",
            "core/many_threads",
            "hostile/fork_busy",
        ] {
            println!("{name} {flags}");
            Case::named(name).and("build", flags).check();
        }
    }
}

#[test]
fn a_stripped_program_is_patched_by_its_exports_or_its_debug_file() {
    let scratch = build("driven/own_interfaces", &format!("-DJEMALLOC {STATIC_JEMALLOC} -no-pie"));
    scratch.shell("objcopy --only-keep-debug app names && objcopy -S --add-gnu-debuglink=names app").succeeded();
    assert_eq!(record(&scratch, &["./app"]).complete().figure("site_own", "allocations"), 2230);

    let scratch = build("driven/allocator_uses", &format!("-s {STATIC_JEMALLOC}"));
    let report = record(&scratch, &["./app", "many"]).complete();
    assert!((200_000..200_010).contains(&report.total("allocations")) && report.total("leaked_bytes") < 100_000);
    assert_eq!(scratch.report_with(&["trace.gz", "--heap", "mmap"]).total("allocations"), 0);
}

#[test]
fn a_library_that_is_loaded_among_threads_is_patched_under_any_prefix() {
    let scratch = Scratch::with("driven/plugin_host");
    let source = programs().join("driven/own_interfaces.c");
    let check = || {
        // Debian's jemalloc wants more static thread-local storage than is kept for such a library.
        let mut command = scratch.tracker(&["run", "./app"]);
        command.env("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384").succeed();
        let report = scratch.report();
        let figures = ["allocations", "leaked_bytes"].map(|key| report.figure("site_own", key));
        assert_eq!(figures, [2 * 2230, 2 * 15_000]);
        assert!(!report.warns("incomplete"), "{}", report.json["warnings"]);
    };
    scratch.compile(&source, "libplugin.so", &["-shared", "-fPIC", "-DPLUGIN", "-DMIMALLOC", "-lmimalloc"]);
    check();

    let hidden =
        ["-shared", "-fPIC", "-DPLUGIN", "-DJEMALLOC", "-l:libjemalloc_pic.a", "-lm", "-Wl,--exclude-libs,ALL"];
    scratch.compile(&source, "libplugin.so", &hidden);
    scratch.shell("objcopy --prefix-symbols=je_plugin_ libplugin.so").succeeded();
    scratch.shell("objcopy --redefine-sym je_plugin_site_own=site_own libplugin.so").succeeded();
    check();
}

#[test]
fn sampling_and_scans_work() {
    // mimalloc's `aligned_alloc` is a chain of entry points, each of which could be sampled.
    for flags in [STATIC_JEMALLOC, STATIC_TCMALLOC, "-lmimalloc"] {
        let scratch = build("driven/allocator_uses", flags);
        scratch.tracker(&["run", "--sample", "32KiB", "./app", "many"]).env("TRACK_SEED", "1").succeed();
        let report = scratch.report();
        let estimate = report.figure("site_aligned", "allocations");
        assert!((180_000..220_000).contains(&estimate), "{flags}: {estimate}");
        assert_eq!(report.figure("site_aligned", "leaked_bytes"), 0);

        let report = record(&scratch, &["--scan", "./app", "lose"]);
        let lost = report.figure("site_lost", "lost_allocations");
        assert!((990..=1000).contains(&lost), "{flags}: {lost}");
        assert_eq!(report.figure("site_held", "reachable_allocations"), 100);
    }
}

#[test]
fn a_scan_clears_no_block_whose_size_may_have_been_misread() {
    for (flags, first_byte) in [("", "0\n"), ("-DAS_CLANG", "165\n")] {
        let scratch = build("driven/allocator_uses", &format!("{flags} -Wl,--exclude-libs,ALL {STATIC_JEMALLOC}"));
        let run = scratch.tracker(&["run", "--scan", "./app", "peek"]).env("MALLOC_CONF", "junk:alloc").succeed();
        assert_eq!(run.stdout, first_byte, "{flags}");
        assert_eq!(scratch.report().figure("site_held", "allocated_bytes"), 64);
    }
}

#[test]
fn a_weak_symbol_is_there_only_if_an_allocator_has_it() {
    for (flags, answer) in [("", "0 0\n"), (STATIC_JEMALLOC, "1 0\n"), ("-lmimalloc", "0 1\n")] {
        assert_eq!(build("driven/allocator_uses", flags).traced(&["./app", "probe"]).succeed().stdout, answer);
    }
}

#[test]
fn what_is_left_alone_or_cannot_be_followed_is_told() {
    let report = record(&build("driven/allocator_uses", STATIC_JEMALLOC), &["--no-built-in", "./app", "lose"]);
    assert_eq!(report.figure("site_lost", "allocations"), 0);
    assert_refused(&report, "--no-built-in");

    assert_refused(&record(&build("driven/allocator_uses", "-lmimalloc"), &["./app", "destroy"]), "mi_heap_destroy");

    let scratch = Scratch::with("driven/unmovable");
    assert_eq!(scratch.traced(&["./app"]).succeed().stdout, "0\n");
    assert_refused(&scratch.report_with(&["trace.gz"]), "the start of mi_free cannot be moved");
}

#[test]
fn a_library_is_patched_each_time_that_it_is_loaded() {
    let scratch = build("driven/allocator_uses", "");
    let flags = ["-shared", "-fPIC", "-DPLUGIN", "-DMIMALLOC", "-lmimalloc"];
    scratch.compile(&programs().join("driven/own_interfaces.c"), "libplugin.so", &flags);
    assert_eq!(record(&scratch, &["./app", "reload"]).complete().figure("site_own", "allocations"), 3 * 2230);
}

#[test]
fn a_program_that_may_not_write_to_its_code_runs_unpatched() {
    let scratch = build("driven/allocator_uses", STATIC_JEMALLOC);
    let output = scratch.traced(&["./app", "forbid"]).succeed().stdout;
    report_refusals(&output);
    if output.is_empty() {
        assert_refused(&scratch.report_with(&["trace.gz"]), "does not let its code be changed");
    }
}

#[test]
fn recording_goes_on_after_a_signal_handler_jumps_out_of_the_allocator() {
    for checks in ["-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2"] {
        let scratch = build("driven/allocator_uses", &format!("{checks} {STATIC_JEMALLOC}"));
        assert_eq!(record(&scratch, &["./app", "jump"]).figure("site_lost", "allocations"), 1000);
    }
}
