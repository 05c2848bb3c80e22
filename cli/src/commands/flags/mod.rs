//! The groups of flags, and the parsers of values, that several commands share.

pub mod counting;
pub mod judging;
pub mod query;
pub mod recording;
pub mod symbols;
pub mod values;
