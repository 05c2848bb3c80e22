//! The process tree, resident memory, and warnings about what the recording could not see.

use crate::fixture::{Folder, Recording, column, frame};
use serde_json::json;
use track_format::event::{Frame, MMAP_HEAP, Tick};
use track_format::note::{Ending, Module, Note};
use track_format::process::{Origin, ProcessStart};

const MIB: u64 = 1 << 20;

fn child(pid: u32, program: &str, parent_pid: u32) -> Recording {
    Recording::started(ProcessStart { parent_pid, ..Recording::start(pid, program, Origin::Exec, 1) })
}

fn resident(app: &mut Recording, rss_mib: u64) -> Folder {
    app.packer.tick(Tick { time_us: 1000, rss_kib: rss_mib << 10, file_kib: 4 << 10, recorder_kib: 1 << 10 });
    Folder::with(&[app.exit()])
}

#[test]
fn resident_memory_is_divided_among_the_heaps() {
    let mut app = Recording::first();
    let folder = resident(app.alloc(16, 32 * MIB, "main").alloc_in(MMAP_HEAP, 1 << 30, 8 * MIB, "main"), 51);
    let line =
        "Peak RSS 51.0 MiB: malloc 32.0, malloc overhead 4.0, mmap 8.0, files 4.0, unexplained 2.0; recorder 1.0";
    assert!(folder.report("").contains(line), "{}", folder.report(""));
    assert_eq!(folder.json("")["warnings"], json!([]));
}

#[test]
fn blocks_that_reuse_what_was_resident_at_an_attach_are_explained() {
    let mut app = Recording::new(100, "app", Origin::Attach, 0);
    app.packer.tick(Tick { time_us: 500, rss_kib: 30 << 10, file_kib: 4 << 10, recorder_kib: 1 << 10 });
    app.packer.tick(Tick { time_us: 700, rss_kib: 30 << 10, file_kib: 4 << 10, recorder_kib: 1 << 10 });
    let report = resident(app.alloc(16, 20 * MIB, "main"), 31).report("");
    let parts = "malloc 1.0, resident at the attach 25.0, files 4.0, unexplained 0.0; recorder 1.0 (new blocks reused";
    assert!(report.contains(parts), "{report}");
}

#[test]
fn a_report_on_malloc_points_to_mappings_that_hold_more() {
    let report = |program, mapped_mib: u64, flags| {
        let mut app = Recording::new(100, program, Origin::First, 0);
        app.alloc(16, 8 * MIB, "main").alloc_in(MMAP_HEAP, 1 << 30, mapped_mib * MIB, "main");
        resident(&mut app, 14 + mapped_mib).report(flags)
    };
    assert!(report("app", 20, "").contains("see --heap mmap\n"));
    assert!(report("python3", 20, "").contains("--python objects"));
    assert!(!report("app", 6, "").contains("see --heap") && !report("app", 20, "--heap mmap").contains("see --heap"));
}

#[test]
fn processes_of_one_program_are_told_apart_by_an_argument() {
    let compiler = |pid, file: &str| {
        let command = ["cc1", "-imultiarch", "x86_64", file].map(|word| word.as_bytes().to_vec()).into();
        Recording::started(ProcessStart { parent_pid: 100, command, ..Recording::start(pid, "cc1", Origin::Exec, 1) })
    };
    let (mut one, mut other) = (compiler(101, "src/a.c"), compiler(102, "src/b.c"));
    let report = Folder::with(&[Recording::first().exit(), one.exit(), other.exit()]).report("");
    assert!(report.contains("cc1 (pid 101)  a.c\n") && report.contains("cc1 (pid 102)  b.c\n"), "{report}");
}

#[test]
fn while_a_run_goes_on_its_ended_processes_hold_nothing() {
    let (mut server, mut helper) = (Recording::first(), child(101, "helper", 100));
    server.alloc(16, 100, "serve").tick(50).end_member();
    helper.alloc(16, 7, "main").tick(10).tick(20).exit();
    let folder = Folder::with(&[&server, &helper]);
    let _held = folder.hold_lock(server.id);
    let totals = &folder.json("")["totals"];
    assert_eq!([&totals["live_bytes"], &totals["leaked_bytes"]], [100, 7]);
    assert_eq!(folder.json("--at 10ms")["totals"]["live_bytes"], 107);
}

#[test]
fn untracked_memory_names_its_likely_cause() {
    let start = || Recording::start(100, "app", Origin::First, 0);
    for (start, rss_mib, cause) in [
        (start(), 200, "a built-in allocator"),
        (ProcessStart { allocator: b"/lib/libjemalloc.so".into(), ..start() }, 200, "/lib/libjemalloc.so keeps"),
        (ProcessStart { hiding_allocator: b"/bin/app".into(), ..start() }, 6, "uses the malloc in /bin/app"),
    ] {
        let warnings = &resident(&mut Recording::started(start), rss_mib).json("")["warnings"];
        assert_eq!(column(warnings, "code"), json!(["untracked_memory"]));
        assert!(warnings[0]["message"].as_str().unwrap().contains(cause), "{warnings}");
    }
}

#[test]
fn mappings_are_cut_covered_and_moved() {
    let mut app = Recording::first();
    app.alloc_in(MMAP_HEAP, 1000, 1000, "cache").note(Note::FreeRange { heap: MMAP_HEAP, address: 1200, size: 100 });
    app.alloc_in(MMAP_HEAP, 1900, 300, "parse");
    app.note(Note::Remapped { address: 1900, size: 300 }).alloc_in(MMAP_HEAP, 5000, 700, "serve");
    app.note(Note::Remapped { address: 9000, size: 10 }).alloc_in(MMAP_HEAP, 9000, 20, "scratch");
    let sites = &Folder::with(&[app.exit()]).json("--heap mmap --sort leaked_bytes")["sites"];
    assert_eq!(column(sites, "function"), json!(["cache", "serve", "parse"]));
    assert_eq!(column(sites, "leaked_bytes"), json!([800, 700, 0]));
}

#[test]
fn the_tree_of_a_build_shows_the_processes_that_matter() {
    let mut make = Recording::new(100, "make", Origin::First, 0);
    make.alloc(16, 1000, "main").exit();
    let mut all = vec![make];
    for job in 1..=20 {
        let (mut driver, mut compiler) = (child(100 + job, "g++", 100), child(200 + job, "cc1plus", 100 + job));
        driver.exit();
        let how = if job == 1 { Ending::Killed } else { Ending::Exit };
        compiler
            .alloc(16, u64::from(job) * MIB, "main")
            .note(Note::End { how, time_us: 0, peak_rss_kib: 0 })
            .end_member();
        all.extend([driver, compiler]);
    }
    let report = Folder::with(&all.iter().collect::<Vec<_>>()).report("");
    let rows: Vec<_> = report.lines().skip_while(|&line| line != "Processes").skip(2).take(9).collect();
    let names: Vec<_> = rows.iter().map(|row| &row[37..]).collect();
    assert_eq!(names[..2], ["make (pid 100)", "└ cc1plus (pid 220)  via g++"], "{report}");
    assert_eq!(names[7..], ["└ cc1plus (pid 201)  killed, via g++", "33 other processes  20 g++, 13 cc1plus"]);
    assert!(report.contains("41 processes") && report.contains("1 killed"), "{report}");
}

#[test]
fn a_launch_that_no_process_answers_makes_the_trace_incomplete() {
    let mut shell = Recording::first();
    for (pid, path) in [(101, "/bin/joined"), (102, "/bin/static"), (103, "/bin/absent")] {
        shell.note(Note::Launch { pid, path: path.as_bytes() });
    }
    shell.note(Note::LaunchFailed { pid: 103 }).exit();
    let report = Folder::with(&[&shell, child(101, "joined", 100).exit()]).json("");
    assert_eq!((&report["complete"], column(&report["warnings"], "code")), (&json!(false), json!(["incomplete"])));
    assert!(report["warnings"][0]["message"].as_str().unwrap().starts_with("/bin/static was started (pid 102)"));
}

#[test]
fn many_broken_stacks_give_a_warning() {
    for (bytes, codes) in [(5, json!([])), (50, json!(["broken_stacks"]))] {
        let mut app = Recording::first();
        app.alloc(16, 100, "main").alloc_at(160, bytes, &[Frame::BROKEN, frame("parse", false)]).exit();
        assert_eq!(column(&Folder::with(&[&app]).json("")["warnings"], "code"), codes);
    }
}

#[test]
fn no_compiler_flag_is_advised_for_a_program_that_generates_code() {
    for generates in [false, true] {
        let mut app = Recording::first();
        app.alloc_at(160, 50, &[Frame::BROKEN, frame("parse", false)]);
        if generates {
            app.alloc_at(320, 9, &[Frame::BROKEN, Frame::new(0, 0x7000)]);
        }
        let report = Folder::with(&[app.exit()]).report("");
        assert!(report.contains("end early") && report.contains("-fasynchronous") != generates, "{report}");
    }
}

#[test]
fn the_recorder_has_no_frames() {
    let path = b"/usr/lib/libtrack.so";
    let module = Module { id: 2, bias: 0, start: 0, end: 99, path, build_id: &[], file_size: 0, modified_ns: 0 };
    let mut app = Recording::first();
    app.note(Note::Module(module)).alloc_at(16, 9, &[frame("main", false), Frame::new(2, 8), frame("parse", false)]);
    let report = Folder::with(&[app.exit()]).json("");
    assert_eq!(column(&report["sites"][0]["stacks"][0]["frames"], "function"), json!(["parse", "main"]));
    assert_eq!(report["warnings"], json!([]));
}
