//! What moves between host and GPU, in all heaps at once.

use super::grouping::{GroupBy, site_of_frame};
use super::naming::NamedStacks;
use super::site::{Site, Stack};
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::heap_kind::{HeapKind, MALLOC};
use crate::model::ids::NodeId;
use crate::replay::Snapshot;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The blocks of one heap, one name and one site, if any of them was moved or faulted on.
#[derive(Debug, Clone)]
pub struct Traffic {
    pub heap: String,
    pub name: Option<Arc<str>>,
    /// The site, of whose figures only [`Figure::TRAFFIC`] are filled in.
    pub site: Site,
}

/// The traffic of the `chosen` heap, or for malloc, of all but those that are only the host's end of a copy.
pub(crate) fn traffic_of(
    snapshot: &Snapshot,
    named: &NamedStacks,
    chosen: &str,
    keeps: impl Fn(NodeId) -> bool,
) -> Vec<Traffic> {
    let mut found = BTreeMap::new();
    let processes = snapshot.processes.iter().zip(&named.nodes);
    for (process, nodes) in processes.filter(|(process, _)| process.facts.gpu.has_started()) {
        let is_host = |kind| matches!(kind, HeapKind::Malloc | HeapKind::Mmap | HeapKind::Pinned);
        let heaps =
            process.heaps.iter().filter(|it| if chosen == MALLOC { !is_host(it.kind) } else { it.name == chosen });
        for (heap, row) in heaps.flat_map(|heap| heap.rows.iter().map(move |row| (heap, row))) {
            let (node, mut figures) = (nodes[row.stack as usize], Figures::default());
            for figure in Figure::TRAFFIC {
                figures[figure] = row.figures[figure];
            }
            if figures.is_zero() || !keeps(node) {
                continue;
            }
            let frames = || named.tree.frames_of(node);
            let site = site_of_frame(frames().find(|it| !it.plumbing).or_else(|| frames().next()), GroupBy::Site);
            let site = found.entry((&heap.name, &row.name, site.id.clone())).or_insert(site);
            site.figures += figures;
            site.stacks.push(Stack { node, figures, errors: Variances::default() });
        }
    }
    found.into_iter().map(|((heap, name, _), site)| Traffic { heap: heap.clone(), name: name.clone(), site }).collect()
}
