//! Asks the scans about the blocks that held an address.

use super::search::{Holder, Holders};
use crate::analyses::reachability::ScanQuery;
use crate::profile::{BlockState, ProfileOptions, Report};
use crate::symbols::Symbolizer;
use anyhow::Result;
use std::collections::BTreeMap;

/// For each block, what the last scan of its process says of it, if it was live then.
pub(crate) fn scanned_states(holders: &Holders, symbolizer: &mut Symbolizer) -> Result<Vec<Option<BlockState>>> {
    // Of the blocks that came to the address before a scan, only the last can be in it.
    let mut by_heap = BTreeMap::<&str, BTreeMap<usize, usize>>::new();
    for (position, holder) in holders.found.iter().enumerate() {
        let scans = holders.snapshot.processes[holder.process].stacks.scans.as_ref();
        if scans.and_then(|scans| scans.last.as_ref()).is_some_and(|scan| holder.birth <= scan.birth) {
            by_heap.entry(&holder.heap).or_default().insert(holder.process, position);
        }
    }
    let key = |holder: &Holder| (holder.process, holder.start);
    let mut states = vec![None; holders.found.len()];
    for (heap, positions) in by_heap {
        let blocks = positions.values().map(|&position| key(&holders.found[position])).collect();
        let options = ProfileOptions { heap: heap.to_owned(), ..ProfileOptions::latest() };
        let report =
            Report::answering(&holders.snapshot, symbolizer, &options, &ScanQuery { blocks, ..ScanQuery::default() })?;
        let mut found = report.findings.reachability.unwrap_or_default();
        for position in positions.into_values() {
            states[position] = found.blocks.remove(&key(&holders.found[position]));
        }
    }
    Ok(states)
}
