//! The part of a page's data that only a trace can give: processes, threads, and what happened over time.

use super::figures::standard_errors;
use super::flows::FlowColumns;
use super::owners::{BlockOwners, ThreadData};
use super::pruning::PrunedStacks;
use super::series::{TimelineData, levels};
use crate::analyses::timelines::Breakdown;
use crate::model::figures::{Figure, Figures};
use crate::model::rss_parts::RssShares;
use crate::profile::{Ended, Moment, ProcessHeaps, ResidentParts};
use crate::views::escape::shell_command;
use crate::views::json::NullableFigures;
use crate::views::overview;
use crate::views::report::heaps;
use serde::Serialize;
use std::collections::BTreeMap;

/// The most marks and heaps that a page has. The first ones are kept.
const MARKS: usize = 500;
const HEAPS: usize = 1000;

#[derive(Serialize)]
pub struct RunData {
    command: String,
    complete: bool,
    exact: bool,
    growth_judged: bool,
    /// The longest time for which any process was not recorded.
    paused_us: Option<u64>,
    duration_us: u64,
    since: String,
    at: String,
    pub(super) flags_ask_whole_run: bool,
    peak_heap: String,
    filter: Option<String>,
    peak_process: usize,
    errors: BTreeMap<&'static str, i64>,
    processes: Vec<ProcessData>,
    pub(super) among: Option<Vec<(String, String)>>,
    threads: Vec<ThreadData>,
    names: Vec<String>,
    heaps: Vec<HeapData>,
    marks: Vec<MarkData>,
    marks_left_out: usize,
    levels: TimelineData,
    flows: Option<FlowColumns>,
}

#[derive(Serialize)]
struct ProcessData {
    key: String,
    pid: u32,
    label: String,
    command: String,
    ended: Ended,
    detached: bool,
    started_by: Option<usize>,
    start_us: u64,
    end_us: u64,
    peak_us: u64,
    peak_rss_bytes: Option<u64>,
    peak_rss_parts: Option<RssShares>,
    /// The figures of each of its heaps that are not 0. It is empty if there is no other process.
    heaps: BTreeMap<String, BTreeMap<&'static str, i64>>,
}

#[derive(Serialize)]
struct HeapData {
    name: String,
    kind: &'static str,
    remarks: String,
    estimated: bool,
    figures: NullableFigures,
}

#[derive(Serialize)]
struct MarkData {
    label: String,
    time_us: u64,
}

impl RunData {
    /// Replaces the parts that a profile can hold with all of them.
    pub(super) fn add_resident(&mut self, resident: &ResidentParts) {
        for (process, peak) in self.processes.iter_mut().zip(&resident.peaks) {
            process.peak_rss_parts = peak.map(|peak| peak.shares);
        }
    }

    /// Names each process as every edition of a growing trace does, and adds its heaps.
    pub(super) fn add_processes(&mut self, all: &[ProcessHeaps]) {
        let counted = |figures: &Figures| {
            Figure::ALL.iter().map(|&it| (it.name(), figures[it])).filter(|&(_, value)| value != 0).collect()
        };
        for (process, ProcessHeaps { lasting_name, heaps }) in self.processes.iter_mut().zip(all) {
            process.key.clone_from(lasting_name);
            let heaps = heaps.iter().filter(|_| all.len() > 1);
            process.heaps = heaps.map(|(name, figures)| (name.clone(), counted(figures))).collect();
        }
        for thread in &mut self.threads {
            thread.name_process(|position| self.processes[position].key.clone());
        }
    }

    pub(super) fn is_from_start(&self) -> bool {
        self.since == Moment::Start.to_string()
    }

    /// Describes the run. If there are flows, `account_rows` has the page's row for each account.
    pub fn new(
        breakdown: &Breakdown,
        peak_heap: &str,
        owners: BlockOwners,
        pruned: &mut PrunedStacks,
        account_rows: &[u32],
        most_cells: usize,
    ) -> Self {
        let profile = &breakdown.profile;
        let processes = profile.processes.iter().zip(&breakdown.peaks_us).enumerate();
        let processes = processes.map(|(position, (process, &peak_us))| ProcessData {
            key: position.to_string(),
            pid: process.pid,
            label: process.label.clone(),
            command: shell_command(&process.command),
            ended: process.ended,
            detached: process.detached,
            started_by: process.started_by,
            start_us: process.start_us,
            end_us: process.end_us,
            peak_us,
            peak_rss_bytes: process.peak_rss_bytes,
            peak_rss_parts: process.rss_parts.map(|parts| parts.shares()),
            heaps: BTreeMap::new(),
        });
        let heaps = profile.heaps.iter().enumerate().filter(|(at, heap)| *at < HEAPS || heap.name == profile.heap);
        let heaps = heaps.map(|(_, heap)| HeapData {
            name: heap.name.clone(),
            kind: heaps::kind(heap).unwrap_or_default(),
            remarks: heaps::remarks(heap, None),
            estimated: heap.errors.is_estimate(),
            figures: NullableFigures::counted(|figure| {
                profile.knows_with(figure, &heap.errors).then_some(heap.figures[figure])
            }),
        });
        let marks = profile.marks.iter().map(|mark| MarkData { label: mark.label.clone(), time_us: mark.time_us });
        Self {
            command: overview::command(profile),
            complete: profile.complete,
            exact: overview::is_exact(profile),
            growth_judged: profile.growth.judged,
            paused_us: overview::paused_us(profile),
            duration_us: profile.duration_us,
            since: profile.window.since.to_string(),
            at: profile.window.at.to_string(),
            flags_ask_whole_run: profile.window.is_whole_run(),
            peak_heap: peak_heap.to_owned(),
            filter: profile.filter.clone(),
            peak_process: profile.peak_process,
            errors: standard_errors(&profile.errors),
            processes: processes.collect(),
            among: None,
            heaps: heaps.collect(),
            marks: marks.take(MARKS).collect(),
            marks_left_out: profile.marks.len().saturating_sub(MARKS),
            levels: levels(breakdown, &owners, pruned),
            flows: FlowColumns::of(breakdown, account_rows, most_cells),
            threads: owners.threads,
            names: owners.names,
        }
    }
}
