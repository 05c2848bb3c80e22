//! Programs and interpreters that could lead a reader of Python's frames astray.

use super::stacks::check_stated;
use super::{evaluate, source, traced, with_native_library};
use tracker_tests::{Run, Scratch};

fn library() -> String {
    evaluate("'{LIBDIR}/libpython{LDVERSION}.so.1.0'.format(**sysconfig.get_config_vars())")
}

#[test]
fn daemon_threads_may_allocate_during_finalization() {
    let scratch = with_native_library();
    let runs = std::env::var("TEST_PYTHON_RUNS").map_or(6, |runs| runs.parse().unwrap());
    for run in 0..runs {
        let mut command = traced(&scratch, &["-S", &source("finalizing.py")]);
        // The second makes glibc unmap each block as it is freed, so that any late read is a crash.
        command.env("MALLOC_PERTURB_", "165").envs((run % 3 == 1).then_some(("MALLOC_MMAP_THRESHOLD_", "200")));
        command.envs((run % 3 == 2).then_some(("TRACK_SAMPLE", "1KiB"))).succeed();
    }
    let report = scratch.report();
    assert!(report.stacks_of("site_native").iter().any(|stack| stack.functions().contains(&"descend")));
}

#[test]
fn greenlets_and_subinterpreters_leave_the_stacks_right() {
    for detail in ["frames", "objects"] {
        check_stated("switching.py", &[("TRACK_PYTHON", detail), ("MALLOC_PERTURB_", "165")]);
    }
}

#[test]
fn a_library_may_be_loaded_late_started_twice_and_unloaded() {
    let scratch = Scratch::empty();
    scratch.compile(source("embedding.c").as_ref(), "app", &[]);
    let mut command = scratch.traced(&["./app", &library()]);
    command.env("PYTHONHOME", evaluate("sys.base_prefix")).env("TRACK_PYTHON", "objects").succeed();
    let objects = scratch.report_with(&["trace.gz", "--heap", "python", "--filter", "site_script"]);
    assert_eq!(objects.figure("site_script", "allocations") / 1000, 2);
    let report = scratch.report_with(&["trace.gz", "--heap", "mmap"]).complete();
    assert_eq!(report.figure("site_script", "allocated_bytes") / 1_000_000, 6);
    assert!(report.stacks_of("site_script").iter().all(|stack| stack.site["language"] == "python"));
    assert_eq!(scratch.report().figure("site_host", "leaked_bytes"), 5000);
}

#[test]
fn a_library_that_is_loaded_again_in_the_same_place_has_its_objects_recorded() {
    let scratch = Scratch::empty();
    scratch.compile(source("reloading.c").as_ref(), "app", &[]);
    let mut command = scratch.traced(&["./app", &library()]);
    command.env("PYTHONHOME", evaluate("sys.base_prefix")).env("TRACK_PYTHON", "objects").succeed();
    assert_eq!(scratch.report_with(&["trace.gz", "--heap", "python"]).figure("site_script", "allocations") / 1000, 3);
}

#[test]
fn a_thread_that_has_lent_its_state_gets_none_of_the_borrowers_frames() {
    let (scratch, library) = (Scratch::empty(), library());
    let folder = format!("-Wl,-rpath,{}", library.rsplit_once('/').unwrap().0);
    scratch.compile(source("lending.c").as_ref(), "app", &[&library, &folder]);
    scratch.traced(&["./app"]).env("PYTHONHOME", evaluate("sys.base_prefix")).succeed();
    let report = scratch.report();
    for site in ["site_outside", "site_inside"] {
        let stacks = report.stacks_of(site);
        assert!(!stacks.is_empty() && stacks.iter().all(|stack| !stack.functions().contains(&"descend")), "{site}");
    }
}

#[test]
fn an_unknown_version_or_layout_gives_native_stacks_and_one_warning() {
    let scratch = Scratch::empty();
    for (number, version) in [("0x036301f0", "3.99.1"), ("0x030b02f0", "3.11.2"), ("0x030e00f0", "3.14.0")] {
        scratch.compile(source("impostor.c").as_ref(), "app", &["-rdynamic", &format!("-DVERSION={number}")]);
        let outcome = scratch.traced(&["sh", "-c", "./app; ./app"]).env("TRACK_PYTHON", "objects").succeed();
        let report = scratch.report();
        assert_eq!((report.figure("site_block", "leaked_bytes"), outcome.stderr.as_str()), (600, ""));
        let warnings = report.json["warnings"].as_array().unwrap().iter().filter(|it| it["code"] == "python_frames");
        assert_eq!(Vec::from_iter(warnings.map(|it| it["message"].as_str().unwrap().contains(version))), [true]);
    }
}
