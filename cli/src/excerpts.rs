//! Source lines around the places that a trace names.

// Released names.
pub use crate::symbols::excerpts::{Excerpt, SourceFiles, SourceLine as Place};
