//! `--python objects`, and attaching.

use super::stacks::check_stated;
use super::{at_line, is_free_threaded, python, traced};
use crate::attach::{attach, detach};
use tracker_tests::{Run, Scratch, ScriptedChild};

const JOB: &str = "import os
def fill(kept):
    for place in range(len(kept)):
        kept[place] = bytes(100)
        bytes(200)
small = [bytes(1)] * 200
fill(small)
large = bytes(1_000_000)
shrunk = os.read(os.open(__file__, os.O_RDONLY), 1_000_000)
if os.fork() == 0:
    fill(small)
else:
    os.wait()
os._exit(0)
";

#[test]
fn each_object_is_in_one_heap_under_its_line() {
    let (scratch, is_free_threaded) = (Scratch::empty(), is_free_threaded());
    scratch.write("job.py", JOB);
    // The second makes the interpreter replace its allocators as it starts.
    for (flag, sample) in [("-S", "0"), ("-Xdev", "0"), ("-S", "1")] {
        traced(&scratch, &[flag, "job.py"]).env("TRACK_PYTHON", "objects").env("TRACK_SAMPLE", sample).succeed();
        let objects = scratch.report_with(&["trace.gz", "--heap", "python"]).complete();
        assert_eq!([4, 5].map(|line| at_line(&objects, line, "allocations")), [400, 400], "{flag}");
        assert_eq!([4, 5].map(|line| at_line(&objects, line, "leaked_allocations")), [400, 0], "{flag}");
        assert!(!objects.warns("unmatched_frees") && !objects.warns("heap_misuse"), "{}", objects.json["warnings"]);
        let malloc = scratch.report();
        for line in [8, 9] {
            let has = [&objects, &malloc].map(|heap| at_line(heap, line, "leaked_bytes") > 200);
            assert_eq!(has, [is_free_threaded, !is_free_threaded], "line {line} with {flag}");
        }
    }
}

#[test]
fn the_stacks_of_other_heaps_stay_right() {
    check_stated("shapes.py", &[("TRACK_PYTHON", "objects")]);
}

#[test]
fn an_attachment_has_frames_and_objects_as_it_is_told() {
    let scratch = Scratch::empty();
    let script = "import ctypes, itertools, os
def work(kept):
    ctypes.CDLL(None).malloc(88888)
    kept += [bytes(100) for _ in itertools.repeat(0, 5000)]
kept = []
for step in itertools.count():
    print(f'step {step} in {os.getpid()}.', flush=True)
    if os.read(0, 1) == b'q': break
    work(kept)
";
    scratch.write("job.py", script);
    let mut app = ScriptedChild::start(&mut scratch.untraced(&[&python(), "job.py"]));
    for detail in ["frames", "objects", "off", "objects", "frames"] {
        let tracker = attach(&scratch, &app.pid, &["--python", detail]);
        app.send("w");
        detach(tracker);
        app.send("w");
        let report = scratch.report();
        assert_eq!(at_line(&report, 3, "live_bytes") >= 88888, detail != "off", "{detail}");
        let has_objects = report.json["heaps"].as_array().unwrap().iter().any(|heap| heap["name"] == "python");
        assert_eq!(has_objects, detail == "objects");
        if has_objects {
            let objects = scratch.report_with(&["trace.gz", "--heap", "python"]);
            assert!((5000..5010).contains(&at_line(&objects, 4, "live_allocations")));
        }
    }
    app.quit();
}
