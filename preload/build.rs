//! Tells the command's build script where these sources are, so that it can make `libtrack.so` of them.

fn main() {
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
}
