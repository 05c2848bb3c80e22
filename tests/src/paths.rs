//! The folders of the project that tests read.

use std::path::{Path, PathBuf};

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests lie inside the project")
}

pub fn programs() -> PathBuf {
    project().join("tests/programs")
}

pub fn workloads() -> PathBuf {
    project().join("tests/workloads")
}
