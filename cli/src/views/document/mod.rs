//! A report or a comparison for people to read, and its two renderers.
//!
//! A [`Document`] holds the words, the numbers and their order. [`terminal`] and [`markdown`] decide how they look.

pub mod markdown;
mod model;
mod site_lists;
pub mod styles;
pub mod terminal;

pub use model::*;
