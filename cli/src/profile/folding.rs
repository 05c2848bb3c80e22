//! Tells folded functions apart by the calls that lead to them.

use super::leak_evidence::{callees, innermost_call};
use super::tree::Module;
use crate::replay::ProcessSummary;
use crate::symbols::{Location, ModuleFile, Symbolizer, folded_locations};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::StackId;

/// An address in code that several functions share.
pub(super) struct FoldedAddress {
    pub module: Arc<Module>,
    pub address: u64,
    /// The locations that the copy which was kept has there.
    pub surviving: Vec<Location>,
    pub candidates: Vec<Location>,
}

impl FoldedAddress {
    /// The locations for a call of this function, or of an unknown one.
    pub fn locations(&self, callee: Option<&str>) -> Vec<Location> {
        folded_locations(&self.surviving, &self.candidates, callee)
    }
}

pub(super) type FoldedAddresses<'a> = HashMap<(&'a ModuleFile, u64), FoldedAddress>;

/// The `wanted` stacks that end in folded code, and whose caller tells which function it meant.
pub(super) fn told_apart<'a>(
    process: &'a ProcessSummary,
    wanted: &[bool],
    folded: &'a FoldedAddresses<'a>,
    symbolizer: &mut Symbolizer,
) -> Vec<(StackId, &'a FoldedAddress, Arc<str>)> {
    if folded.is_empty() {
        return Vec::new();
    }
    // Comparing addresses first spares hashing a module for each node.
    let addresses: hashbrown::HashSet<_> = folded.keys().map(|&(_, address)| address).collect();
    let with_caller = |stack: StackId| {
        let own = innermost_call(process, stack).filter(|(_, address)| addresses.contains(address))?;
        let own = folded.get(&own)?;
        let caller = innermost_call(process, process.stacks.nodes[stack as usize].parent)?;
        // What is known of a call in folded code holds for only one of the functions there.
        (!folded.contains_key(&caller)).then_some((stack, own, caller))
    };
    let stacks = (0..).zip(wanted).filter(|(_, wanted)| **wanted);
    let found: Vec<_> = stacks.filter_map(|(stack, _)| with_caller(stack)).collect();
    let names = callees(found.iter().map(|&(_, _, caller)| caller).collect(), symbolizer, true);
    found.into_iter().filter_map(|(stack, own, caller)| Some((stack, own, names.get(&caller)?.clone()))).collect()
}
