//! The containers of common libraries are allocator frames, and baselines from before that still match.

use serde_json::Value;
use tracker_tests::{Run, Scratch};

/// Builds `source` into `./app` by `command`, and records it.
fn record(file: &str, source: &str, command: &str) -> Scratch {
    let scratch = Scratch::empty();
    scratch.write(file, source);
    scratch.shell(&format!("{command} -o app")).succeeded();
    scratch.traced(&["./app"]).succeed();
    scratch
}

/// Requires that whatever the functions named `own_*` allocate has one of them for its site.
#[track_caller]
fn assert_own_sites(scratch: &Scratch, least_bytes: i64) {
    let is_own = |place: &Value| place["function"].as_str().is_some_and(|name| name.contains("own_"));
    let (report, mut bytes) = (scratch.report(), 0);
    for stack in report.stacks().filter(|stack| stack.frames().iter().any(is_own)) {
        assert!(is_own(stack.site), "{}", stack.json);
        bytes += stack.json["allocated_bytes"].as_i64().unwrap();
    }
    assert!(bytes >= least_bytes, "{bytes}");
}

#[test]
fn glib() {
    let source = r#"#include <glib-object.h>
        void own_text(void) { GString *text = g_string_new(""); while (text->len < 100000) g_string_append(text, "word"); }
        void own_table(void) { GHashTable *all = g_hash_table_new(0, 0); for (long i = 1; i < 9000; i++) g_hash_table_add(all, (void *)i); }
        void own_object(void) { g_object_new(G_TYPE_OBJECT, NULL); }
        int main(void) { own_text(); own_table(); own_object(); }"#;
    assert_own_sites(&record("app.c", source, "cc -g app.c $(pkg-config --cflags --libs gobject-2.0)"), 300_000);
}

#[test]
fn qt_with_and_without_debug_information() {
    let source = r#"#include <QString>
        #include <QVector>
        [[gnu::noinline]] void own_names(QVector<QString> &all) { for (int i = 0; i < 9000; i++) all += QString("row %1").arg(i); }
        int main() { QVector<QString> all; own_names(all); }"#;
    let scratch = record("app.cpp", source, "c++ -O1 -g -fPIC app.cpp $(pkg-config --cflags --libs Qt5Core)");
    assert_own_sites(&scratch, 300_000);
    scratch.shell("strip --strip-debug app; rm trace.gz").succeeded();
    scratch.traced(&["./app"]).succeed();
    assert_own_sites(&scratch, 300_000);
}

#[test]
fn eigen() {
    let source = r#"#include <Eigen/Core>
        Eigen::VectorXd own_twice(const Eigen::VectorXd &x) { return x * 2; }
        int main() { return own_twice(Eigen::VectorXd::Ones(1000))[7] != 2; }"#;
    assert_own_sites(&record("app.cpp", source, "c++ -g -I/usr/include/eigen3 app.cpp"), 8000);
}

#[test]
fn fortran_whose_procedures_answer_to_both_their_names() {
    let source = "module grid
        contains
          subroutine own_select(a, b)
            real(8), allocatable :: a(:), b(:)
            b = pack(a, a > 0)
          end subroutine
        end module
        program app
          use grid
          real(8), allocatable :: a(:), b(:)
          allocate(a(1000)); a = 1
          call own_select(a, b)
        end program";
    let scratch = record("app.f90", source, "gfortran app.f90");
    assert_own_sites(&scratch, 8000);
    scratch.write("leaks.supp", "leak:__grid_MOD_own_select\n");
    for name in ["^grid::own_select$", "__grid_MOD_own_select"] {
        let report = scratch.report_with(&["trace.gz", "--filter", name, "--suppressions", "leaks.supp"]);
        assert!(report.stacks().all(|stack| stack.site["function"] == "grid::own_select"));
        assert_eq!(report.stacks().filter_map(|stack| stack.json["suppressed_bytes"].as_i64()).sum::<i64>(), 8000);
        let report = scratch.report_with(&["trace.gz", "--skip", name]);
        assert!(report.stacks().all(|stack| stack.site["function"] != "grid::own_select"));
    }
}

#[test]
fn a_baseline_of_the_first_rules_has_the_leaks_that_those_did_not_suppress() {
    let source = "#include <glib.h>\nint main(void) { g_quark_from_string(\"kept for good\"); }";
    let scratch = record("app.c", source, "cc app.c $(pkg-config --cflags --libs glib-2.0)");
    let leaks_against = |lines: &str| {
        scratch.write("heap.baseline", format!("tracker baseline 1\nspan start end\nheap malloc\n{lines}end\n"));
        let diff = scratch.tracker(&["diff", "heap.baseline", "trace.gz", "--format", "json"]).run().stdout;
        serde_json::from_str::<Value>(&diff).unwrap()["totals"]["new"]["leaked_bytes"].as_i64().unwrap()
    };
    assert!(leaks_against("") > 10_000);
    assert_eq!([leaks_against("knows lost_bytes\n"), leaks_against("rules 2\n")], [0, 0]);
}

#[test]
fn a_baseline_of_the_first_rules_shows_no_change() {
    let source = "#include <stdlib.h>
        void *g_string_grow(int size) { return malloc(size); }
        void *__grid_MOD_refine(void) { return malloc(300); }
        void own_fill(void) { g_string_grow(1000); g_string_grow(20); }
        int main(void) { own_fill(); __grid_MOD_refine(); }";
    let baseline = "tracker baseline 1
        span start end
        heap malloc allocations=3 allocated_bytes=1320 peak_bytes=1320 leaked_bytes=1320 leaked_allocations=3
        site app.c __grid_MOD_refine allocations=1 allocated_bytes=300 peak_bytes=300 leaked_bytes=300 leaked_allocations=1
          from main
        site app.c g_string_grow allocations=2 allocated_bytes=1020 peak_bytes=1020 leaked_bytes=1020 leaked_allocations=2
          from own_fill < main
        end\n";
    let scratch = record("app.c", source, "cc -g app.c");
    assert_own_sites(&scratch, 1020);
    scratch.write("first.baseline", baseline);
    scratch.write("mislabelled.baseline", baseline.replace("span start", "rules 2\nspan start"));
    let is_same = |sides: [&str; 2]| {
        let diff = scratch.tracker(&["diff", "--format", "json"]).args(sides).succeed().stdout;
        diff.contains(r#""sites":[],"renamed":[],"bystanders":[]"#)
    };
    assert!(is_same(["first.baseline", "trace.gz"]) && is_same(["trace.gz", "first.baseline"]));
    assert!(!is_same(["mislabelled.baseline", "trace.gz"]));
}
