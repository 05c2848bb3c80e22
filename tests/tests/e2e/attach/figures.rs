//! What an attachment records.

use super::{attach, await_no_recorder, detach, proc_file};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use tracker_tests::{Report, Run, Scratch, ScriptedChild, programs, wait_until};

fn allocated(report: &Report, site: &str) -> [i64; 3] {
    ["allocations", "allocated_bytes", "live_bytes"].map(|figure| report.figure(site, figure))
}

/// Calls through lazy slots, a pointer, the C library and a plugin that is loaded meanwhile; then all again.
fn check_exact_figures(scratch: &Scratch, allocator: &str) {
    let mut app = ScriptedChild::start(scratch.untraced(&["./app"]).env("LD_PRELOAD", allocator));
    let rights = |pid| -> Vec<String> {
        let maps = proc_file(pid, "maps");
        let of_program = maps.lines().filter(|line| line.ends_with("/app") || line.ends_with("/libc.so.6"));
        of_program.filter(|line| line.contains(" rw")).map(str::to_owned).collect()
    };
    let pid = app.pid.clone();
    let writable = rights(&pid);
    app.send("kb");
    for (commands, constructors) in [("kcovpb", 1), ("kcvp", 0)] {
        let tracker = attach(scratch, &pid, &[]);
        app.send(commands);
        let summary = detach(tracker).stderr;
        app.send("bkcvp");
        await_no_recorder(&pid);
        assert_eq!(scratch.files("trace.gz.").iter().find(|name| name.ends_with(".journal")), None);

        let report = scratch.report();
        assert_eq!(allocated(&report, "site_kept"), [10, 1000, 1000]);
        assert_eq!(allocated(&report, "site_churned"), [1000, 24_000, 0]);
        assert_eq!(allocated(&report, "site_in_libc"), [1, 12, 12]);
        assert_eq!(allocated(&report, "site_resized"), [2, 530, 0]);
        assert_eq!(allocated(&report, "site_by_pointer"), [1, 77, 77]);
        assert_eq!(allocated(&report, "site_plugin"), [1, 44, 44]);
        assert_eq!(report.figure("site_plugin_constructor", "allocations"), constructors);
        assert_eq!(allocated(&scratch.report_with(&["trace.gz", "--heap", "mmap"]), "site_mapped"), [1, 8192, 8192]);
        assert!(report.stacks_of("site_kept")[0].functions().contains(&"main"));
        assert_eq!((report.total("leaked_bytes"), report.warns("unmatched_frees")), (0, false));
        assert_eq!([&report.processes()[0]["attached"], &report.processes()[0]["detached"]], [true; 2]);
        assert!(
            summary.contains("attached") && !summary.contains("Leaked") && !summary.contains("running"),
            "{summary}"
        );
    }
    assert_eq!(rights(&pid), writable);
    let bindings = app.quit().stderr;
    let [before, during, after, last] = bindings.lines().collect::<Vec<_>>()[..] else { panic!("{bindings}") };
    assert!(before != during && [after, last] == [before; 2], "{bindings}");
}

#[test]
fn figures_are_exact_and_bindings_come_back_whichever_the_allocator() {
    let scratch = Scratch::with("driven/obedient");
    for allocator in ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        check_exact_figures(&scratch, allocator);
    }
}

#[test]
fn figures_are_exact_however_the_program_is_linked() {
    let scratch = Scratch::with("driven/obedient");
    for flags in [["-fno-pie", "-no-pie"], ["-fno-plt", "-Wl,-z,now,-z,noseparate-code,--hash-style=sysv"]] {
        scratch.compile(&programs().join("driven/obedient.c"), "app", &flags);
        check_exact_figures(&scratch, "");
    }
}

#[test]
fn operators_are_counted_and_an_exit_ends_the_trace_after_the_destructors() {
    let scratch = Scratch::with("driven/obedient_cxx");
    for allocator in ["", "libjemalloc.so.2"] {
        let mut app = ScriptedChild::start(scratch.untraced(&["./app"]).env("LD_PRELOAD", allocator));
        app.send("k");
        let tracker = attach(&scratch, &app.pid, &[]);
        app.send("k");
        app.quit();
        tracker.finish().succeeded();
        let report = scratch.report();
        assert_eq!(allocated(&report, "site_new"), [2, 64, 64]);
        assert_eq!(allocated(&report, "site_deleted"), [1, 8, 0]);
        assert_eq!(allocated(&report, "site_held"), [1, 50, 0]);
        assert_eq!(report.endings(), ["exit"]);
    }
}

#[test]
fn a_program_that_was_replaced_on_disk_keeps_its_names_and_lines() {
    let scratch = Scratch::with("driven/obedient");
    for build_id in ["-Wl,--build-id=sha1", "-Wl,--build-id=none"] {
        scratch.compile(&programs().join("driven/obedient.c"), "app", &[build_id]);
        scratch.compile(&programs().join("driven/preoccupied.c"), "newer", &[build_id]);
        let mut app = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
        std::fs::rename(scratch.join("newer"), scratch.join("app")).unwrap();
        let tracker = attach(&scratch, &app.pid, &[]);
        app.send("k");
        app.quit();
        tracker.finish().succeeded();
        let report = scratch.report();
        assert_eq!((allocated(&report, "site_kept"), report.warns("changed_binary")), ([10, 1000, 1000], false));
        let stacks = report.stacks_of("site_kept");
        assert!(stacks[0].frames().iter().any(|frame| frame["function"] == "site_kept" && frame["line"].is_u64()));
    }
}

#[test]
fn each_attachment_has_its_own_settings_and_obeys_ctl() {
    let scratch = Scratch::with("driven/obedient");
    let mut app = ScriptedChild::start(&mut scratch.untraced(&["./app"]));
    for mean in ["1GiB", "1"] {
        let tracker = attach(&scratch, &app.pid, &["--sample", mean]);
        app.send("c");
        detach(tracker);
    }
    let sampled = scratch.report();
    assert_eq!((sampled.json["sample_bytes"].as_u64(), sampled.figure("site_churned", "allocations")), (Some(1), 1000));

    let tracker = attach(&scratch, &app.pid, &["--paused", "--depth", "1", "--interval", "1ms"]);
    app.send("kk");
    scratch.tracker(&["ctl", &app.pid, "start"]).succeed();
    app.send("k");
    let live = wait_until("the growing trace", || Some(scratch.report()).filter(|it| it.total("allocations") == 10));
    assert_eq!(live.processes()[0]["detached"], false);
    assert_eq!(live.stacks_of("site_kept")[0].functions(), ["site_kept"]);
    tracker.signal(libc::SIGTERM);
    tracker.finish().succeeded();
    assert_eq!(scratch.report().processes()[0]["detached"], true);
    app.quit();
}

#[test]
fn redis_stays_correct_and_its_scripts_are_seen() {
    let scratch = Scratch::empty();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // Under Yama it must allow its tracer, as the other programs do for themselves.
    scratch.compile(&programs().join("driven/preoccupied.lib.c"), "liballow.so", &["-shared", "-fPIC"]);
    let mut server = scratch.untraced(&["redis-server", "--bind", "127.0.0.1", "--port", &port.to_string()]);
    let server = server.args(["--save", ""]).env("LD_PRELOAD", scratch.join("liballow.so")).start();
    server.wait_for_output("Ready to accept");
    let mut client = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
    let mut ask = |command: String| {
        let mut answer = String::new();
        client.get_mut().write_all((command + "\r\n").as_bytes()).unwrap();
        client.read_line(&mut answer).unwrap();
        answer.trim_end().to_owned()
    };
    for round in 1..=3 {
        let tracker = attach(&scratch, &server.pid().to_string(), &[]);
        for key in 0..200 {
            assert_eq!(ask(format!("APPEND key{key} 0123456789")), format!(":{}", 10 * round));
            assert_eq!(ask(format!("EVAL \"return {round}000 + {key}\" 0")), format!(":{}", round * 1000 + key));
        }
        detach(tracker);
        let report = scratch.report();
        let of_scripts = report.stacks().filter(|stack| stack.functions().contains(&"luaCreateFunction"));
        assert!(of_scripts.map(|stack| stack.json["live_allocations"].as_i64().unwrap()).sum::<i64>() >= 200);
    }
    assert_eq!(ask("DBSIZE".to_owned()), ":200");
    server.signal(libc::SIGTERM);
    server.finish().succeeded();
}
