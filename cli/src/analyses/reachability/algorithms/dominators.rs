//! Finds what each block retains. A block dominates another if every path from the roots to that one passes it.
//!
//! This is Lengauer and Tarjan's algorithm with path compression, which takes O(m log n) on any graph. The simpler
//! Semi-NCA is quadratic where a long list ends in a table of blocks that a root holds too.

use crate::model::graph::{Graph, NO_VERTEX, Vertex};

/// The reached blocks and the roots, in an order in which each is followed by all that it dominates.
pub struct DominatorTree {
    /// Each vertex, with the position at which those that it dominates end.
    entries: Vec<(Vertex, u32)>,
    /// The weight of the entries before each position.
    weight_before: Vec<u64>,
}

impl DominatorTree {
    /// `roots` has the blocks that each root points to. Root `r` of `n` blocks is the vertex `n + r`, and weighs nothing.
    pub fn new(blocks: &Graph, roots: &Graph, weight: impl Fn(Vertex) -> u64) -> Self {
        let search = DepthFirst::of(blocks, roots);
        let dominators = immediate_dominators(search.parents, &search.predecessors);
        drop(search.predecessors);

        // A dominator has a lower number than those that it dominates.
        let mut sizes = vec![1_u32; dominators.len()];
        for number in (1..dominators.len()).rev() {
            sizes[dominators[number] as usize] += sizes[number];
        }
        let mut entries = vec![(NO_VERTEX, 0); dominators.len() - 1];
        // Once a vertex is placed, its size gives way to the position of its next child.
        let mut next_child = sizes;
        next_child[0] = 0;
        for number in 1..dominators.len() {
            let size = next_child[number];
            let position = next_child[dominators[number] as usize];
            next_child[dominators[number] as usize] += size;
            next_child[number] = position + 1;
            entries[position as usize] = (search.vertices[number], position + size);
        }
        drop((dominators, next_child, search.vertices));

        let mut weight_before = Vec::with_capacity(entries.len() + 1);
        let mut total = 0_u64;
        weight_before.push(total);
        for &(vertex, _) in &entries {
            if (vertex as usize) < blocks.node_count() {
                total = total.saturating_add(weight(vertex));
            }
            weight_before.push(total);
        }
        Self { entries, weight_before }
    }

    /// For each of `count` sets, the weight of its members and of all that one of them dominates, each counted once.
    /// `sets_of` gives the sets that a vertex is in.
    pub fn retained<Sets: IntoIterator<Item = usize>>(
        &self,
        count: usize,
        sets_of: impl Fn(Vertex) -> Sets,
    ) -> Vec<u64> {
        let mut retained = vec![0; count];
        let mut counted_until = vec![0; count];
        for (position, &(vertex, end)) in self.entries.iter().enumerate() {
            for set in sets_of(vertex) {
                if counted_until[set] as usize <= position {
                    counted_until[set] = end;
                    retained[set] += self.weight_before[end as usize] - self.weight_before[position];
                }
            }
        }
        retained
    }
}

/// The vertices as a depth-first search numbers them. Number 0 is an added vertex that points to every root.
struct DepthFirst {
    vertices: Vec<Vertex>,
    parents: Vec<u32>,
    /// The edges that are not in the search's tree, backwards and by numbers.
    predecessors: Graph,
}

impl DepthFirst {
    fn of(blocks: &Graph, roots: &Graph) -> Self {
        let first_root = blocks.node_count() as Vertex;
        let count = blocks.node_count() + roots.node_count();
        let successors = |vertex: Vertex| match vertex.checked_sub(first_root) {
            Some(root) => roots.successors(root),
            None => blocks.successors(vertex),
        };
        let mut numbers = vec![0_u32; count];
        let mut vertices = Vec::with_capacity(count + 1);
        let mut parents = Vec::with_capacity(count + 1);
        vertices.push(NO_VERTEX);
        parents.push(0);
        let mut other_edges = Vec::new();
        // The edges still to follow: the number of the source, and the target.
        let mut pending: Vec<(u32, Vertex)> = roots.nodes().map(|root| (0, first_root + root)).collect();
        while let Some((source, vertex)) = pending.pop() {
            if numbers[vertex as usize] != 0 {
                other_edges.push((numbers[vertex as usize], source));
                continue;
            }
            let number = vertices.len() as u32;
            numbers[vertex as usize] = number;
            vertices.push(vertex);
            parents.push(source);
            for &target in successors(vertex).iter().rev() {
                match numbers[target as usize] {
                    0 => pending.push((number, target)),
                    known => other_edges.push((known, number)),
                }
            }
        }
        drop((numbers, pending));
        let predecessors = Graph::from_edges(vertices.len(), |add| {
            for &(target, source) in &other_edges {
                add(target, source);
            }
        });
        Self { vertices, parents, predecessors }
    }
}

/// A vertex in the forest of those that have been processed. One look at memory gives all three fields.
#[derive(Clone, Copy)]
struct Link {
    ancestor: u32,
    /// The vertex with the lowest semidominator on the way to `ancestor`, and that semidominator.
    best: u32,
    best_semi: u32,
}

/// The number of each vertex's immediate dominator.
fn immediate_dominators(parents: Vec<u32>, predecessors: &Graph) -> Vec<u32> {
    let count = parents.len();
    let mut links: Vec<_> =
        (0..).zip(parents).map(|(own, ancestor)| Link { ancestor, best: own, best_semi: own }).collect();
    // Until its turn, a vertex's entry heads the list of those whose semidominator it is; then it links such a list;
    // at last it is the dominator, or a vertex that has the same one.
    let mut dominators = vec![NO_VERTEX; count];
    let mut is_final = vec![true; count];
    let mut path = Vec::new();
    for number in (0..count as u32).rev() {
        let mut waiting = dominators[number as usize];
        while waiting != NO_VERTEX {
            let lowest = evaluate(&mut links, waiting, number, &mut path);
            is_final[waiting as usize] = lowest.best_semi >= number;
            let dominator = if lowest.best_semi >= number { number } else { lowest.best };
            waiting = std::mem::replace(&mut dominators[waiting as usize], dominator);
        }
        if number == 0 {
            break;
        }
        let mut semi = links[number as usize].ancestor;
        for &source in predecessors.successors(number) {
            semi = semi.min(if source <= number {
                source
            } else {
                evaluate(&mut links, source, number, &mut path).best_semi
            });
        }
        links[number as usize].best_semi = semi;
        dominators[number as usize] = std::mem::replace(&mut dominators[semi as usize], number);
    }
    for number in 1..count {
        if !is_final[number] {
            dominators[number] = dominators[dominators[number] as usize];
        }
    }
    dominators
}

/// Links a vertex straight to its nearest ancestor that is numbered `current` or lower, and gives that link.
#[inline]
fn evaluate(links: &mut [Link], vertex: u32, current: u32, path: &mut Vec<u32>) -> Link {
    let mut top = vertex;
    while links[top as usize].ancestor > current {
        path.push(top);
        top = links[top as usize].ancestor;
    }
    let mut above = links[top as usize];
    while let Some(below) = path.pop() {
        let link = &mut links[below as usize];
        if above.best_semi < link.best_semi {
            *link = above;
        }
        link.ancestor = above.ancestor;
        above = *link;
    }
    above
}
