//! Reads functions, files and lines from DWARF.
//!
//! Addresses come in sorted batches. Only the units that hold one are parsed, each in a single pass that keeps
//! nothing about other code, so the cost follows the addresses and not the size of the program.
//!
//! The `addr2line` crate gives the same files, lines and inlining, as the tests check, in a like time. It is not used
//! because it has only a bare name such as `operator()` or `_M_create<...>` for a C++ function without a linkage name.
//! Without their scopes, the standard library's functions could not be told from the program's.

mod calls;
mod debug_info;
mod lines;
mod names;
mod scopes;
mod sections;
mod split;
mod units;

pub use debug_info::DebugInfo;
