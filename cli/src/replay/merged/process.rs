//! Many ended processes of one kind, as one.

use super::heap::MergedHeap;
use super::levels::Levels;
use super::stacks::MergedStacks;
use crate::model::rss_parts::RssShares;
use crate::replay::process::{Ended, MAX_LAUNCHES, MAX_LOSSES, ProcessFacts, ProcessSummary};
use crate::replay::scanned::ProcessScans;
use crate::replay::series::{PeakRss, RssHistory};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::StackId;
use track_format::process::{Origin, ProcessStart, RunId};

const MAX_MARKS: usize = 1000;
const OTHER_PROGRAMS: &[u8] = b"other programs";
/// The end of a sentence about the scan of the merged processes.
const SCANS_DROPPED: &str = "is not kept by a live view; `tracker report` has it";

/// What processes must share to be merged.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProcessKind {
    trace: usize,
    run: RunId,
    /// `None` stands for any.
    executable: Option<Vec<u8>>,
    is_forked: bool,
    ended: u8,
    sample_bytes: u64,
}

impl ProcessKind {
    pub fn of(ProcessFacts { key, run, start, ended, .. }: &ProcessFacts) -> Self {
        Self {
            trace: key.0,
            run: *run,
            executable: Some(start.executable.clone()),
            is_forked: matches!(start.origin, Origin::Fork(_)),
            ended: *ended as u8,
            sample_bytes: start.sample_bytes,
        }
    }

    pub fn of_any_program(self) -> Self {
        Self { executable: None, ..self }
    }
}

pub(crate) struct MergedProcess {
    pub facts: ProcessFacts,
    stacks: MergedStacks,
    heaps: Vec<MergedHeap>,
    positions: HashMap<String, usize>,
    peak_rss: Option<PeakRss>,
    rss: Levels<RssShares>,
}

impl MergedProcess {
    /// An empty sum, which takes the key of its first member and its place in the family.
    pub fn new(first: &ProcessFacts, kind: &ProcessKind) -> Self {
        debug_assert!(first.ended != Ended::Running);
        let mut start = ProcessStart { pid: 0, ..first.start.clone() };
        start.command.truncate(1);
        if kind.executable.is_none() {
            start.command = vec![OTHER_PROGRAMS.to_vec()];
        }
        let &ProcessFacts { run, key, parent, start_us, end_us, ended, opened_after, window_us, .. } = first;
        let facts = ProcessFacts { run, key, parent, start, start_us, end_us, ended, ..ProcessFacts::default() };
        let facts = ProcessFacts { trace: first.trace.clone(), opened_after, window_us, ..facts };
        let (stacks, heaps, positions, peak_rss, rss) = Default::default();
        Self { facts, stacks, heaps, positions, peak_rss, rss }
    }

    /// Adds a process, and gives the merged number of each of its stacks.
    pub fn absorb(&mut self, process: &ProcessSummary) -> Vec<StackId> {
        let stacks = self.stacks.absorb(&process.stacks);
        for heap in &process.heaps {
            let position = *self.positions.entry_ref(&heap.name).or_insert_with(|| {
                self.heaps.push(MergedHeap::like(heap));
                self.heaps.len() - 1
            });
            self.heaps[position].absorb(heap, &stacks);
        }
        if let Some(resident) = process.resident() {
            self.rss.add(resident.points.iter().copied());
        }
        self.keep_highest_rss(process);
        self.add_facts(&process.facts);
        if let Some(scans) = &process.stacks.scans {
            let failure = (scans.last.is_some() || scans.failure.is_some()).then(|| SCANS_DROPPED.to_owned());
            let known = &mut Arc::make_mut(&mut self.stacks.table).scans;
            if known.is_none() || failure.is_some() {
                *known = Some(Arc::new(ProcessScans { failure, skipped: scans.skipped, ..ProcessScans::default() }));
            }
        }
        stacks
    }

    fn keep_highest_rss(&mut self, process: &ProcessSummary) {
        let (sum, facts) = (&mut self.facts, &process.facts);
        let peak = process.resident().and_then(|resident| resident.peak);
        let own_bytes = self.peak_rss.iter().chain(&peak).map(|peak| peak.own_bytes).max().unwrap_or(0);
        if facts.peak_rss_bytes > sum.peak_rss_bytes {
            (sum.peak_rss_bytes, sum.rss_parts) = (facts.peak_rss_bytes, facts.rss_parts);
            (sum.rss_doubt_bytes, sum.most_held_bytes) = (facts.rss_doubt_bytes, facts.most_held_bytes);
            self.peak_rss = peak.or(self.peak_rss);
        }
        self.peak_rss = self.peak_rss.map(|peak| PeakRss { own_bytes, ..peak });
    }

    fn add_facts(&mut self, facts: &ProcessFacts) {
        let sum = &mut self.facts;
        if facts.start_us < sum.start_us {
            (sum.start_us, sum.start.unix_time_us) = (facts.start_us, facts.start.unix_time_us);
        }
        sum.end_us = sum.end_us.max(facts.end_us);
        sum.missed_allocations |= facts.missed_allocations;
        sum.paused_us = sum.paused_us.max(facts.paused_us);
        sum.launches.extend(facts.launches.iter().take(MAX_LAUNCHES - sum.launches.len()).cloned());
        sum.marks.extend(facts.marks.iter().take(MAX_MARKS - sum.marks.len()).cloned());
        for loss in &facts.losses {
            if sum.losses.len() < MAX_LOSSES && !sum.losses.contains(loss) {
                sum.losses.push(loss.clone());
            }
        }
        sum.unmatched_frees += facts.unmatched_frees;
        sum.misuse.absorb(&facts.misuse);
        sum.transfers += facts.transfers;
        sum.gpu.absorb(&facts.gpu);
        if let Some(compared) = facts.unwinders {
            let sum = sum.unwinders.get_or_insert_default();
            sum.stacks = sum.stacks.saturating_add(compared.stacks);
            sum.differences = sum.differences.saturating_add(compared.differences);
        }
    }

    pub fn summary(&self) -> ProcessSummary {
        let mut heaps: Vec<_> = self.heaps.iter().map(MergedHeap::summary).collect();
        heaps[0].timeline.resident = Some(Arc::new(RssHistory { peak: self.peak_rss, points: self.rss.points() }));
        ProcessSummary { facts: self.facts.clone(), stacks: Arc::clone(&self.stacks.table), heaps }
    }
}
