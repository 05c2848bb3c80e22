//! Folds the lightest stacks of a profile into their callers, until few enough are left. No total changes.

use crate::model::metrics::{Metric, Metrics};
use crate::profile::{CallTree, MeasuredStack, NodeId};
use std::collections::BTreeMap;

/// The stacks that stay whole, and for each caller the sum of those that were folded into it.
pub(super) struct Folded<'a> {
    pub whole: Vec<&'a MeasuredStack>,
    pub by_caller: BTreeMap<NodeId, Metrics>,
}

pub(super) struct StackFolder<'a> {
    tree: &'a CallTree,
    stacks: &'a [MeasuredStack],
    /// Each node's place when all are ordered by the weight beneath them. A caller comes before its callees.
    ranks: Vec<usize>,
}

impl<'a> StackFolder<'a> {
    /// A stack's weight is the sum of its shares of the figures.
    pub fn new(tree: &'a CallTree, stacks: &'a [MeasuredStack], figures: &[Metric]) -> Self {
        let mut weights = vec![0.0; tree.node_count()];
        for &figure in figures {
            let amount = |stack: &MeasuredStack| stack.metrics[figure].unsigned_abs() as f64;
            let total = stacks.iter().map(amount).sum::<f64>().max(1.0);
            for stack in stacks {
                weights[stack.node as usize] += amount(stack) / total;
            }
        }
        for node in (1..weights.len()).rev() {
            weights[tree.parent(node as NodeId) as usize] += weights[node];
        }
        let mut order = Vec::from_iter(0..weights.len());
        order.sort_by(|&one, &other| weights[other].total_cmp(&weights[one]));
        let mut ranks = vec![0; order.len()];
        for (rank, node) in order.into_iter().enumerate() {
            ranks[node] = rank;
        }
        Self { tree, stacks, ranks }
    }

    /// Keeps as much as fits in so many samples, or else makes one of all.
    pub fn fold_to(&self, samples: usize) -> Folded<'a> {
        let (mut fitting, mut too_many) = (1, self.ranks.len() + 1);
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            let Folded { whole, by_caller } = self.keeping(middle);
            *(if whole.len() + by_caller.len() <= samples { &mut fitting } else { &mut too_many }) = middle;
        }
        self.keeping(fitting)
    }

    /// Keeps so many of the heaviest nodes, of which the root is the first.
    fn keeping(&self, nodes: usize) -> Folded<'a> {
        let mut kept_caller = vec![CallTree::ROOT; self.ranks.len()];
        for node in 1..self.ranks.len() {
            let parent = self.tree.parent(node as NodeId) as usize;
            kept_caller[node] = if self.ranks[node] < nodes { node as NodeId } else { kept_caller[parent] };
        }
        let mut folded = Folded { whole: Vec::new(), by_caller: BTreeMap::new() };
        for stack in self.stacks {
            if self.ranks[stack.node as usize] < nodes {
                folded.whole.push(stack);
            } else {
                let caller = kept_caller[self.tree.without_plumbing(stack.node).1 as usize];
                *folded.by_caller.entry(caller).or_default() += stack.metrics;
            }
        }
        folded
    }
}
