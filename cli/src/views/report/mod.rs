//! The layout of the report for people. Each file makes one kind of section of its document.

pub mod growth;
mod header;
pub mod heaps;
mod layout;
pub mod out_of_memory;
mod processes;
mod reachability;
pub(super) mod resident_memory;
mod sites;
mod traffic;
mod wrappers;

pub use layout::{ReportLayout, document, summary};
