//! A profile together with the parts that it is the sum of, so that a page can regroup them without a replay.

use super::grid::TimeGrid;
use super::interval_matrix::IntervalMatrix;
use super::observer::StackTimelines;
use crate::model::figures::Figures;
use crate::model::ids::{NodeId, ProcessKey};
use crate::profile::{
    Findings, Part, ProcessHeaps, ProcessRise, Profile, ProfileOptions, Report, Suppressed, name_stacks,
};
use crate::replay::{HeapSummary, ProcessSummary, Snapshot};
use crate::symbols::Symbolizer;
use anyhow::Result;
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::ThreadId;

pub struct Breakdown {
    pub profile: Profile,
    pub threads: Vec<ThreadLabel>,
    pub parts: Vec<BreakdownPart>,
    /// The time of each process's own peak.
    pub peaks_us: Vec<u64>,
    /// Each account's stack, and its position in `threads`. `layers` and `flows` use these account numbers.
    pub accounts: Vec<(NodeId, u32)>,
    pub layers: TimeGrid,
    pub flows: Option<IntervalMatrix>,
}

pub struct ThreadLabel {
    pub process: usize,
    pub id: ThreadId,
    pub label: String,
}

/// The blocks of one stack, thread and name.
pub struct BreakdownPart {
    pub node: NodeId,
    pub thread: u32,
    pub name: Option<Arc<str>>,
    /// The figures, with its share of its own process's peak.
    pub figures: Figures,
    /// The bytes of its survivors that were never freed.
    pub lasting_bytes: i64,
    pub(crate) short_lived: i64,
    /// How its stack keeps growing in its process. Only one part of that stack and process has it.
    pub(crate) rises: Vec<ProcessRise>,
}

impl Breakdown {
    /// Builds the profile and its parts. `all_timelines` has an entry for each of the snapshot's processes.
    pub(crate) fn with_findings(
        snapshot: &Snapshot,
        all_timelines: &[&StackTimelines],
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Findings)> {
        let named = name_stacks(&snapshot.processes, symbolizer, &options.plumbing);
        let suppressed = Suppressed::find(snapshot, &named, &options.suppressions);
        let matched = options.filter.as_ref().map(|filter| named.matching(filter));
        let (mut threads, mut parts, mut accounts) = (Vec::new(), Vec::new(), Vec::new());
        let mut rows = Vec::new();
        let duration_us = snapshot.processes.iter().map(|process| process.facts.end_us).max().unwrap_or(0);
        let (mut layers, mut flows) = (TimeGrid::new(snapshot, duration_us), None);
        let has_all_flows = all_timelines.iter().all(|timelines| !timelines.is_folded);

        for (position, (process, timelines)) in snapshot.processes.iter().zip(all_timelines).enumerate() {
            let cuts = timelines.cuts.as_ref().filter(|_| has_all_flows);
            let (Some(heap), Some(timelines)) = (process.heap(&options.heap), timelines.heap(&options.heap)) else {
                layers.flows.0.extend(cuts.map(|cuts| (cuts.clone(), Default::default())));
                continue;
            };
            let mut positions = HashMap::new();
            let mut place = |stack, id| {
                let node = named.nodes[position][stack as usize];
                matched.as_ref().is_none_or(|matched| matched[node as usize].is_some()).then(|| {
                    let add = || {
                        threads.push(ThreadLabel { process: position, id, label: process.facts.thread_label(id) });
                        threads.len() as u32 - 1
                    };
                    (node, *positions.entry(id).or_insert_with(add))
                })
            };
            for row in &heap.rows {
                let Some((node, thread)) = place(row.stack, row.thread) else { continue };
                let (figures, _) = suppressed.figures(position, row);
                let lasting = timelines.lasting.get(&(row.stack, row.thread, row.name.clone()));
                // A process that was gone when the window closed, or before it opened, has no survivors at all.
                let lasting_bytes = lasting.map_or(0, |bytes| bytes.round() as i64).min(figures.survivor_bytes);
                let (name, short_lived) = (row.name.clone(), heap.shapes.short_lived(row.account));
                parts.push(BreakdownPart {
                    node,
                    thread,
                    name,
                    figures,
                    lasting_bytes,
                    short_lived,
                    rises: Vec::new(),
                });
                rows.push(Part::Row(position as u32, row.account));
            }
            let mut renumber = |&(stack, thread)| {
                accounts.push(place(stack, thread)?);
                Some(accounts.len() as u32 - 1)
            };
            let numbers: Vec<_> = timelines.owners.iter().map(&mut renumber).collect();
            let number = |account: u32| numbers[account as usize];
            layers.add(&process.facts, &timelines.levels, number);
            layers.add_merged(&timelines.merged, number);
            layers.flows.0.extend(cuts.map(|cuts| (cuts.clone(), timelines.segments.renumbered(cuts, 0, number))));
            if let Some(own) = timelines.flows.as_ref().filter(|_| has_all_flows) {
                flows.get_or_insert_with(|| IntervalMatrix::new(duration_us)).absorb(own, number);
            }
        }

        let peaks =
            snapshot.processes.iter().map(|process| process.heap(&options.heap).map_or(0, |heap| heap.peak.time_us));
        let (Report { profile, mut findings }, _) = Report::of_named(snapshot, named, symbolizer, options)?;
        findings.details.rows = rows;
        findings.process_heaps =
            snapshot.processes.iter().enumerate().map(|(at, process)| heaps_of(at, process, &suppressed)).collect();
        share_out(&findings.rises, &mut parts, |part| {
            snapshot.processes[threads[part.thread as usize].process].facts.key
        });
        Ok((Self { profile, threads, parts, peaks_us: peaks.collect(), accounts, layers, flows }, findings))
    }
}

fn heaps_of(position: usize, process: &ProcessSummary, suppressed: &Suppressed) -> ProcessHeaps {
    let totals = |heap: &HeapSummary| {
        (heap.name.clone(), Figures { peak_bytes: heap.peak.bytes, ..suppressed.totals(position, heap).0 })
    };
    ProcessHeaps { lasting_name: process.facts.lasting_name(), heaps: process.heaps.iter().map(totals).collect() }
}

/// Gives each rise to the first part of its process and stack.
fn share_out(rises: &[ProcessRise], parts: &mut [BreakdownPart], process_of: impl Fn(&BreakdownPart) -> ProcessKey) {
    let mut waiting = HashMap::<_, Vec<_>>::new();
    for rise in rises {
        waiting.entry((rise.process, rise.stack.node)).or_default().push(*rise);
    }
    for part in parts {
        part.rises = waiting.remove(&(process_of(part), part.node)).unwrap_or_default();
    }
}
