//! What a page shows of scans and of resident memory. `cli/web/src/scans/data.ts` describes it.

mod pointers;
mod resident;

use super::pruning::{PrunedStacks, by_weight};
use super::stacks::PageStacks;
use crate::model::metrics::Metric;
use crate::profile::{Findings, Profile};
use pointers::{PointerData, shown_stacks};
use resident::ResidentData;
use serde::Serialize;

/// The most frames in the stacks of lost blocks.
const FRAMES: usize = 20_000;
/// How much shorter the lists of a single process are than those of the run.
const ALONE_DIVISOR: usize = 4;

#[derive(Serialize)]
pub(super) struct ScanData {
    /// Why the run has no total of what is lost, if so.
    pub why_unknown: Option<String>,
    /// Those of the run, and then of single processes.
    pointers: Vec<PointerData>,
    /// The stacks that `pointers` name.
    stacks: PageStacks,
    resident: ResidentData,
}

impl ScanData {
    /// Its lists are `divisor` times shorter than the longest.
    pub fn new(profile: &Profile, findings: &Findings, divisor: usize) -> Self {
        let alone = findings.details.alone.iter().map(|(at, found)| (Some(*at), found, divisor * ALONE_DIVISOR));
        let scopes = Vec::from_iter(findings.reachability.iter().map(|found| (None, found, divisor)).chain(alone));
        let stacks = scopes.iter().flat_map(|&(_, found, divisor)| shown_stacks(found, divisor));
        let order = by_weight(&profile.tree, stacks.map(|(node, bytes)| (node, bytes.max(1) as f64)));
        let mut pruned = PrunedStacks::new(&profile.tree, &order, FRAMES / divisor);
        let pointers = scopes.iter().map(|&(at, found, divisor)| PointerData::new(at, found, divisor, &mut pruned));
        let pointers = pointers.collect();
        Self {
            why_unknown: findings.metrics.why_unknown(Metric::ReachableBytes).map(str::to_owned),
            pointers,
            stacks: pruned.stacks,
            resident: ResidentData::new(profile, findings, divisor),
        }
    }
}
