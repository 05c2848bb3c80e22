//! The blocks that held an address, with names for their stacks, threads and processes.

use super::search::{AddressSearch, Holder, Holders};
use crate::model::ids::NodeId;
use crate::model::moment::Moment;
use crate::profile::{
    CallTree, Warning, WarningCode, blind_spot_warnings, download_warnings, event_warnings, launch_warnings,
    name_stacks, symbol_warnings,
};
use crate::replay::{Ended, Ending, ProcessFacts};
use crate::symbols::{AllocatorFrames, SiteRules, Symbolizer};
use track_format::event::ThreadId;

pub struct Found {
    pub address: u64,
    /// The one moment that was asked about, if any.
    pub at: Option<Moment>,
    pub complete: bool,
    /// Whether some allocations were not recorded, by design or by loss.
    pub partial: bool,
    pub sample_bytes: Option<u64>,
    /// Whether some process has not ended.
    pub running: bool,
    pub warnings: Vec<Warning>,
    pub several_processes: bool,
    pub blocks: Vec<FoundBlock>,
    /// How many earlier ones are not in `blocks`.
    pub left_out: usize,
    pub tree: CallTree,
}

pub struct FoundBlock {
    pub holder: Holder,
    /// The innermost node of its stack, in [`Found::tree`].
    pub node: NodeId,
    pub pid: u32,
    /// The process's label, as in `cc1plus (pid 4711)`.
    pub process: String,
    pub process_ended: Ended,
    pub thread: FoundThread,
    /// The thread that ended its stay.
    pub ending_thread: Option<FoundThread>,
}

pub struct FoundThread {
    pub tid: Option<u32>,
    pub name: Option<String>,
    /// The thread's label, as in `worker (tid 4712)`.
    pub label: String,
}

fn thread(process: &ProcessFacts, id: ThreadId) -> FoundThread {
    let known = process.threads.get(&id);
    FoundThread {
        tid: known.map(|thread| thread.tid),
        name: known.map(|thread| thread.name.clone()).filter(|name| !name.is_empty()),
        label: process.thread_label(id),
    }
}

impl Found {
    pub fn build(search: &AddressSearch, holders: Holders, symbolizer: &mut Symbolizer) -> Self {
        let Holders { snapshot, found, left_out } = holders;
        // Naming is the slow part, and most processes have nothing to show.
        let mut shown: Vec<_> = found.iter().map(|holder| holder.process).collect();
        shown.sort_unstable();
        shown.dedup();
        let processes: Vec<_> = shown.iter().map(|&position| snapshot.processes[position].clone()).collect();
        let named =
            name_stacks(&processes, symbolizer, &AllocatorFrames::new(Vec::new()).with_rules(SiteRules::LATEST));
        let block = |holder: Holder| {
            let position = shown.partition_point(|&process| process < holder.process);
            let process = &processes[position].facts;
            FoundBlock {
                node: named.nodes[position][holder.stack as usize],
                pid: process.start.pid,
                process: process.label(),
                process_ended: process.ended,
                thread: thread(process, holder.thread),
                ending_thread: (holder.ended != Ending::Live).then(|| thread(process, holder.ending_thread)),
                holder,
            }
        };
        let blocks: Vec<_> = found.into_iter().map(block).collect();
        let mut warnings = event_warnings(&snapshot, None);
        warnings.extend(blind_spot_warnings(&snapshot, symbolizer));
        warnings.extend(symbol_warnings(&named.modules, &named.tree, blocks.iter().map(|block| block.node)));
        warnings.extend(download_warnings(symbolizer.take_problems()).chain(launch_warnings(&snapshot)));
        Self {
            address: search.address,
            at: search.at_closing.then(|| snapshot.window.at.clone()),
            complete: warnings.iter().all(|warning| warning.code != WarningCode::Incomplete),
            partial: snapshot.processes.iter().any(|process| process.facts.missed_allocations),
            sample_bytes: snapshot.sample_bytes(),
            running: snapshot.processes.iter().any(|process| process.facts.ended == Ended::Running),
            warnings,
            several_processes: snapshot.processes.len() > 1,
            blocks,
            left_out,
            tree: named.tree,
        }
    }
}
