//! What moves between host and GPU in all heaps at once, and warnings of what was not seen of it.

use super::grouping::site_of_frame;
use super::naming::Named;
use super::warnings::first_few;
use super::{GroupBy, HeapKind, NodeId, Profile, Site, Stack, Warning, WarningCode};
use crate::model::figures::{Errors, Figure, Figures};
use crate::model::units;
use crate::replay::{MALLOC, Snapshot};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use track_format::note::GpuStage;

/// The blocks of one heap, one name and one site, if any of them was moved or faulted on.
#[derive(Debug, Clone)]
pub struct Traffic {
    pub heap: String,
    pub name: Option<Arc<str>>,
    /// Of its figures, only [`Figure::TRAFFIC`] are filled in.
    pub site: Site,
}

impl Profile {
    /// Those in which the figure is not 0, the largest first.
    pub fn traffic_by(&self, figure: Figure) -> Vec<&Traffic> {
        let mut rows: Vec<_> = self.traffic.iter().filter(|row| row.site.figures[figure] != 0).collect();
        rows.sort_by_key(|row| Reverse(row.site.figures[figure]));
        rows
    }
}

/// Of the `chosen` heap, or for malloc, of all but those that are only the host's end of a copy.
pub(super) fn traffic(
    snapshot: &Snapshot,
    named: &Named,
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
            Figure::TRAFFIC.into_iter().for_each(|figure| figures[figure] = row.figures[figure]);
            if figures.is_zero() || !keeps(node) {
                continue;
            }
            let frames = || named.tree.frames_of(node);
            let site = site_of_frame(frames().find(|it| !it.plumbing).or_else(|| frames().next()), GroupBy::Site);
            let site = found.entry((&heap.name, &row.name, site.id.clone())).or_insert(site);
            site.figures += figures;
            site.stacks.push(Stack { node, figures, errors: Errors::default() });
        }
    }
    found.into_iter().map(|((heap, name, _), site)| Traffic { heap: heap.clone(), name: name.clone(), site }).collect()
}

pub(super) fn warnings(snapshot: &Snapshot) -> Vec<Warning> {
    let (mut missing, mut doubts) = (Vec::new(), Vec::new());
    for process in &snapshot.processes {
        let (gpu, label) = (&process.facts.gpu, || process.facts.label());
        for (is_missing, reason) in &gpu.troubles {
            if *is_missing { &mut missing } else { &mut doubts }.push(format!("{}: {reason}", label()));
        }
        let records = |count: u64| units::counted(count as i64, "record");
        if gpu.dropped_records != 0 {
            let count = records(gpu.dropped_records);
            missing.push(format!("{}: CUPTI dropped {count} of migrations and page faults", label()));
        }
        if gpu.overdue_records != 0 {
            let count = records(gpu.overdue_records);
            missing.push(format!("{}: {count} of migrations and page faults came too late to be placed", label()));
        }
        let has_managed = process.heaps.iter().any(|heap| heap.kind == HeapKind::Managed);
        if has_managed && process.facts.ended == super::Ended::Killed {
            missing.push(format!("{} was killed before its last migrations and page faults were written", label()));
        }
    }
    let reached = |stage| snapshot.processes.iter().any(|process| process.facts.gpu.stage == Some(stage));
    let cause = match [GpuStage::Started, GpuStage::Awaited, GpuStage::NoDriver].into_iter().find(|&it| reached(it)) {
        Some(GpuStage::Awaited) => Some("the program has not started CUDA"),
        Some(GpuStage::NoDriver) => Some("there is no NVIDIA driver (libcuda.so.1)"),
        Some(GpuStage::Started) | None => None,
    };
    doubts.extend(cause.map(|cause| format!("no GPU memory was recorded: {cause}")));
    first_few(WarningCode::Incomplete, missing).chain(first_few(WarningCode::Gpu, doubts)).collect()
}
