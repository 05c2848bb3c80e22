//! Sorts the lost blocks under their owners: the blocks and cycles that no other lost block leads to.

use crate::model::graph::{Graph, Vertex};

/// An owner, and the lost blocks that it leads to. A block that several owners lead to is in the group of one.
pub struct LostGroup<'a> {
    /// One block that nothing points to, or all the blocks of a cycle.
    pub owners: &'a [Vertex],
    /// The other blocks, all of which a lost block points to.
    pub held: &'a [Vertex],
}

impl LostGroup<'_> {
    pub fn is_cycle(&self) -> bool {
        self.owners.len() > 1
    }
}

/// Shows every lost block once. The graph has no edge from a block to itself, nor from one that is not lost to one that is.
pub fn for_each_lost_group(graph: &Graph, is_lost: impl Fn(Vertex) -> bool, mut visit: impl FnMut(LostGroup)) {
    let mut open: Vec<bool> = graph.nodes().map(is_lost).collect();
    let mut is_pointed_to = vec![false; open.len()];
    for block in graph.nodes().filter(|&block| open[block as usize]) {
        for &target in graph.successors(block) {
            is_pointed_to[target as usize] = true;
        }
    }
    let mut found = Vec::new();
    for block in graph.nodes() {
        if open[block as usize] && !is_pointed_to[block as usize] {
            flood_from(graph, block, &mut open, &mut found);
            visit(LostGroup { owners: &found[..1], held: &found[1..] });
        }
    }
    if !open.contains(&true) {
        return;
    }

    // Only cycles lead to what is left. A flood never reaches the start of a later one, so a start that no later start
    // reaches lies on a cycle that nothing else leads to.
    let mut unflooded = open.clone();
    let mut starts = Vec::new();
    for block in graph.nodes() {
        if unflooded[block as usize] {
            flood_from(graph, block, &mut unflooded, &mut found);
            starts.push(block);
        }
    }
    let reversed = Graph::from_edges(open.len(), |add| {
        for block in graph.nodes().filter(|&block| open[block as usize]) {
            for &target in graph.successors(block) {
                add(target, block);
            }
        }
    });
    for &start in starts.iter().rev() {
        if open[start as usize] {
            flood_from(&reversed, start, &mut open, &mut found);
            let members = found.len();
            flood(graph, &mut open, &mut found);
            visit(LostGroup { owners: &found[..members], held: &found[members..] });
        }
    }
}

/// Makes `found` the start and the open blocks that it leads to, and closes them.
fn flood_from(graph: &Graph, start: Vertex, open: &mut [bool], found: &mut Vec<Vertex>) {
    open[start as usize] = false;
    found.clear();
    found.push(start);
    flood(graph, open, found);
}

/// Adds to `found` the open blocks that it leads to, and closes them.
fn flood(graph: &Graph, open: &mut [bool], found: &mut Vec<Vertex>) {
    let mut next = 0;
    while let Some(&block) = found.get(next) {
        next += 1;
        for &target in graph.successors(block) {
            if std::mem::take(&mut open[target as usize]) {
                found.push(target);
            }
        }
    }
}
