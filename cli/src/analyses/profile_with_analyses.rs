//! Builds a profile with the analyses that every one has. A new analysis is added to the list here.

use super::growth::GrowthSearch;
use super::page_owners::PageOwners;
use super::reachability::{ReachabilityAnalysis, ScanQuery};
use super::resident_memory::{PartsOfRss, UntrackedMemory};
use super::short_lived::ShortLived;
use crate::model::ids::NodeId;
use crate::profile::{Analysis, NamedStacks, ProfileOptions, Report, name_stacks, name_stacks_of};
use crate::replay::Snapshot;
use crate::symbols::Symbolizer;
use anyhow::Result;

impl Report {
    /// Names only the stacks that it has figures for.
    pub fn build(snapshot: &Snapshot, symbolizer: &mut Symbolizer, options: &ProfileOptions) -> Result<Self> {
        Self::answering(snapshot, symbolizer, options, &ScanQuery::default())
    }

    /// Like [`Self::build`], with more asked of the scans.
    pub fn answering(
        snapshot: &Snapshot,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
        query: &ScanQuery,
    ) -> Result<Self> {
        snapshot.peak_of(&options.heap)?;
        let named = name_stacks_of(&options.heap, &snapshot.processes, symbolizer, &options.plumbing);
        Ok(Self::analysed(snapshot, named, symbolizer, options, query)?.0)
    }

    /// Names every stack, and gives for each process the tree's node for each of its own.
    pub fn with_nodes(
        snapshot: &Snapshot,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        snapshot.peak_of(&options.heap)?;
        let named = name_stacks(&snapshot.processes, symbolizer, &options.plumbing);
        Self::analysed(snapshot, named, symbolizer, options, &ScanQuery::default())
    }

    /// Takes stacks that are named already, and also finds what only the web page shows.
    pub(super) fn of_named(
        snapshot: &Snapshot,
        named: NamedStacks,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        Self::analysed(snapshot, named, symbolizer, options, &ScanQuery { with_details: true, ..ScanQuery::default() })
    }

    fn analysed(
        snapshot: &Snapshot,
        named: NamedStacks,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
        query: &ScanQuery,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        let analyses: &mut [&mut dyn Analysis] = &mut [
            &mut GrowthSearch::default(),
            &mut ShortLived::default(),
            &mut PartsOfRss { snapshot, with_details: query.with_details },
            &mut UntrackedMemory::find(snapshot, &named),
            &mut ReachabilityAnalysis::new(snapshot, &named, symbolizer, options, query),
            &mut PageOwners::new(snapshot, query.with_details),
        ];
        Self::assemble(snapshot, named, symbolizer, options, analyses)
    }
}
