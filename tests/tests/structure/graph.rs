//! Finds cycles, and uses against the order of layers, among the modules of each folder.

use crate::modules::{Crate, Use};
use crate::paths::Segments;
use std::collections::{BTreeMap, BTreeSet};

/// The node for the items in a folder's own `mod.rs` or `lib.rs`.
const OWN_ITEMS: &str = "(own items)";
/// How many places are printed for one edge.
const PLACES_SHOWN: usize = 3;

/// The uses among the modules of one folder. A use by or of anything deeper counts for the module that contains it.
#[derive(Default)]
struct Graph {
    /// The places at which the first node uses the second.
    edges: BTreeMap<(String, String), BTreeSet<String>>,
}

impl Graph {
    /// The nodes that one or more edges lead to from `start`.
    fn reachable(&self, start: &str) -> BTreeSet<&str> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![start];
        while let Some(node) = pending.pop() {
            for (from, to) in self.edges.keys() {
                if from == node && reached.insert(to.as_str()) {
                    pending.push(to);
                }
            }
        }
        reached
    }

    /// Each largest set of nodes that all reach each other.
    fn cycles(&self) -> BTreeSet<Vec<&str>> {
        let reach: BTreeMap<_, _> = self.edges.keys().map(|(from, _)| (from.as_str(), self.reachable(from))).collect();
        let mut cycles = BTreeSet::new();
        for (node, reached) in &reach {
            if reached.contains(node) {
                let leads_back = |other: &&str| reach.get(other).is_some_and(|reached| reached.contains(node));
                cycles.insert(reached.iter().copied().filter(leads_back).collect());
            }
        }
        cycles
    }

    /// Lists the edges that `wanted` picks, with their places.
    fn describe(&self, wanted: impl Fn(&str, &str) -> bool) -> String {
        let mut text = String::new();
        for ((from, to), places) in self.edges.iter().filter(|((from, to), _)| wanted(from, to)) {
            text += &format!("\n  {from} -> {to}");
            for place in places.iter().take(PLACES_SHOWN) {
                text += &format!("\n      {place}");
            }
            if places.len() > PLACES_SHOWN {
                text += &format!("\n      and {} more", places.len() - PLACES_SHOWN);
            }
        }
        text
    }
}

/// The graph of each folder. A use is an edge in the deepest folder that holds both its ends.
fn graphs(tree: &Crate) -> BTreeMap<Segments, Graph> {
    let mut graphs: BTreeMap<Segments, Graph> = BTreeMap::new();
    for Use { from, to, place } in tree.uses() {
        let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
        let node = |path: &Segments| path.get(shared).map_or(OWN_ITEMS, String::as_str).to_owned();
        let graph = graphs.entry(from[..shared].to_vec()).or_default();
        graph.edges.entry((node(&from), node(&to))).or_default().insert(place);
    }
    graphs
}

/// Describes each cycle: a line that names its folder and modules, and then its edges.
pub fn cycles(tree: &Crate) -> Vec<String> {
    let mut faults = Vec::new();
    for (path, graph) in graphs(tree) {
        let mut folder = tree.folder().to_owned();
        folder.extend(path);
        for nodes in graph.cycles() {
            let edges = graph.describe(|from, to| nodes.contains(&from) && nodes.contains(&to));
            faults.push(format!("a cycle in {}: {}{edges}", folder.display(), nodes.join(", ")));
        }
    }
    faults
}

/// Describes the top-level modules that are none of the `layers`, and the uses of a layer by an earlier one.
pub fn layer_faults(tree: &Crate, layers: &[&str]) -> Vec<String> {
    let mut faults = Vec::new();
    let strangers: Vec<_> = tree.top_level_modules().filter(|name| !layers.contains(name)).collect();
    if !strangers.is_empty() {
        faults.push(format!("in no layer: {}", strangers.join(", ")));
    }
    let rank = |name: &str| layers.iter().position(|&layer| layer == name);
    let top_level = graphs(tree).remove(&Segments::new()).unwrap_or_default();
    let edges = top_level.describe(|from, to| matches!((rank(from), rank(to)), (Some(from), Some(to)) if from < to));
    if !edges.is_empty() {
        faults.push(format!("each of {} may use only those before it:{edges}", layers.join(", ")));
    }
    faults
}
