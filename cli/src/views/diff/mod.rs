//! The ways to show the verdict of a comparison or a check.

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
