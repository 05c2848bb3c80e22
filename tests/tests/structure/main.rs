//! The rules for the sources' structure: no modules use each other in a circle, and the recorder keeps its layers.
//!
//! These tests read the sources and need no built binaries.

mod graph;
mod modules;
mod paths;
mod self_tests;

use modules::Crate;
use std::path::PathBuf;

/// The recorder's layers. Each may use only those before it.
const RECORDER_LAYERS: [&str; 6] = ["base", "stack", "output", "core", "features", "intercept"];

fn read(root_file: &str) -> Crate {
    let tests = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR"));
    Crate::read(tests.parent().expect("the tests lie inside the project"), root_file)
}

#[track_caller]
fn require_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn the_command_has_no_cycles() {
    require_none(&graph::cycles(&read("cli/src/lib.rs")));
    require_none(&graph::cycles(&read("cli/src/main.rs")));
}

#[test]
fn the_format_has_no_cycles() {
    require_none(&graph::cycles(&read("preload/format/src/lib.rs")));
}

#[test]
fn the_recorder_has_no_cycles() {
    require_none(&graph::cycles(&read("preload/src/lib.rs")));
}

#[test]
fn the_recorder_keeps_its_layers() {
    require_none(&graph::layer_faults(&read("preload/src/lib.rs"), &RECORDER_LAYERS));
}
