//! Finds what a set of blocks retains: its members, and all that no path from the roots reaches without passing one.
//!
//! A block that two members share is dominated by neither, so dominators give only a lower bound. Here each block gets
//! the sets that lie on all its paths: its own, and those that all blocks before it have. Such lists only ever shrink.
//! Real heaps have few distinct ones, so each is stored once and a block takes four bytes.

use super::dominators::DominatorTree;
use crate::model::graph::{BATCH, Graph, Vertex, preload};
use hashbrown::HashMap;
use std::collections::VecDeque;
use std::rc::Rc;

/// A vertex's state is one word, so that a step misses the cache once. With this bit, the rest is the vertex's class.
const UNREACHED: u32 = 1 << 31;
/// Otherwise the rest is the position of its list, and this bit says that it is in the queue.
const QUEUED: u32 = 1 << 30;
/// The search gives up once it has followed each edge this often, and `ALLOWANCE` more.
const MAX_PASSES: usize = 12;
/// It also gives up once its lists would take this many words, and one for each block.
const ALLOWANCE: usize = 1 << 24;
/// About the words that a list's place in the tables takes.
const LIST_OVERHEAD: usize = 16;

/// Some sets of blocks and roots. Root `r` of a graph of `n` blocks is the vertex `n + r`, and weighs nothing.
pub struct Sets<ClassOf> {
    pub count: usize,
    /// For each class of vertices, the sets that they are in.
    pub classes: Vec<Vec<u32>>,
    pub class_of: ClassOf,
}

/// The weight that each set retains.
pub struct Retained {
    pub weights: Vec<u64>,
    /// If not, what several members of a set hold only together is left out.
    pub is_exact: bool,
}

impl<ClassOf: Fn(Vertex) -> u32> Sets<ClassOf> {
    /// `roots` has the blocks that each root points to.
    pub fn retained(&self, blocks: &Graph, roots: &Graph, weight: impl Fn(Vertex) -> u64) -> Retained {
        self.retained_within(ALLOWANCE, blocks, roots, weight)
    }

    pub(super) fn retained_within(
        &self,
        allowance: usize,
        blocks: &Graph,
        roots: &Graph,
        weight: impl Fn(Vertex) -> u64,
    ) -> Retained {
        let Some((list_of, lists)) = self.on_all_paths(allowance, blocks, roots) else {
            let sets_of = |vertex| self.classes[(self.class_of)(vertex) as usize].iter().map(|&set| set as usize);
            let weights = DominatorTree::new(blocks, roots, weight).retained(self.count, sets_of);
            return Retained { weights, is_exact: false };
        };
        let mut of_lists = vec![0_u64; lists.all.len()];
        for (block, &list) in blocks.nodes().zip(&list_of).filter(|&(_, &list)| list & UNREACHED == 0) {
            of_lists[list as usize] = of_lists[list as usize].saturating_add(weight(block));
        }
        let mut weights = vec![0_u64; self.count];
        for (list, more) in lists.all.iter().zip(of_lists) {
            for &set in list.iter() {
                weights[set as usize] = weights[set as usize].saturating_add(more);
            }
        }
        Retained { weights, is_exact: true }
    }

    /// Each vertex's last state, and the lists; or `None` if they take too much time or memory.
    fn on_all_paths(&self, allowance: usize, blocks: &Graph, roots: &Graph) -> Option<(Vec<u32>, Lists)> {
        let first_root = blocks.node_count() as Vertex;
        let mut lists = Lists { words_left: allowance + blocks.node_count(), ..Lists::default() };
        let mut steps_left = allowance + MAX_PASSES * (blocks.edge_count() + roots.edge_count());
        let mut queue: VecDeque<_> = roots.nodes().map(|root| first_root + root).collect();
        let of_roots = queue.iter().map(|&root| lists.position(self.classes[(self.class_of)(root) as usize].clone()));
        let mut states: Vec<_> =
            blocks.nodes().map(|block| UNREACHED | (self.class_of)(block)).chain(of_roots).collect();
        let mut batch = Vec::new();
        while !queue.is_empty() {
            batch.clear();
            batch.extend(queue.drain(..queue.len().min(BATCH)));
            preload(batch.iter().map(|&source| states[source as usize]));
            blocks.preload_edges(batch.iter().copied().filter(|&source| source < first_root), &states);
            for &source in &batch {
                states[source as usize] &= !QUEUED;
                let before = states[source as usize];
                let targets =
                    source.checked_sub(first_root).map_or_else(|| blocks.successors(source), |it| roots.successors(it));
                steps_left = steps_left.checked_sub(targets.len())?;
                for &target in targets {
                    let state = states[target as usize];
                    let (old, class) = match state & UNREACHED {
                        0 if state & !QUEUED == before => continue,
                        0 => (state & !QUEUED, (self.class_of)(target)),
                        _ => (UNREACHED, state & !UNREACHED),
                    };
                    let new = lists.narrowed((old, before, class), &self.classes[class as usize])?;
                    if new != old {
                        states[target as usize] = new | QUEUED;
                        if old == UNREACHED || state & QUEUED == 0 {
                            queue.push_back(target);
                        }
                    }
                }
            }
        }
        Some((states, lists))
    }
}

/// The distinct lists of sets, each in ascending order.
#[derive(Default)]
struct Lists {
    all: Vec<Rc<[u32]>>,
    positions: HashMap<Rc<[u32]>, u32>,
    results: HashMap<(u32, u32, u32), u32>,
    words_left: usize,
}

impl Lists {
    fn position(&mut self, mut sets: Vec<u32>) -> u32 {
        sets.sort_unstable();
        sets.dedup();
        *self.positions.entry(sets.into()).or_insert_with_key(|sets| {
            self.all.push(Rc::clone(sets));
            self.all.len() as u32 - 1
        })
    }

    /// What is left of a block's `old` list once a block with the list `before` points to it. Its class is in the sets `own`.
    #[inline]
    fn narrowed(&mut self, key @ (old, before, _): (u32, u32, u32), own: &[u32]) -> Option<u32> {
        if let Some(&known) = self.results.get(&key) {
            return Some(known);
        }
        let mut sets = [&self.all[before as usize][..], own].concat();
        self.words_left = self.words_left.checked_sub(sets.len() + LIST_OVERHEAD)?;
        if let Some(old) = self.all.get(old as usize) {
            sets.retain(|set| old.binary_search(set).is_ok());
        }
        let new = self.position(sets);
        self.results.insert(key, new);
        Some(new)
    }
}
