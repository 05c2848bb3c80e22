//! Folds the paths from roots to blocks into a tree of kinds.
//!
//! A path has no kind twice: a block of a kind that its path already has goes back to that step. So a list, a tree or
//! a ring of two kinds takes as many steps as it has kinds.

use super::names::{Interner, KindKey, block_kind};
use crate::profile::{Amount, CallTree, HeldPath, HolderKind, PathStep, Root};
use hashbrown::HashMap;

/// The middle of a path with more steps than this is left out, as is that of every new path past `MAX_PATHS`.
const MAX_STEPS: u8 = 10;
const MAX_PATHS: usize = 1 << 18;

/// A position in a [`PathTree`].
pub type PathId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Start,
    Kind(u32),
    LeftOut,
}

struct PathNode {
    parent: PathId,
    step: Step,
    root: u32,
    depth: u8,
    blocks: i64,
    is_linked: bool,
}

/// The paths of all processes, with the roots and kinds that they name.
#[derive(Default)]
pub struct PathTree {
    pub roots: Interner<Root>,
    pub kinds: Interner<KindKey>,
    nodes: Vec<PathNode>,
    starts: HashMap<u32, PathId>,
    children: HashMap<(PathId, Step), PathId>,
}

impl PathTree {
    /// The path of no steps from a root.
    pub fn start(&mut self, root: Root) -> PathId {
        let root = self.roots.id(root);
        *self.starts.entry(root).or_insert_with(|| {
            let own = self.nodes.len() as PathId;
            self.nodes.push(PathNode { parent: own, step: Step::Start, root, depth: 0, blocks: 0, is_linked: false });
            own
        })
    }

    /// The path of a block of this kind that a block on `path` points to.
    pub fn extend(&mut self, mut path: PathId, kind: u32) -> PathId {
        let step = Step::Kind(kind);
        let earlier = self.steps_back(path).find(|&earlier| self.node(earlier).step == step);
        if let Some(earlier) = earlier {
            self.nodes[earlier as usize].is_linked = true;
            return earlier;
        }
        let is_full = self.nodes.len() >= MAX_PATHS && !self.children.contains_key(&(path, step));
        let PathNode { parent, depth, root, .. } = *self.node(path);
        if self.node(parent).step == Step::LeftOut {
            path = parent;
        } else if is_full && depth != 0 {
            path = self.child(self.starts[&root], Step::LeftOut);
        } else if depth >= MAX_STEPS {
            path = self.child(parent, Step::LeftOut);
        }
        self.child(path, step)
    }

    fn child(&mut self, parent: PathId, step: Step) -> PathId {
        *self.children.entry((parent, step)).or_insert_with(|| {
            let PathNode { root, depth, .. } = self.nodes[parent as usize];
            self.nodes.push(PathNode { parent, step, root, depth: depth + 1, blocks: 0, is_linked: false });
            self.nodes.len() as PathId - 1
        })
    }

    fn node(&self, path: PathId) -> &PathNode {
        &self.nodes[path as usize]
    }

    /// A path and those that it extends, without its start.
    fn steps_back(&self, path: PathId) -> impl Iterator<Item = PathId> {
        let paths = std::iter::successors(Some(path), |&path| Some(self.node(path).parent));
        paths.take_while(|&path| self.node(path).step != Step::Start)
    }

    pub fn count_blocks(&mut self, path: PathId, blocks: i64) {
        self.nodes[path as usize].blocks += blocks;
    }

    /// The number of a path's root.
    pub fn root_of(&self, path: PathId) -> u32 {
        self.node(path).root
    }

    /// How many paths there are. Each is numbered above its parent.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// The path without its last step, if it has any.
    pub fn parent(&self, path: PathId) -> Option<PathId> {
        Some(self.node(path).parent).filter(|&parent| parent != path)
    }

    fn last_step(&self, path: PathId, tree: &CallTree) -> PathStep {
        let PathNode { step, blocks, is_linked, .. } = *self.node(path);
        let kind = if let Step::Kind(kind) = step { Some(block_kind(tree, self.kinds.get(kind))) } else { None };
        PathStep { kind, blocks, is_linked }
    }

    /// A path's last step, or its root if it has none.
    pub fn last_of(&self, path: PathId, tree: &CallTree) -> HolderKind {
        match self.parent(path) {
            Some(_) => HolderKind::Step(self.last_step(path, tree)),
            None => HolderKind::Root(self.roots.get(self.root_of(path)).clone()),
        }
    }

    pub fn describe(&self, path: PathId, amount: Amount, tree: &CallTree) -> HeldPath {
        let mut steps: Vec<_> = self.steps_back(path).map(|path| self.last_step(path, tree)).collect();
        steps.reverse();
        HeldPath { root: self.roots.get(self.root_of(path)).clone(), steps, amount }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::RootClass;

    fn follow(kinds: impl IntoIterator<Item = u32>) -> Vec<Option<u32>> {
        let mut tree = PathTree::default();
        let mut path = tree.start(Root::of_class(RootClass::Global));
        for kind in kinds {
            path = tree.extend(path, kind);
        }
        let kind = |path| if let Step::Kind(kind) = tree.node(path).step { Some(kind) } else { None };
        tree.steps_back(path).map(kind).collect::<Vec<_>>().into_iter().rev().collect()
    }

    #[test]
    fn repeated_kinds_fold_and_a_long_path_keeps_both_its_ends() {
        assert_eq!(follow([1, 2, 2, 2, 3, 2, 3, 4]), [1, 2, 3, 4].map(Some));
        assert_eq!(follow(0..500), (0..9).map(Some).chain([None, Some(499)]).collect::<Vec<_>>());
    }
}
