//! Tells from a scan which blocks are lost, and who holds the others.
//!
//! The replay gives a graph of blocks. `names` names its roots and its blocks' kinds, `roots` marks from them, `paths`
//! folds the ways that the marking took, and `lost` sorts the rest under their owners. `process` does all that for one
//! process, `figures` adds it to the profile's sites, and `analysis` decides what a run's processes can tell together.
//! `holdings` makes the web page's tree of holders.

mod algorithms;
mod analysis;
mod figures;
mod holdings;
mod lost;
mod names;
mod paths;
mod process;
mod roots;

pub(crate) use analysis::{ReachabilityAnalysis, ScanQuery, WARNING_CODE};
