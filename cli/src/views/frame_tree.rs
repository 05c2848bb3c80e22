//! A tree of stacks with one frame in each node, as the web page and the exports need it.

use hashbrown::HashMap;
use std::hash::Hash;

/// A node of a [`FrameTree`], which stands for the path from the root to it. It is numbered above its parent.
pub type PathId = u32;
/// A distinct frame of a [`FrameTree`]. Frames are numbered from 0, in the order in which they were added.
pub type LabelId = u32;

/// The empty path.
pub const ROOT: PathId = 0;

/// A tree in which equal frames are kept once, and equal stacks are one path. `L` is what a frame is known by.
pub struct FrameTree<L> {
    labels: Vec<L>,
    /// The parent and the frame of each node.
    nodes: Vec<(PathId, LabelId)>,
    label_ids: HashMap<L, LabelId>,
    children: HashMap<(PathId, LabelId), PathId>,
}

impl<L: Clone + Eq + Hash> FrameTree<L> {
    pub fn new() -> Self {
        Self { labels: Vec::new(), nodes: vec![(ROOT, 0)], label_ids: HashMap::new(), children: HashMap::new() }
    }

    /// The id of a frame, which is added if it is new.
    pub fn intern(&mut self, label: L) -> LabelId {
        *self.label_ids.entry(label).or_insert_with_key(|label| {
            self.labels.push(label.clone());
            self.labels.len() as LabelId - 1
        })
    }

    /// The path that continues `parent` with a frame. It is added if it is new.
    pub fn child(&mut self, parent: PathId, label: LabelId) -> PathId {
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.nodes.push((parent, label));
            self.nodes.len() as PathId - 1
        })
    }

    /// The count of nodes, with the root.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// All distinct frames, by [`LabelId`].
    pub fn labels(&self) -> &[L] {
        &self.labels
    }

    pub fn parent(&self, path: PathId) -> PathId {
        self.nodes[path as usize].0
    }

    /// The id of a path's innermost frame.
    pub fn label_id(&self, path: PathId) -> LabelId {
        self.nodes[path as usize].1
    }

    /// A path's innermost frame.
    pub fn label(&self, path: PathId) -> &L {
        &self.labels[self.label_id(path) as usize]
    }

    /// The frames of a path, from the innermost outwards.
    pub fn innermost_first(&self, mut path: PathId) -> Vec<LabelId> {
        let mut labels = Vec::new();
        while path != ROOT {
            labels.push(self.label_id(path));
            path = self.parent(path);
        }
        labels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_stacks_are_one_path() {
        let mut tree = FrameTree::new();
        let paths = [["main", "parse"], ["main", "main"], ["main", "parse"]].map(|stack| {
            let labels = stack.map(|name| tree.intern(name));
            labels.into_iter().fold(ROOT, |path, label| tree.child(path, label))
        });
        assert_eq!(paths, [2, 3, 2]);
        assert_eq!(tree.labels(), ["main", "parse"]);
        assert_eq!(tree.innermost_first(paths[0]), [1, 0]);
    }
}
