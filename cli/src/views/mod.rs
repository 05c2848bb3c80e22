//! The ways to show a [`crate::profile::Profile`] or a [`crate::compare::Verdict`]. No view replays or reads a file.
//!
//! Text and Markdown share one layout: `report` and [`diff`] each make a `document`, which has a renderer for either.

pub mod csv;
pub mod diff;
mod document;
pub mod escape;
pub mod export;
mod folded_stack;
pub mod found;
mod frame_tree;
mod histograms;
mod holders;
pub mod html;
pub mod json;
pub(crate) mod listing;
pub mod markdown;
pub mod names;
mod overview;
mod own_code;
mod report;
mod resident_json;
mod scan_json;
pub mod text;
pub mod top;

pub use overview::{caveats, omissions};

#[doc(hidden)]
pub use crate::aliases::views::*;
