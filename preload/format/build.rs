//! Tells the command's build script where these sources are, which `libtrack.so` is also made of.

fn main() {
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
}
