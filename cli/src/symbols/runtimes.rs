//! Tells which frames belong to node, to the JVM and to Go's way into C, and so allocate only for the program.

use super::origin::{library_name, listed};
use std::path::Path;

/// The engines, and the native halves of Java's class library.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "libnode", "libv8*", "libuv", "libz", "libjvm", "libjava", "libjimage", "libnet", "libnio", "libverify", "libzip",
];
const EXECUTABLES: &[&str] = &["node", "nodejs"];
const JAVA_PACKAGES: &[&str] = &["java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*"];

/// Whether the module at `path` is a part of node or of the JVM.
pub fn is_engine(path: &Path) -> bool {
    listed(LIBRARIES, library_name(path)) || EXECUTABLES.iter().any(|name| path.ends_with(name))
}

/// Whether a JavaScript function with this file comes with node. Those that V8 makes up have none.
pub fn is_node_source(file: Option<&str>) -> bool {
    file.is_none_or(|file| file.starts_with("node:"))
}

/// Whether a Java method is of the class library.
pub fn is_java_library(function: &str) -> bool {
    listed(JAVA_PACKAGES, function)
}

/// Whether a function is one of those by which Go calls C, most of which cgo generates.
pub(super) fn is_cgo_call(function: &str) -> bool {
    let is_wrapper = || ["_Cfunc_", "_C2func_"].iter().any(|part| function.contains(part));
    listed(&["runtime.asmcgocall*", "runtime.cgocall", "runtime.cgocall.abi0"], function)
        || function.contains("._cgo_cmalloc")
        || (function.starts_with("_cgo_") || function.contains("._C")) && is_wrapper()
}
