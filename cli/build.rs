//! Builds `libtrack.so` for the binary to carry, since `cargo install` delivers only binaries.
//!
//! A debug build carries none, which spares tests and lints a second build of the recorder.
//!
//! A release build of the workspace compiles the recorder here and again for `preload/so`. Stable cargo lets neither use
//! the other's result: a package cannot depend on another's shared library, and a build script may write only to `OUT_DIR`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=build.rs");
    let library = if env::var("PROFILE")? == "release" { build_library(&out.join("library"))? } else { Vec::new() };
    Ok(fs::write(out.join("libtrack.so"), library)?)
}

/// Makes a workspace of its own in `folder`: the sources may be a registry's, with no workspace around them.
fn build_library(folder: &Path) -> Result<Vec<u8>, Box<dyn Error>> {
    let (recorder, format) = (env::var("DEP_TRACK_PRELOAD_SOURCE")?, env::var("DEP_TRACK_FORMAT_SOURCE")?);
    for source in [&recorder, &format] {
        println!("cargo::rerun-if-changed={source}/src\ncargo::rerun-if-changed={source}/Cargo.toml");
    }
    let manifest = format!(
        r#"
        package = {{ name = "track", edition = "2024" }}
        lib = {{ crate-type = ["cdylib"], path = "lib.rs" }}
        dependencies.track-preload = {{ path = {recorder:?}, features = ["hooks"] }}
        patch.crates-io.track-format = {{ path = {format:?} }}
        profile.release = {{ lto = "fat", panic = "abort", package.track-preload.codegen-units = 1 }}
        workspace = {{}}
        "#
    );
    fs::create_dir_all(folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("lib.rs"), "extern crate track_preload;\n")?;
    // The same versions as the outer build's, which has already fetched them.
    if let Some(lock) = ["Cargo.lock", "../Cargo.lock"].into_iter().find(|lock| Path::new(lock).is_file()) {
        println!("cargo::rerun-if-changed={lock}");
        fs::write(folder.join("Cargo.lock"), fs::read(lock)?)?;
    }

    let (target, built) = (env::var("TARGET")?, folder.join("target"));
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--release", "--offline", "--target", &target]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml")).arg("--target-dir").arg(&built);
    // The outer build holds the lock of any build folder that the user has configured.
    cargo.env("CARGO_BUILD_BUILD_DIR", &built).env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("cannot build libtrack.so".into());
    }
    Ok(fs::read(built.join(target).join("release/libtrack.so"))?)
}
