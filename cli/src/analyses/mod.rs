//! Questions that take more than the figures of each stack, a folder each.
//!
//! An analysis that needs single blocks is an [`Observer`](crate::replay::Observer) of the replay. One that adds to
//! every profile implements `profile::Analysis`, and is listed in `profile_with_analyses.rs`.

pub mod block_exports;
pub mod find;
mod growth;
pub(crate) mod harness;
mod page_owners;
mod profile_with_analyses;
pub(crate) mod reachability;
mod resident_memory;
mod short_lived;
pub mod timelines;
