//! Cuts a snapshot down to one heap, so that a profile of each of many heaps does not go through all the others.

use crate::replay::{HeapSummary, ProcessSummary, Snapshot, Timeline};
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Where each heap of a snapshot is used.
pub(crate) struct HeapUsers<'a> {
    snapshot: &'a Snapshot,
    /// The first process with the heap and all that have rows in it, each with the heap's position there.
    users: HashMap<&'a str, Vec<(usize, usize)>>,
    /// The processes that stay so that the run still has several, and a scan, if it had.
    bystanders: Vec<usize>,
}

impl<'a> HeapUsers<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (position, process) in snapshot.processes.iter().enumerate() {
            for (heap_position, heap) in process.heaps.iter().enumerate() {
                let users = users.entry(heap.name.as_str()).or_default();
                if users.is_empty() || !heap.rows.is_empty() {
                    users.push((position, heap_position));
                }
            }
        }
        let scanned = snapshot.processes.iter().position(|process| process.last_scan().is_some());
        Self { snapshot, users, bystanders: (0..snapshot.processes.len().min(2)).chain(scanned).collect() }
    }

    /// A snapshot with the same figures for this heap, which must not be malloc's. What it says of the run is partial,
    /// and its timeline may be missing.
    pub fn narrowed_to(&self, heap: &str) -> Snapshot {
        let mut kept: BTreeMap<_, _> = self.bystanders.iter().map(|&position| (position, None)).collect();
        kept.extend(self.users[heap].iter().map(|&(position, heap)| (position, Some(heap))));
        let processes = kept.into_iter().map(|(position, heap)| narrowed(&self.snapshot.processes[position], heap));
        Snapshot { processes: processes.collect(), window: self.snapshot.window.clone(), ..Snapshot::default() }
    }
}

fn narrowed(process: &Arc<ProcessSummary>, heap: Option<usize>) -> Arc<ProcessSummary> {
    // Pointers lead through the blocks of every heap.
    if process.last_scan().is_some() {
        return Arc::clone(process);
    }
    let malloc = HeapSummary::empty_like(&process.heaps[0]);
    let without_timeline = |heap: usize| HeapSummary { timeline: Timeline::default(), ..process.heaps[heap].clone() };
    let heaps = [malloc].into_iter().chain(heap.map(without_timeline)).collect();
    Arc::new(ProcessSummary { facts: process.facts.clone(), stacks: Arc::clone(&process.stacks), heaps })
}
