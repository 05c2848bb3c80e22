//! The answers to the scenes in `tests/gpu/scenes.c`.

use super::{assert_names, assert_warns, both, by_name, cuda, heap, transfers};
use tracker_tests::{Run, Scratch, project, tracker, wait_until};

const HELD: [&str; 2] = ["allocated_bytes", "leaked_bytes"];
const MOVED: [&str; 3] = ["to_device_bytes", "to_host_bytes", "peer_bytes"];
const TRAFFIC: [&str; 5] = ["to_device_bytes", "to_host_bytes", "peer_bytes", "cpu_faults", "gpu_faults"];
const PAGE: i64 = 4096;
const MIB: i64 = 1 << 20;

#[test]
fn each_kind_and_device_has_its_heap_and_failed_calls_count_nothing() {
    for cuda in both() {
        let run = cuda.play("kinds");
        let first = [("freed", [1000, 0]), ("not freed", [200, 200]), ("pitched", [3072, 3072]), ("async", [30, 0])];
        assert_names(&run, "cuda0-device", HELD, &first);
        assert_names(&run, "cuda0-managed", HELD, &[("managed", [5000, 0])]);
        assert_names(&run, "cuda0-pinned", HELD, &[("pinned", [130, 70]), ("host pool", [80, 80])]);
        let second = [("second device", [300, 300]), ("its stream", [30, 30]), ("its pool", [90, 90])];
        assert_names(&run, "cuda1-device", HELD, &second);
        if cuda.major > 12 {
            assert_names(&run, "cuda1-managed", HELD, &[("managed pool", [90, 90])]);
        }
        assert_eq!(heap(&run, "cuda0-device").total("peak_bytes"), 200 + 3072 + 20);
    }
}

#[test]
fn what_cupti_allocates_is_not_the_programs() {
    let report = cuda(13).play("late").report();
    let modules = report.stacks().flat_map(|stack| stack.frames()).filter_map(|frame| frame["module"].as_str());
    assert!(!{ modules }.any(|module| module.contains("cupti")));
    assert!(report.total("allocated_bytes") < 7777 && !report.warns("unmatched_frees"));
    assert_eq!(cuda(13).play("kinds").report().figure("site_host", "leaked_bytes"), 123);
}

#[test]
fn a_context_takes_its_blocks_with_it_only_when_it_really_ends() {
    for run in both().map(|cuda| cuda.play("contexts")) {
        let first = [("reset", [1, 0]), ("still retained", [2, 2]), ("destroyed", [4, 0]), ("pooled", [16, 16])];
        assert_names(&run, "cuda0-device", HELD, &first);
        assert_names(&run, "cuda0-managed", HELD, &[("destroyed", [8, 0])]);
        assert_names(&run, "cuda1-device", HELD, &[("released", [32, 0])]);
    }
}

#[test]
fn physical_memory_lives_while_it_has_a_handle_or_a_mapping() {
    for run in both().map(|cuda| cuda.play("mappings")) {
        let blocks = [
            ("(unnamed)", [3 * PAGE, PAGE, 0]),
            ("freed by unmapping", [MIB, 0, 100]),
            ("retained", [MIB, MIB, 30]),
            ("mapped twice", [MIB, MIB, 3]),
        ];
        assert_names(&run, "cuda1-device", ["allocated_bytes", "leaked_bytes", "to_device_bytes"], &blocks);
    }
}

#[test]
fn every_form_of_copy_is_charged_to_both_its_ends() {
    for cuda in both() {
        let run = cuda.play("copies");
        let (forms, mut sums) = (by_name(&heap(&run, "cuda0-device"), MOVED), [0; 3]);
        assert_eq!(forms.len(), if cuda.major == 12 { 38 } else { 46 });
        for (form, moved) in forms {
            let way = match &*form {
                form if form.contains("Peer") || form.contains("DtoD") => 2,
                form if form.contains("DtoH") || form.starts_with("cuMemcpyAsync") => 1,
                _ => 0,
            };
            assert_eq!(moved, std::array::from_fn(|at| if at == way { 600 } else { 0 }), "{form}");
            sums[way] += 600;
        }
        assert_names(&run, "cuda1-device", MOVED, &[("peer", [0, 0, sums[2]])]);
        let host = run.report();
        assert_eq!(MOVED.map(|figure| host.figure("site_host", figure)), [sums[0], sums[1], 0]);
        assert_eq!((transfers(&host, MOVED), transfers(&host, ["unplaced_bytes"])), (sums, [0]));
    }
}

#[test]
fn with_unified_addresses_the_blocks_tell_the_direction() {
    let run = cuda(13).play("directions");
    assert_names(&run, "cuda0-device", MOVED, &[("block", [1, 2, 0]), ("other", [0; 3])]);
    assert_names(&run, "cuda0-pinned", MOVED, &[("pinned", [1, 0, 0])]);
    assert_names(&run, "cuda0-managed", MOVED, &[("managed", [16, 0, 0])]);
    let host = run.report();
    assert_eq!(MOVED.map(|figure| host.figure("site_host", figure)), [416, 4004, 0]);
    assert_eq!((transfers(&host, MOVED), transfers(&host, ["unplaced_bytes"])), ([425, 4006, 0], [8]));
}

#[test]
fn late_records_go_to_the_block_that_held_the_page_then() {
    for run in both().map(|cuda| cuda.play("late")) {
        let blocks = [
            ("first", [PAGE, 2 * PAGE, 0, 1, 0]),
            ("renamed", [0, 0, 0, 0, 3]),
            ("second", [5 * PAGE, 0, PAGE, 0, 7]),
            ("small", [0, 100, 0, 0, 0]),
            ("large", [0, 2000, 0, 1, 0]),
        ];
        assert_names(&run, "cuda0-managed", TRAFFIC, &blocks);
        assert_names(&run, "pool", TRAFFIC, &[("carved", [PAGE, 0, 0, 0, 7])]);
        assert_eq!(transfers(&run.report(), ["unplaced_bytes", "unplaced_faults"]), [PAGE - 2100, 100]);
        let within = |flag| transfers(&run.report_with(&["trace.gz", flag, "mark:reuse"]), TRAFFIC);
        assert_eq!((within("--at"), within("--since")), ([PAGE, 2 * PAGE, 0, 1, 103], [5 * PAGE, PAGE, PAGE, 1, 7]));
    }
}

#[test]
fn the_report_ranks_names_with_their_sites() {
    let run = cuda(13).play("late");
    let text = run.tracker(&["report"]).succeed().stdout;
    let list = |title: &str| {
        let rows = text.lines().skip_while(|line| !line.starts_with(title)).skip(1).take_while(|line| !line.is_empty());
        Vec::from_iter(rows.map(|row| row.split_once("%  ").unwrap().1.split_whitespace().take(2).collect::<Vec<_>>()))
    };
    assert_eq!(list("Sent to the host, by"), ["first", "large", "small"].map(|name| [name, "site_managed"]), "{text}");
    assert_eq!(list("GPU page faults, by").last().unwrap()[0], "renamed");
    assert_eq!(list("Sent to the device, by")[0][0], "second");
    let markdown = run.tracker(&["report", "--format", "markdown", "--sort", "cpu_faults"]).succeed().stdout;
    assert!(markdown.contains("| large |") && !markdown.contains("| second |"), "{markdown}");
    run.write("report-gpu.json", run.tracker(&["report", "--format", "json"]).succeed().stdout);
    run.validate_json().succeeded();
    let traffic = run.report().json["traffic"].clone();
    let carved = traffic.as_array().unwrap().iter().find(|row| row["name"] == "carved").unwrap();
    assert_eq!((&carved["heap"], &carved["gpu_faults"]), (&"pool".into(), &7.into()));
}

#[test]
fn the_page_ranks_them_too() {
    let runner = project().join("cli/web/tests/run.js").display().to_string();
    cuda(13).play("late").untraced(&["node", &runner, "gpu"]).env("TRACKER", tracker()).succeed();
}

#[test]
fn diff_and_check_gate_the_heaps_and_their_traffic() {
    let (base, new) = (cuda(13).play("late"), cuda(13).play("ending"));
    base.tracker(&["baseline", "trace.gz", "-o", new.join("base").to_str().unwrap()]).succeed();
    let status = |words: &[&str], rule| new.tracker(words).args(["--fail-on", rule]).run().status.code().unwrap();
    let diff = |rule| status(&["diff", "base", "trace.gz"], rule);
    let rules = ["cuda0-managed:gpu_faults>+4989", "cuda0-managed:gpu_faults>+4990", "cuda0-device:leaked_bytes>+0"];
    assert_eq!(rules.map(diff), [1, 0, 1]);
    let check = |rule| status(&["check", "trace.gz"], rule);
    let rules = ["cuda0-device:to_device_bytes>63", "cuda0-managed:peak_bytes>1MiB", "cuda1-device:peak_bytes>1"];
    assert_eq!(rules.map(check), [1, 0, 2]);
    new.tracker(&["check", "trace.gz", "--fail-on", "gpu_faults>0"]).run().refused("name one of the GPU's");
}

#[test]
fn the_last_records_arrive_however_the_process_ends() {
    for ending in ["return", "_exit", "exec", "fork"] {
        let run = cuda(13).play(&format!("ending {ending}"));
        assert_names(&run, "cuda0-managed", ["gpu_faults"], &[("busy", [5000])]);
        assert_names(&run, "cuda0-device", ["to_device_bytes"], &[("copied", [64])]);
        assert_eq!(run.report().figure("site_host", "leaked_bytes"), if ending == "fork" { 163 } else { 64 });
    }
}

#[test]
fn records_arrive_while_it_runs_and_a_kill_makes_the_trace_incomplete() {
    let scratch = Scratch::empty();
    let running = cuda(13).command(&scratch, &[], "ending wait").start();
    let report = wait_until("the faults", || {
        let has_report = scratch.tracker(&["report"]).run().status.success();
        has_report.then(|| scratch.report_with(&["trace.gz"])).filter(|it| transfers(it, ["gpu_faults"]) == [5000])
    });
    assert_eq!(report.endings(), ["running"]);
    running.signal(libc::SIGTERM);
    running.finish();
    assert_warns(&scratch.report_with(&["trace.gz"]), "incomplete", "killed before its last migrations");
}

#[test]
fn an_address_may_be_given_out_again_before_its_free_returns() {
    let run = cuda(13).play("threads");
    assert_names(&run, "cuda0-device", HELD, &[("overtaken", [11, 0]), ("newcomer", [22, 22])]);
    assert_names(&run, "cuda0-managed", ["allocations", "leaked_bytes", "gpu_faults"], &[("churn", [2000, 0, 2000])]);
}

#[test]
fn stacks_start_at_the_programs_call_with_or_without_the_drivers_unwind_tables() {
    let cuda = cuda(13);
    for (program, driver) in [("scenes", "driver"), ("scenes", "no-tables"), ("scenes-O0", "no-tables")] {
        let scratch = Scratch::empty();
        let mut command = scratch.tracker(&["run", "--cupti", &cuda.built("cupti"), &cuda.built(program), "callers"]);
        command.env("LD_LIBRARY_PATH", cuda.built(driver)).succeed();
        let report = scratch.report_with(&["trace.gz", "--heap", "cuda0-device"]).complete();
        // The runtime's release of the context at exit frees nothing.
        let sites = report.sites().iter().map(|it| (it["function"].as_str().unwrap(), it["leaked_bytes"].as_i64()));
        assert_eq!(
            Vec::from_iter(sites),
            [("site_runtime", Some(200)), ("site_direct", Some(1))],
            "{program} {driver}"
        );
        assert_eq!(report.stacks_of("site_direct")[0].functions()[..3], ["site_direct", "callers", "main"]);
        assert!(report.stacks().all(|stack| stack.functions().last() == Some(&"_start")));
        assert_eq!(report.warns("gpu"), driver == "no-tables");
    }
}

#[test]
fn sampling_pausing_and_look_up_apply_as_to_other_heaps() {
    let (cuda, scratch) = (cuda(13), Scratch::empty());
    cuda.command(&scratch, &["--sample", "1MiB"], "ending").succeed();
    assert_names(&scratch, "cuda0-managed", ["peak_bytes", "gpu_faults"], &[("busy", [MIB, 5000])]);
    cuda.command(&scratch, &["--paused"], "ending").succeed();
    assert_eq!(transfers(&scratch.report(), TRAFFIC), [0; 5]);
    let outcome = cuda.command(&scratch, &["--lookup", "--log", "1"], "lookup").succeed();
    assert!(outcome.stdout == "wanted 500\n" && outcome.stderr.contains("alloc heap=cuda0-device"), "{outcome:?}");
}

#[test]
fn what_cannot_be_counted_makes_the_trace_incomplete() {
    cuda(13).play("unseen");
    for (what, words) in [("graph", "CUDA graphs"), ("array", "CUDA arrays"), ("fatal", "CUPTI has given up")] {
        let scratch = Scratch::empty();
        cuda(13).command(&scratch, &[], &format!("unseen {what}")).succeed();
        assert_warns(&scratch.report_with(&["trace.gz"]), "incomplete", words);
    }
}

#[test]
fn a_graph_is_missed_only_if_it_allocates_or_copies_across_devices() {
    assert_eq!(transfers(&cuda(13).play("graphs").report(), TRAFFIC), [0; 5]);
    for what in ["node", "stopped", "allocation"] {
        let scratch = Scratch::empty();
        cuda(13).command(&scratch, &[], &format!("graphs {what}")).succeed();
        let report = scratch.report_with(&["trace.gz"]);
        assert_warns(&report, "incomplete", "CUDA graphs");
        assert_eq!(transfers(&report, TRAFFIC), [0; 5], "{what}");
    }
}

#[test]
fn a_record_buffer_is_freed_only_by_its_owner_or_by_the_program() {
    // The C library aborts the scene if the recorder frees one of its buffers, or lends one that it cannot free.
    let scratch = cuda(13).play("buffers");
    assert_eq!(by_name(&heap(&scratch, "cuda0-managed"), ["gpu_faults"])["busy"], [3]);
}
