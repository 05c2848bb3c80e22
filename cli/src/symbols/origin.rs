//! Tells whose code a frame is: the standard libraries', or the program's.

use super::alternatives::alternatives;
use super::location::Location;
use super::shorten::{self, Shortened};
use std::path::Path;

/// Parts of the paths of the standard libraries' sources.
const STANDARD_SOURCE_PATHS: &[&str] = &[
    "/include/c++/",
    "/rust/deps/",
    "/rustlib/src/rust/library/",
    "-linux-gnu/bits/",
    "/usr/include/bits/",
    "/libsupc++/",
];

/// The namespaces of the C++ standard library.
const CPP_SCOPES: &[&str] = &["std::", "__gnu_cxx::", "__gnu_pbds::", "__cxxabiv1::"];

/// The crates of Rust's standard library, and the shims between Rust code and its allocator.
const RUST_CRATES: &[&str] = &["alloc::", "core::", "std::", "hashbrown::", "__rustc::", "__rust_", "__rdl_", "__rg_"];

/// Whether `location` is in the C, C++ or Rust standard library, though compiled into some other module.
pub fn is_standard_code(location: &Location) -> bool {
    location.file.as_deref().is_some_and(is_standard_source)
        || location
            .function
            .as_deref()
            .is_some_and(|function| alternatives(function).all(|name| is_standard_function(&shorten::parse(name))))
}

/// Whether a crate is part of Rust's standard library.
pub fn is_standard_crate(name: &str) -> bool {
    RUST_CRATES.iter().any(|scope| scope.strip_suffix("::") == Some(name))
}

/// Whether the table has `name`, or a beginning of it followed by `*`.
pub fn listed(table: &[&str], name: &str) -> bool {
    table.iter().any(|entry| entry.strip_suffix('*').map_or(*entry == name, |start| name.starts_with(start)))
}

/// A library's name without folder or version: `libc` for `/lib/libc.so.6` and for `/lib/libc-2.31.so`. It is empty for
/// a file that is not named like a library.
pub fn library_name(path: &Path) -> &str {
    let file = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = file.split_once(".so").map_or("", |(stem, _)| stem);
    let is_version = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    stem.rsplit_once('-').filter(|(_, ending)| is_version(ending)).map_or(stem, |(name, _)| name)
}

fn is_standard_source(file: &str) -> bool {
    file.starts_with("/rustc/") || STANDARD_SOURCE_PATHS.iter().any(|part| file.contains(part))
}

fn starts_with_any(path: &str, scopes: &[&str]) -> bool {
    scopes.iter().any(|scope| path.starts_with(scope))
}

fn is_standard_function(name: &Shortened) -> bool {
    // `core::` and `alloc::` are free for C++ programs to use.
    if name.had_parameters {
        return starts_with_any(&name.path, CPP_SCOPES);
    }
    let Some((implementation, _)) = name.path.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) else {
        return starts_with_any(&name.path, RUST_CRATES) || starts_with_any(&name.path, CPP_SCOPES);
    };
    // In `<Type as Trait>::f`, the code is the user's if either the type or the trait is.
    let mut paths = implementation.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    implementation.ends_with("::GlobalAlloc")
        || paths.all(|path| !path.contains("::") || starts_with_any(path, RUST_CRATES))
}
