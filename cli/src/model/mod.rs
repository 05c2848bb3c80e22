//! The vocabulary that every layer shares: figures, ids, kinds of heap, moments and units. It uses no other layer.

pub mod figures;
pub mod heap_kind;
pub mod ids;
pub mod moment;
pub mod units;
