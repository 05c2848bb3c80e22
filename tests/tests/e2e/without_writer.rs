//! Events have their times in a sandbox that refuses the writer's usual thread, or any.

use tracker_tests::{Run, Scratch, library};

#[test]
fn a_rule_on_a_span_sees_its_events() {
    let scratch = Scratch::with("driven/late_block");
    for sandbox in ["old_container", "threadless"] {
        assert_eq!(scratch.untraced(&["./app", sandbox, &library()]).succeed().stderr, "");
        let late = scratch.report_with(&["trace.gz", "--since", "20ms"]).complete();
        assert_eq!(late.figure("site_late", "allocations"), 10, "{sandbox}");
        let gate = scratch.tracker(&["check", "trace.gz", "--since", "20ms", "--fail-on", "allocations>0"]).run();
        assert_eq!(gate.status.code(), Some(1), "{sandbox}: {gate:?}");
    }
}
