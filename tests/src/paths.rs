//! Where the sources and the binaries under test are.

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

pub fn library() -> String {
    released("libtrack.so")
}

pub fn tracker() -> String {
    released("tracker")
}

/// A relative folder counts from the project's root, since cargo starts tests elsewhere.
fn released(name: &str) -> String {
    let target = || PathBuf::from(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let folder = std::env::var_os("RELEASE_DIR").map_or_else(|| target().join("release"), PathBuf::from);
    let path = project().join(folder).join(name).display().to_string();
    assert!(Path::new(&path).is_file(), "{path} is missing: run `cargo build --release` or set RELEASE_DIR");
    path
}
