//! Taking the caller's stack.

mod cache;
mod cfi;
mod code;
mod general;
pub mod loaded;
mod rule;
mod stack;
mod walk;

pub use code::Code;
pub use general::comparisons;
pub use stack::Nesting;
pub use walk::Walker;
