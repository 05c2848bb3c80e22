//! Finds the blocks that roots lead to, and a shortest path to each.

use crate::model::graph::{BATCH, Graph, NO_VERTEX, Vertex};

/// A breadth-first search that roots join in rounds. A block belongs to the first round that reaches it.
///
/// Roots are numbered after the blocks: root `r` of a graph of `n` blocks is the vertex `n + r`.
pub struct Marking<'a> {
    graph: &'a Graph,
    /// For each block, the block or root by which it was reached.
    parents: Vec<Vertex>,
    /// The reached blocks, each after its parent.
    order: Vec<Vertex>,
    /// How many of `order` have had their edges followed.
    followed: usize,
}

impl<'a> Marking<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let count = graph.node_count();
        Self { graph, parents: vec![NO_VERTEX; count], order: Vec::with_capacity(count), followed: 0 }
    }

    pub fn block_count(&self) -> Vertex {
        self.parents.len() as Vertex
    }

    /// Lets a root point to a block.
    pub fn hold(&mut self, root: u32, block: Vertex) {
        self.reach(self.block_count() + root, block);
    }

    #[inline]
    fn reach(&mut self, parent: Vertex, block: Vertex) {
        if !self.is_reached(block) {
            self.parents[block as usize] = parent;
            self.order.push(block);
        }
    }

    /// Ends a round: reaches all that the blocks so far lead to.
    pub fn spread(&mut self) {
        while self.followed < self.order.len() {
            let batch = self.followed..self.order.len().min(self.followed + BATCH);
            self.followed = batch.end;
            self.graph.preload_edges(self.order[batch.clone()].iter().copied(), &self.parents);
            for position in batch {
                let block = self.order[position];
                for &target in self.graph.successors(block) {
                    self.reach(block, target);
                }
            }
        }
    }

    #[inline]
    pub fn is_reached(&self, block: Vertex) -> bool {
        self.parents[block as usize] != NO_VERTEX
    }

    /// The block or root before a reached block on its path.
    pub fn parent(&self, block: Vertex) -> Vertex {
        self.parents[block as usize]
    }

    /// The reached blocks, each after its parent.
    pub fn order(&self) -> &[Vertex] {
        &self.order
    }
}
