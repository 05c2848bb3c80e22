//! The real functions: those that the program would call without this library, and that the hooks forward to.

mod allocator;
pub mod bootstrap;
mod definitions;
mod exports;
mod next;

pub use allocator::*;
pub use exports::{overriding, withdraw};
pub use next::{Next, Pointer, at_exit, exercise_free, following, lookup, set_originals, set_resolver};
