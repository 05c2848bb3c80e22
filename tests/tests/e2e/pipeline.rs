//! Every format of a report comes from the same steps between the files and the profile.

use tracker_tests::{Run, Scratch, ScriptedChild, wait_until};

#[test]
fn one_trace_given_twice_is_refused_in_every_format() {
    let scratch = Scratch::with("core/api_basic");
    scratch.traced(&["./app"]).succeed();
    for format in ["text", "json", "markdown", "csv", "html"] {
        for again in ["trace.gz", "./trace.gz"] {
            scratch.tracker(&["report", "trace.gz", again, "--format", format, "-o", "out"]).run().refused("twice");
        }
    }
}

#[test]
fn the_timeline_of_a_running_trace_has_no_survivors_of_ended_children() {
    let scratch = Scratch::with("driven/told");
    let mut parent = ScriptedChild::start(&mut scratch.traced(&["./app"]));
    parent.send("fffl");
    let report = wait_until("the last blocks to be written", || {
        Some(scratch.report()).filter(|report| report.figure("site_leak", "allocations") == 100)
    });
    assert_eq!(report.endings(), ["exit", "exit", "exit", "running"]);
    assert_eq!(report.figure("site_child", "allocated_bytes"), 3 * 3 * 2048);

    let timeline = report.json["timeline"].as_array().unwrap();
    let in_timeline: i64 = timeline.iter().map(|point| point["survivor_bytes"].as_i64().unwrap()).sum();
    let of_parent = (4 << 20) + 100 * 1024;
    assert_eq!((in_timeline, report.total("survivor_bytes")), (of_parent, of_parent));
    parent.quit();
}
