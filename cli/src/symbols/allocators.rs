//! The names of the libraries that provide `malloc`.

use super::origin::{library_name, listed};
use std::path::Path;

/// The C library, whose allocator a program has unless it asks for another.
const SYSTEM: &str = "libc";

/// Names as [`library_name`] gives them. A `*` at the end stands for any ending.
const LIBRARIES: &[&str] = &[SYSTEM, "libjemalloc", "libmimalloc*", "libtbbmalloc*", "libtcmalloc*"];

/// Whether the module at `path` is the C library or one of the well-known replacements for its allocator.
pub(crate) fn is_allocator_library(path: &Path) -> bool {
    listed(LIBRARIES, library_name(path))
}

/// Whether the module at `path` is the C library.
pub(crate) fn is_system_allocator(path: &Path) -> bool {
    library_name(path) == SYSTEM
}
