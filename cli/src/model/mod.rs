//! The vocabulary that every layer shares: metrics, ids, kinds of heap, moments and units. It uses no other layer.

pub mod figures;
pub mod graph;
pub mod heap_kind;
pub mod ids;
pub mod metrics;
pub mod moment;
pub(crate) mod rss_parts;
mod table;
pub mod units;
