//! Taking the caller's stack.

mod cache;
mod cfi;
mod code;
mod foreign;
mod general;
pub mod loaded;
mod memo;
mod recall;
mod registers;
mod rule;
mod stack;
mod walk;
mod window;

pub use code::Code;
pub use general::comparisons;
pub use memo::Hit;
pub use walk::{Nesting, Walker};
