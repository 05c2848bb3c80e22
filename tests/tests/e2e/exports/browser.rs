//! The readers that run in a browser. `cli/web/consumers/read.js` opens the files in them, and tells what they showed.

use super::recorded_with_an_odd_name;
use super::tools::{Export, number_after};
use serde_json::Value;
use tracker_tests::{Run, project};

#[test]
fn exports_open_in_their_viewers() {
    let scratch = recorded_with_an_odd_name();
    let export = Export::of(&scratch, &[]);
    export.write("dhat", "dhat.json", &[]);
    export.write("speedscope", "heap.speedscope.json", &["--figure", "allocations"]);
    export.write("heapprofile", "heap.heapprofile", &["--figure", "leaked_bytes"]);
    export.write("flamegraph", "heap.svg", &[]);
    let script = project().join("cli/web/consumers/read.js");
    let shown: Value = serde_json::from_str(&scratch.untraced(&["node"]).arg(script).succeed().stdout).unwrap();
    assert_eq!(shown["problems"], serde_json::json!([]));

    let dhat = &shown["dhat"].as_str().unwrap().replace(',', "");
    for (title, bytes, blocks) in [
        ("Total:", "allocated_bytes", Some("allocations")),
        ("At t-gmax:", "peak_bytes", None),
        ("At t-end:", "live_bytes", Some("live_allocations")),
    ] {
        export.agrees(number_after(dhat, title), bytes);
        let line = dhat.split_once(title).unwrap().1;
        blocks.into_iter().for_each(|blocks| export.agrees(number_after(line, ") in "), blocks));
    }
    // The steady blocks outlive four waits of 30 ms.
    assert!(number_after(dhat.split_once("4194304 bytes").expect(dhat).1, "avg lifetime") >= 100_000, "{dhat}");
    assert!(dhat.contains(r#"odd<b>;#&]]>"\n (in "#), "{dhat}");

    for (format, figure) in [("speedscope", "allocations"), ("heapprofile", "leaked_bytes")] {
        export.agrees(shown[format]["total"].as_i64().unwrap(), figure);
        assert_eq!(shown[format]["own"]["site_leak"], export.report.figure("site_leak", figure), "{format}");
    }

    let (graph, peak) = (&shown["flamegraph"], export.report.total("peak_bytes") as f64);
    let is_near = |key: &str, share: f64| (graph[key].as_f64().unwrap() - share).abs() < 0.002;
    let spike = export.report.figure("site_spike", "peak_bytes") as f64 / peak;
    assert!(is_near("share", spike) && is_near("zoomedShare", 1.0) && is_near("resetShare", spike), "{graph}");
    assert_eq!(graph["search"], format!("ODD<b>: {:.1}%", 100.0 * spike));
    assert_eq!(graph["heading"], "peak_bytes: 7.2 MiB");
}
