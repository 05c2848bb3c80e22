//! Who owns the resident memory at a scan, held against the kernel's counts and against what each remedy really saves.

use serde_json::Value;
use std::io::Write;
use std::process::Command;
use tracker_tests::{Report, Run, Scratch, library};

const MIB: i64 = 1 << 20;

fn program() -> Scratch {
    Scratch::with("driven/resident")
}

/// The bytes that the program prints.
fn printed(command: &mut Command) -> i64 {
    command.succeed().stdout.trim().parse::<i64>().unwrap() << 10
}

fn untraced(scratch: &Scratch, scenes: &[&str]) -> i64 {
    printed(&mut scratch.untraced(&[&["./app"], scenes].concat()))
}

fn scanned(scratch: &Scratch, scenes: &[&str]) -> Report {
    scratch.traced(&[&["./app"], scenes].concat()).succeed();
    scratch.report()
}

fn memory(report: &Report) -> &Value {
    &report.json["resident_memory"][0]
}

fn part(report: &Report, name: &str) -> i64 {
    memory(report)["rss_parts"][name].as_i64().unwrap()
}

fn saving(report: &Report, remedy: &str) -> Option<i64> {
    memory(report)["savings"].as_array().unwrap().iter().find(|it| it["remedy"] == remedy)?["bytes"].as_i64()
}

#[track_caller]
fn assert_near(found: i64, wanted: i64, percent: i64) {
    assert!((found - wanted).abs() <= wanted * percent / 100, "{found} is not within {percent}% of {wanted}");
}

#[test]
fn each_kind_of_memory_has_its_owner_and_the_rest_has_none() {
    let scratch = program();
    let report = scanned(&scratch, &["static", "sparse", "mapped", "raw", "sbrk", "arenas"]);
    for (name, mib) in
        [("static_bytes", 8), ("malloc_bytes", 4), ("mmap_bytes", 4), ("stack_bytes", 4), ("unexplained_bytes", 16)]
    {
        println!("{name}");
        assert_near(part(&report, name), mib * MIB, 8);
    }
    assert_near(report.figure("site_sparse", "resident_bytes"), 4 * MIB, 1);
    assert!(report.warns("scan"), "the block that only sbrk memory holds is called lost, with a warning");

    let mappings = scratch.report_with(&["trace.gz", "--heap", "mmap"]);
    assert_eq!(mappings.figure("site_mapped", "resident_bytes"), 4 * MIB);
    assert!(mappings.json["totals"]["pinned_bytes"].is_null());
}

#[test]
fn the_parts_are_what_the_kernel_counts_also_in_a_forked_process() {
    let scratch = program();
    for scenes in [&["huge", "holes"][..], &["sparse", "holes", "fork"], &["sparse", "fork", "holes"]] {
        let report = scanned(&scratch, scenes);
        let own = ["malloc", "malloc_overhead", "mmap", "stack", "static", "inherited"];
        assert_near(
            own.iter().map(|name| part(&report, &format!("{name}_bytes"))).sum(),
            untraced(&scratch, scenes),
            2,
        );
        assert!(!report.warns("scan"), "{}", report.json["warnings"]);
    }
}

#[test]
fn pages_that_were_only_read_are_left_out_also_after_a_change_of_user() {
    let report = scanned(&program(), &["other_user", "sparse"]);
    assert_near(report.figure("site_sparse", "resident_bytes"), 4 * MIB, 1);
}

#[test]
fn the_gain_of_malloc_trim_is_predicted() {
    let scratch = program();
    for scenes in [&["holes"][..], &["fast_bins"], &["cached"], &["arenas"], &["holes", "fork"], &["fork", "holes"]] {
        println!("{scenes:?}");
        let gain = untraced(&scratch, &[scenes, &["trim"]].concat());
        assert_near(saving(&scanned(&scratch, scenes), "malloc_trim").unwrap(), gain, 5);
    }
    assert_eq!(saving(&scanned(&scratch, &["pinned"]), "malloc_trim"), None);
}

#[test]
fn the_gain_of_one_arena_is_predicted() {
    let scratch = program();
    let with_one = printed(scratch.untraced(&["./app", "arenas"]).env("MALLOC_ARENA_MAX", "1"));
    let gain = untraced(&scratch, &["arenas"]) - with_one;
    assert_near(saving(&scanned(&scratch, &["arenas"]), "one_arena").unwrap(), gain, 10);
    assert_eq!(saving(&scanned(&scratch, &["holes"]), "one_arena"), None);
}

#[test]
fn a_pool_is_advised_only_for_a_site_that_pins_what_others_freed() {
    let scratch = program();
    assert_near(saving(&scanned(&scratch, &["pinned"]), "pool").unwrap(), 16 * MIB, 10);
    let report = scanned(&scratch, &["evicted"]);
    assert!(report.figure("site_cache", "pinned_bytes") > 12 * MIB);
    assert_eq!(saving(&report, "pool"), None);
}

#[test]
fn a_rule_and_a_diff_see_pinned_memory_and_an_unchanged_program_passes() {
    let scratch = program();
    let script = "for run in a b; do tracker run -o $run.gz ./app pinned; done; tracker run -o c.gz ./app static
        tracker diff a.gz b.gz; tracker diff a.gz b.gz --fail-on 'pinned_bytes>+0'
        tracker diff c.gz a.gz --fail-on 'pinned_bytes>+1MiB' || echo status $?";
    let output = scratch.shell(script).succeeded().stdout;
    assert!(["No change", "Passed 1 rule", "site_kept", "status 1"].iter().all(|it| output.contains(it)), "{output}");
}

/// Programs that fill a table, delete most of it, print `ready` and wait for more input.
const REAL_PROGRAMS: [(&[&str], &str); 4] = [
    (
        &["/usr/bin/python3", "-ui"],
        "rows = [bytes([1]) * (i % 900) for i in range(60000)]; rows = rows[::20]; print('ready')\n",
    ),
    (
        &[
            "perl",
            "-e",
            "$| = 1; $h{$_} = 'x' x ($_ % 900) for 1..40000; $_ % 20 and delete $h{$_} for 1..40000; print 'ready'; <>",
        ],
        "",
    ),
    (
        &["sqlite3"],
        "create table t as select value, randomblob(500) from generate_series(1, 40000);
         delete from t where value % 20; select 'ready';\n",
    ),
    (&["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""], ""),
];

const FILL_REDIS: &str = "for i = 1, 30000 do redis.call('set', i, string.rep('x', i % 900)) end
    for i = 1, 30000 do if i % 20 > 0 then redis.call('del', i) end end";

/// Requires that the parts with an owner make up this share of the RSS that the kernel tells, less the recorder's.
fn explains_real_programs(allocator: &str, percent: i64) {
    for (words, input) in REAL_PROGRAMS {
        let scratch = Scratch::empty();
        let (stdin, mut commands) = std::io::pipe().unwrap();
        let preload = format!("{} {allocator}", library());
        let running = scratch.untraced(words).env("LD_PRELOAD", preload).stdin(stdin).start();
        commands.write_all(input.as_bytes()).unwrap();
        running.wait_for_output("ready");
        if words[0] == "redis-server" {
            scratch.untraced(&["redis-cli", "-s", "redis.sock", "eval", FILL_REDIS, "0"]).succeed();
        }
        let pid = running.pid().to_string();
        let rss = || {
            let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
            rollup.split_once("Rss:").unwrap().1.split_whitespace().next().unwrap().parse::<i64>().unwrap() << 10
        };
        let before = rss();
        scratch.tracker(&["ctl", &pid, "scan"]).succeed();
        let after = rss();
        let report = scratch.report_with(&["trace.gz"]);
        let total = memory(&report)["rss_bytes"].as_i64().unwrap();
        let (own, unexplained) = (total - part(&report, "recorder_bytes"), part(&report, "unexplained_bytes"));
        println!("{} on {allocator}: {unexplained} of {own} bytes are unexplained", words[0]);
        assert!((before.min(after) - MIB..=before.max(after) + MIB).contains(&total), "{before} {total} {after}");
        assert!(own - unexplained >= own * percent / 100, "{}", memory(&report));
        assert_eq!(report.json["totals"]["overhead_bytes"].is_null(), allocator != "libc.so.6");
    }
}

#[test]
fn real_programs_are_explained_on_glibc() {
    explains_real_programs("libc.so.6", 98);
}

#[test]
fn real_programs_are_explained_on_other_allocators() {
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        explains_real_programs(allocator, 95);
    }
}
