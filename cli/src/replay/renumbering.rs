//! Merges a process's later stack tables into its first.
//!
//! The recorder bounds its memory by starting a new table now and then, and so gives the same stacks again and again.

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use std::hash::BuildHasher;
use track_format::event::{EMPTY_STACK, Event, Frame, Node, StackId};
use track_format::unpack::Batch;

/// Turns the numbers of the latest table into those of the merged one.
#[derive(Debug, Clone)]
pub(super) struct Renumbering {
    /// The merged number of each frame and node of the latest table.
    frames: Vec<u32>,
    nodes: Vec<StackId>,
    known_frames: HashMap<Frame, u32>,
    known_nodes: HashTable<StackId>,
    hasher: DefaultHashBuilder,
}

fn hash(hasher: &DefaultHashBuilder, node: Node) -> u64 {
    hasher.hash_one(u64::from(node.parent) << 32 | u64::from(node.frame))
}

impl Renumbering {
    /// Indexes the first table.
    pub fn new(frames: &[Frame], nodes: &[Node]) -> Self {
        let hasher = DefaultHashBuilder::default();
        let mut known_nodes = HashTable::with_capacity(nodes.len());
        let hash_of = |&id: &StackId| hash(&hasher, nodes[id as usize]);
        for id in 1..nodes.len() as StackId {
            known_nodes.insert_unique(hash_of(&id), id, hash_of);
        }
        let known_frames = frames.iter().copied().zip(0..).collect();
        Self { frames: Vec::new(), nodes: Vec::new(), known_frames, known_nodes, hasher }
    }

    pub fn begin_table(&mut self) {
        self.frames.clear();
        self.nodes.clear();
        self.nodes.push(EMPTY_STACK);
    }

    /// How many frames the latest table has.
    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// Adds those of a batch's frames and nodes that are not known, and gives its events with merged numbers.
    pub fn merge(&mut self, batch: &Batch, frames: &mut Vec<Frame>, nodes: &mut Vec<Node>) -> Vec<Event> {
        for &frame in &batch.frames {
            self.frames.push(*self.known_frames.entry(frame).or_insert_with(|| {
                frames.push(frame);
                frames.len() as u32 - 1
            }));
        }
        for node in &batch.nodes {
            let node = Node { parent: self.nodes[node.parent as usize], frame: self.frames[node.frame as usize] };
            let entry = self.known_nodes.entry(
                hash(&self.hasher, node),
                |&id| nodes[id as usize] == node,
                |&id| hash(&self.hasher, nodes[id as usize]),
            );
            let id = entry.or_insert_with(|| {
                nodes.push(node);
                nodes.len() as StackId - 1
            });
            self.nodes.push(*id.get());
        }
        let mut events = batch.events.clone();
        for event in &mut events {
            if let Event::Alloc { stack, .. } | Event::Realloc { stack, .. } = event {
                *stack = self.nodes[*stack as usize];
            }
        }
        events
    }
}

impl Renumbering {
    /// The merged number of each frame of the latest table, and of each of its nodes from 1 on.
    pub fn latest_table(&self) -> (Vec<u32>, Vec<StackId>) {
        (self.frames.clone(), self.nodes[1..].to_vec())
    }

    pub fn with_latest_table(mut self, frames: &[u32], nodes: &[StackId]) -> Self {
        self.begin_table();
        self.frames.extend(frames);
        self.nodes.extend(nodes);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_that_come_again_in_later_tables_add_no_nodes() {
        let node = |parent, frame| Node { parent, frame };
        let alloc = |stack| Event::Alloc { address: 16, size: 1, stack };
        // The stacks a, and a > b.
        let (mut frames, mut nodes) = (vec![Frame(0xa), Frame(0xb)], vec![node(0, 0), node(0, 0), node(1, 1)]);
        let mut renumbering = Renumbering::new(&frames, &nodes);
        // The stacks c, c > b, a, and a > b.
        let batch = Batch {
            frames: vec![Frame(0xc), Frame(0xb), Frame(0xa)],
            nodes: vec![node(0, 0), node(1, 1), node(0, 2), node(3, 1)],
            events: [0, 1, 2, 3, 4].map(alloc).to_vec(),
            ..Batch::default()
        };
        for _ in 0..3 {
            renumbering.begin_table();
            assert_eq!(renumbering.merge(&batch, &mut frames, &mut nodes), [0, 3, 4, 1, 2].map(alloc));
            assert_eq!((frames.len(), &nodes[3..]), (3, &[node(0, 2), node(3, 1)][..]));
        }
    }
}
