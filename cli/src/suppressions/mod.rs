//! Decides which of the blocks that a process never freed are not counted as leaks.
//!
//! [`Suppressions`] holds the user's [`Pattern`]s and the built-in rules for the language runtimes. It reduces each
//! frame to a [`FrameMatch`], and judges a stack by those.

mod file;
mod libraries;
mod pattern;
mod rules;
mod runtime;

pub use pattern::Pattern;
pub use rules::{FrameMatch, Suppressions};
pub(crate) use runtime::Cover;

#[doc(hidden)]
pub use crate::aliases::suppressions::*;
