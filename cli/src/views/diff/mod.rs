//! The ways to show a [`crate::compare::Verdict`].

pub mod json;
pub mod junit;
mod layout;
pub mod markdown;
pub(super) mod selection;
pub mod text;
pub(super) mod wording;

pub use selection::DiffOptions;

#[doc(hidden)]
pub use crate::aliases::diff::*;
