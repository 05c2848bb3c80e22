//! The only way from trace files to a profile: opening, replaying, following and naming.
//!
//! A [`Pipeline`] holds the open traces and their symbols, and answers any number of questions about them.
//! A [`Follower`] also keeps one replay, and brings it up to date as the traces grow.

mod folding;
mod follower;
mod narrowing;
mod run_watch;
mod scan_cache;
mod stages;
mod tally;

pub(crate) use folding::FlightRecorder;
pub(crate) use follower::{Follower, no_observers};
pub(crate) use narrowing::HeapUsers;
pub(crate) use run_watch::RunWatch;
pub(crate) use scan_cache::ScanCache;
pub(crate) use stages::{Pipeline, SILENT};
pub use tally::Tally;
