//! A site, and the stacks that it is the sum of.

use super::growth::Growth;
use super::ranking::{Ranked, rank};
use super::tree::{CallTree, Module};
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::ids::NodeId;
use crate::replay::Histograms;
use hashbrown::HashMap;
use std::sync::Arc;

/// A site, or whatever else the stacks were grouped by. What the grouping does not fix is `None`.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// An id that is the same in every run of the same code, unless it stands for a thread or a process.
    pub id: String,
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub module: Option<Arc<Module>>,
    /// The address in the module, where the function has no name.
    pub offset: Option<u64>,
    /// Names a thread, a process or the blocks of one name.
    pub label: Option<String>,
    /// The sum of `stacks`.
    pub figures: Figures,
    pub errors: Variances,
    pub shape: Histograms,
    /// How it grows, if its live bytes keep rising.
    pub growth: Option<Growth>,
    pub stacks: Vec<Stack>,
}

#[derive(Debug, Clone)]
pub struct Stack {
    /// The innermost node, in [`super::Profile::tree`].
    pub node: NodeId,
    pub figures: Figures,
    pub errors: Variances,
}

impl Stack {
    pub(super) fn add(&mut self, figures: Figures, errors: &Variances) {
        self.figures += figures;
        self.errors += errors;
    }
}

impl Site {
    /// The `count` stacks with the most of a figure; all if `count` is 0.
    pub fn ranked(&self, by: Figure, count: usize) -> Ranked<'_, Stack> {
        rank(self.stacks.iter(), |stack| (&stack.figures, &stack.errors), |stack| stack.node, (by, count))
    }

    /// Like [`Self::ranked`], of the stacks in which the figure is not 0.
    pub fn ranked_nonzero(&self, by: Figure, count: usize) -> Ranked<'_, Stack> {
        let stacks = self.stacks.iter().filter(|stack| stack.figures[by] != 0);
        rank(stacks, |stack| (&stack.figures, &stack.errors), |stack| stack.node, (by, count))
    }

    /// Joins the stacks that differ only in the plumbing inside the site. One of their nodes stands for them all.
    pub fn with_plumbing_joined(&self, tree: &CallTree) -> Self {
        let (mut stacks, mut positions) = (Vec::<Stack>::new(), HashMap::new());
        for stack in &self.stacks {
            let position = *positions.entry(tree.without_plumbing(stack.node)).or_insert(stacks.len());
            match stacks.get_mut(position) {
                Some(joined) => joined.add(stack.figures, &stack.errors),
                None => stacks.push(stack.clone()),
            }
        }
        Self { stacks, ..self.clone() }
    }
}
