//! A recorder that runs out of address space gives its share back to the program.

use tracker_tests::{Run, Scratch};

#[test]
fn a_recorder_that_has_given_up_returns_its_memory() {
    let scratch = Scratch::with("driven/endless_stacks");
    scratch.untraced(&["./app"]).succeed();
    for thread in ["1", "0"] {
        let outcome = scratch.traced(&["./app"]).env("TRACK_THREAD", thread).succeed();
        assert!(outcome.only_message().contains("out of memory"), "{outcome:?}");
    }
}
