//! All that depends on the processor: unwind rules, address width, page size, hook entry and system calls.
//!
//! A port adds a folder with the same items, and adds its target to the conditions in `lib.rs`.

mod x86_64;
pub(crate) use x86_64::*;
