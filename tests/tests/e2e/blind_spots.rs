//! A run whose blocks may have passed the recorder by is never called exact, and no other run is doubted.

use crate::attach::{attach, detach};
use tracker_tests::{Case, Run, Scratch, programs};

const JEMALLOC: [&str; 2] = ["-l:libjemalloc_pic.a", "-lm"];
const TCMALLOC: [&str; 3] = ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"];
/// Leaves an allocator no name in any table.
const NAMELESS: [&str; 2] = ["-s", "-Wl,--exclude-libs,ALL"];
const SHARED: [&str; 3] = ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"];

fn build(scratch: &Scratch, output: &str, flags: &[&[&str]]) {
    scratch.compile(&programs().join("driven/linked_malloc").with_extension("c"), output, &flags.concat());
}

fn program(flags: &[&[&str]]) -> Scratch {
    let scratch = Scratch::empty();
    build(&scratch, "app", flags);
    scratch
}

fn first_line(scratch: &Scratch, arguments: &[&str]) -> String {
    let text = scratch.tracker(&["report", "trace.gz"]).args(arguments).succeed().stdout;
    text.lines().next().unwrap().to_owned()
}

/// Requires that the report and the gate both say these words, and that neither takes the figures for whole.
#[track_caller]
fn assert_doubted(scratch: &Scratch, words: &[&str]) {
    let report = scratch.report_with(&["trace.gz"]);
    let warnings = report.json["warnings"].to_string();
    assert!(!report.is_complete() && words.iter().all(|it| warnings.contains(it)), "{warnings}");
    let line = first_line(scratch, &[]);
    assert!(line.contains("incomplete") && !line.contains("exact"), "{line}");
    let gate = scratch.tracker(&["check", "trace.gz", "--fail-on", "leaked_bytes>1GiB"]).run();
    let said = format!("{}{}", gate.stdout, gate.stderr);
    assert!(gate.status.code() == Some(2) && said.contains(words[0]), "{gate:?}");
}

#[track_caller]
fn assert_trusted(scratch: &Scratch) {
    scratch.report();
    assert!(first_line(scratch, &[]).contains("exact"));
    scratch.tracker(&["check", "trace.gz", "--fail-on", "leaked_bytes>1GiB"]).succeed();
}

#[test]
fn an_allocator_without_names_is_refused_by_name() {
    for (name, flags) in [("jemalloc", &JEMALLOC[..]), ("tcmalloc", &TCMALLOC)] {
        let scratch = program(&[flags, &NAMELESS]);
        scratch.tracker(&["run", "./app"]).succeed();
        let words = [&format!("the {name} in {}", scratch.join("app").display()), "not stripped"];
        assert_doubted(&scratch, &words);
        // The trace has the finding.
        std::fs::remove_file(scratch.join("app")).unwrap();
        assert_doubted(&scratch, &words);
    }
}

#[test]
fn a_forked_child_has_its_parents_allocator() {
    let scratch = program(&[&JEMALLOC, &NAMELESS]);
    scratch.traced(&["./app", "fork"]).succeed();
    let report = scratch.report_with(&["trace.gz"]);
    let child = report.processes()[1]["pid"].to_string();
    assert!(first_line(&scratch, &["--process", &child]).contains("incomplete"));
}

#[test]
fn one_in_a_library_is_found_however_that_is_loaded_and_even_if_it_is_removed() {
    let scratch = program(&[]);
    build(&scratch, "libown.so", &[&["-shared", "-fPIC"], &JEMALLOC, &NAMELESS]);
    let words = [&format!("the jemalloc in {}", scratch.join("libown.so").display())[..]];
    let run = |script: &str| {
        // jemalloc's thread-local data needs more room than the loader keeps for later.
        let mut command = scratch.traced(&["sh", "-c", script]);
        command.env("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384").succeed();
    };
    run("./app load libown.so");
    assert_doubted(&scratch, &words);
    build(&scratch, "linked", &[&["-L.", "-Wl,--no-as-needed", "-lown"]]);
    run("./linked");
    assert_doubted(&scratch, &words);
    run("./app load libown.so && rm libown.so");
    assert_doubted(&scratch, &["libown.so"]);
}

#[test]
fn one_that_is_left_alone_is_not_taken_for_recorded() {
    let scratch = program(&[&JEMALLOC]);
    scratch.traced(&["./app"]).env("TRACK_BUILT_IN", "0").succeed();
    assert_doubted(&scratch, &["the jemalloc in", "--no-built-in"]);
}

#[test]
fn one_that_was_running_before_an_attach_is_named() {
    let scratch = program(&[&JEMALLOC, &NAMELESS]);
    let app = scratch.untraced(&["./app", "wait"]).start();
    app.wait_for_output("waiting");
    detach(attach(&scratch, &app.pid().to_string(), &[]));
    assert_doubted(&scratch, &["the jemalloc in", "before the attach"]);
}

#[test]
fn inlined_calls_are_found() {
    let scratch = Scratch::empty();
    let source = programs().join("driven/inlined_mimalloc").with_extension("c");
    scratch.compile(&source, "app", &["-DINLINE=always_inline"]);
    scratch.traced(&["./app"]).succeed();
    assert_doubted(&scratch, &["the mimalloc in", "as in site_block", "-flto"]);
    scratch.compile(&source, "app", &["-DINLINE=noipa"]);
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.report().figure("site_block", "leaked_bytes"), 200 * 512);
}

/// The program exports `malloc` and `free`, which are recorded, and frees by a function that it does not export.
#[test]
fn a_stripped_program_that_also_calls_a_nameless_function_is_doubted() {
    let scratch = Scratch::empty();
    let source = r#"
        #include <stdlib.h>
        void sdallocx(void *, size_t, int);
        void *volatile block;
        const char *volatile text = TEXT;
        int main(void) { for (int i = 0; i < COUNT; i++) sdallocx(block = malloc(40), 40, 0); }"#;
    scratch.write("app.c", source);
    for (text, count, words) in [("", 50, "reused 49 blocks"), ("/rustc/", 1, "only some of its functions")] {
        let (text, count) = (format!("-DTEXT={text:?}"), format!("-DCOUNT={count}"));
        scratch.compile(&scratch.join("app.c"), "app", &[&[&text, &count, "-s"], &JEMALLOC[..]].concat());
        scratch.traced(&["./app"]).succeed();
        assert_doubted(&scratch, &[words]);
    }
}

#[test]
fn another_namespace_is_named() {
    let scratch = program(&[]);
    build(&scratch, "libapart.so", &[&["-shared", "-fPIC"]]);
    scratch.traced(&["./app", "isolate", "libapart.so"]).succeed();
    assert_doubted(&scratch, &["what libapart.so allocates is not recorded"]);
}

#[test]
fn one_that_reports_its_blocks_is_trusted() {
    let scratch = program(&[&["-DANNOTATED"], &JEMALLOC, &NAMELESS]);
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.report().total("leaked_bytes"), 100_000);
}

#[test]
fn a_shared_one_behind_the_hooks_is_trusted() {
    for allocator in SHARED {
        let scratch = program(&[&[&format!("-l:{allocator}")]]);
        for built_in in ["0", "1"] {
            scratch.traced(&["./app"]).env("TRACK_BUILT_IN", built_in).succeed();
            assert_trusted(&scratch);
            assert_eq!(scratch.report().figure("site_block", "leaked_bytes"), 100_000);
        }
    }
}

#[test]
fn a_program_that_only_mentions_the_allocators_is_trusted() {
    let scratch = Scratch::empty();
    let source = r#"
        #include <stdio.h>
        #include <sys/mman.h>
        __thread int count;
        int main(void) {
            puts("<jemalloc>: "), puts("narenas"), puts("mimalloc: warning: "), puts("tcmalloc: large alloc");
            return count += madvise(0, 0, MADV_NORMAL);
        }"#;
    scratch.write("app.c", source);
    scratch.compile(&scratch.join("app.c"), "app", &[]);
    scratch.traced(&["./app"]).succeed();
    assert_trusted(&scratch);
    // This one has every text that gives an allocator away.
    scratch.tracker(&["run", &tracker_tests::tracker(), "--version"]).succeed();
    scratch.report();
}

#[test]
fn deep_binding_keeps_the_c_librarys_allocator_beside_another() {
    for allocator in SHARED {
        Case::named("hostile/deep_binding").and("preload", allocator).check();
    }
}

#[test]
fn a_deeply_bound_plugins_mappings_are_recorded() {
    let scratch = Scratch::with("hostile/deep_binding");
    scratch.traced(&["./app"]).succeed();
    assert_eq!(scratch.report_with(&["trace.gz", "--heap", "mmap"]).figure("site_mapped", "leaked_bytes"), 8192);
}
