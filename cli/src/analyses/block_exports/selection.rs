//! Which blocks of a process are exported, and what each stands for.

use crate::profile::{NodeId, Profile};
use crate::replay::{BlockEvent, MALLOC, ProcessFacts};
use std::sync::Arc;
use track_format::process::sample_probability;

/// The blocks of one process that are exported: those of the profile's heap, stacks and window.
pub struct BlockSelection {
    pub profile: Arc<Profile>,
    pub facts: ProcessFacts,
    /// The node and the position of the site of each of the process's stacks, unless it is left out.
    stacks: Vec<Option<(NodeId, u32)>>,
}

/// The bytes and the blocks that one block stands for. In a sampled heap, that is more than the block itself.
#[derive(Clone, Copy)]
pub struct BlockWeight {
    pub bytes: u64,
    pub blocks: f64,
}

impl BlockSelection {
    /// A selection for each process. `nodes` are from [`Profile::with_nodes`].
    pub fn all(profile: &Arc<Profile>, processes: Vec<ProcessFacts>, nodes: Vec<Vec<NodeId>>) -> Vec<Self> {
        let mut sites = vec![None; profile.tree.node_count()];
        for (site, position) in profile.sites.iter().zip(0..) {
            for stack in &site.stacks {
                sites[stack.node as usize] = Some(position);
            }
        }
        let select = |(facts, nodes): (_, Vec<NodeId>)| {
            let stacks = nodes.into_iter().map(|node| Some((node, sites[node as usize]?))).collect();
            Self { profile: Arc::clone(profile), facts, stacks }
        };
        processes.into_iter().zip(nodes).map(select).collect()
    }

    /// The node and the position of the site of a block that is exported.
    pub(super) fn place(&self, block: &BlockEvent) -> Option<(NodeId, u32)> {
        let is_new = self.facts.opened_after.is_some_and(|birth| block.birth > birth);
        (*self.stacks.get(block.stack as usize)?).filter(|_| is_new && block.heap == self.profile.heap)
    }

    pub(super) fn weight(&self, block: &BlockEvent) -> BlockWeight {
        let mean_bytes = if block.heap == MALLOC { self.facts.start.sample_bytes } else { 0 };
        let blocks = sample_probability(block.size, mean_bytes).recip();
        BlockWeight {
            bytes: if mean_bytes == 0 { block.size } else { (block.size as f64 * blocks).round() as u64 },
            blocks,
        }
    }

    /// The part of the window in which the process ran, in the run's time.
    pub(crate) fn span_us(&self) -> (u64, u64) {
        let (opened_us, closed_us) = self.facts.window_us;
        let end_us = closed_us.unwrap_or(self.facts.end_us);
        (if self.facts.opened_after.is_some() { opened_us.min(end_us) } else { end_us }, end_us)
    }

    /// The nodes, in the profile's tree, of the stacks that are exported.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.stacks.iter().flatten().map(|&(node, _)| node)
    }
}
