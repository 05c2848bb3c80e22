//! The memory of `tracker` itself: its allocator, and the limit that ends a command cleanly.

mod allocator;
mod guard;
mod limit;

pub use allocator::Allocator;
pub(crate) use guard::{before_exit, enforce, exit_with, prepare};
pub(crate) use limit::{VARIABLE, limit};
