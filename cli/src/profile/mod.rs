//! The plain data that every view reads: one heap of one or more runs, with names for its stacks.
//!
//! A [`Profile`] has a [`Site`] for each place that allocates, and a [`CallTree`] with the frames of their stacks.
//! A `Report` adds to it the findings of analyses.

mod analysis;
mod build;
mod findings;
mod folding;
mod generated;
mod grouping;
mod growth;
mod heap_profile;
mod languages;
mod leak_evidence;
mod naming;
mod options;
mod ownership;
mod page_map;
mod python;
mod ranking;
mod reachability;
mod report;
mod resident_memory;
mod resident_parts;
mod site;
mod suppressed;
mod timeline;
mod traffic;
mod tree;
mod unnamed;
mod warnings;
mod wrappers;

pub use crate::model::ids::{CallId, FrameId, NodeId};
pub use crate::replay::{
    Ended, Fullness, HeapKind, HistogramBin, Histograms, Mark, Moment, Reallocs, RssParts, Transfers,
    UnwinderComparison, Window,
};
pub(crate) use analysis::{Analysis, PlacedRow};
pub(crate) use findings::{Findings, FoundMetrics, Part, ProcessHeaps, StackCounts};
pub use grouping::GroupBy;
pub(crate) use growth::ProcessRise;
pub use growth::{GrowingStack, Growth, GrowthSurvey};
pub use heap_profile::{HeapTotals, ProcessTotals, Profile, TimelinePoint};
pub(crate) use languages::language_name;
pub(crate) use naming::{NamedStacks, name_stacks, name_stacks_of};
pub use options::ProfileOptions;
pub(crate) use page_map::{CellShare, MapArea, MapCell, PageMap};
pub use ranking::Ranked;
pub(crate) use reachability::{
    Amount, BlockKind, BlockState, HeldPath, Holder, HolderKind, Holdings, LostOwner, PathStep, Reachability, Root,
    RootClass, RootShare, ScanFacts, ScanGrouping, TypeShare,
};
pub(crate) use report::{Leaders, MeasuredSite, MeasuredStack, Report};
pub(crate) use resident_memory::{BlockPages, Remedy, ResidentMemory, Saving};
pub(crate) use resident_parts::ResidentParts;
pub use site::{Site, Stack};
pub(crate) use suppressed::Suppressed;
pub(crate) use timeline::sum_timelines;
pub use traffic::Traffic;
pub use tree::{Call, CallTree, Frame, Module, Truncation};
pub use warnings::{Notice, Warning, WarningCode};
pub(crate) use warnings::{
    blind_spot_warnings, download_warnings, event_warnings, first_few, launch_warnings, symbol_warnings,
};
pub(crate) use wrappers::Wrapper;

#[doc(hidden)]
pub use crate::aliases::profile::*;
