//! A directed graph in two flat arrays, which takes four bytes for each node and each edge.

/// A node's position in a [`Graph`].
pub(crate) type Vertex = u32;

/// The value that stands for no node.
pub(crate) const NO_VERTEX: Vertex = Vertex::MAX;

/// How many nodes a search preloads at a time.
pub(crate) const BATCH: usize = 128;

/// Reads values only to bring them into the cache. No read waits for another, so their misses overlap.
#[inline]
pub(crate) fn preload(values: impl Iterator<Item = u32>) {
    std::hint::black_box(values.fold(0, |sum, value| sum ^ value));
}

/// The edges of every node, laid end to end. There are fewer than 2^32 of each.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// For each node, where its edges end in `targets`.
    ends: Vec<u32>,
    targets: Vec<Vertex>,
}

impl Graph {
    /// Sorts edges by their sources. `edges` is called twice, and must give the same pairs of source and target.
    pub fn from_edges(nodes: usize, edges: impl Fn(&mut dyn FnMut(Vertex, Vertex))) -> Self {
        let mut ends = vec![0; nodes];
        edges(&mut |source, _| ends[source as usize] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut targets = vec![0; total as usize];
        edges(&mut |source, target| {
            targets[ends[source as usize] as usize] = target;
            ends[source as usize] += 1;
        });
        Self { ends, targets }
    }

    pub fn node_count(&self) -> usize {
        self.ends.len()
    }

    pub fn edge_count(&self) -> usize {
        self.targets.len()
    }

    /// The numbers of all nodes.
    pub fn nodes(&self) -> std::ops::Range<Vertex> {
        0..self.ends.len() as Vertex
    }

    #[inline]
    pub fn successors(&self, node: Vertex) -> &[Vertex] {
        let start = if node == 0 { 0 } else { self.ends[node as usize - 1] };
        &self.targets[start as usize..self.ends[node as usize] as usize]
    }

    /// Preloads the first edges of some nodes, and what a search keeps of each of their targets.
    #[inline]
    pub fn preload_edges(&self, nodes: impl Iterator<Item = Vertex> + Clone, states: &[u32]) {
        preload(nodes.clone().map(|node| self.ends[node as usize]));
        preload(nodes.clone().filter_map(|node| self.successors(node).last().copied()));
        preload(nodes.flat_map(|node| self.successors(node).iter().take(8)).map(|&target| states[target as usize]));
    }

    /// Adds a node with these edges.
    pub fn push(&mut self, targets: impl IntoIterator<Item = Vertex>) {
        self.targets.extend(targets);
        self.ends.push(self.targets.len() as u32);
    }
}

/// Makes a graph of edges that mostly come in the order of their sources. Those are never copied.
#[derive(Default)]
pub(crate) struct GraphBuilder {
    /// Its last node is not yet closed, and so has no end.
    graph: Graph,
    out_of_order: Vec<(Vertex, Vertex)>,
}

impl GraphBuilder {
    #[inline]
    pub fn add(&mut self, source: Vertex, target: Vertex) {
        if (source as usize) < self.graph.ends.len() {
            return self.add_out_of_order(source, target);
        }
        self.graph.ends.resize(source as usize, self.graph.targets.len() as u32);
        self.graph.targets.push(target);
    }

    /// Adds an edge without taking it that those of lower sources have all been added.
    pub fn add_out_of_order(&mut self, source: Vertex, target: Vertex) {
        self.out_of_order.push((source, target));
    }

    pub fn edge_count(&self) -> usize {
        self.graph.targets.len() + self.out_of_order.len()
    }

    pub fn finish(self, nodes: usize) -> Graph {
        let Self { mut graph, out_of_order } = self;
        graph.ends.resize(nodes, graph.targets.len() as u32);
        if out_of_order.is_empty() {
            return graph;
        }
        Graph::from_edges(nodes, |add| {
            for source in graph.nodes() {
                for &target in graph.successors(source) {
                    add(source, target);
                }
            }
            for &(source, target) in &out_of_order {
                add(source, target);
            }
        })
    }
}
