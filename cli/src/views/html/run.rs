//! The part of a page's data that only a trace can give: processes, threads, and what happened over time.

use super::figures::standard_errors;
use super::owners::{BlockOwners, ThreadData};
use super::pruning::PrunedStacks;
use super::series::{FlowColumns, TimelineData, flow_columns, levels};
use crate::analyses::timelines::{Breakdown, IntervalMatrix};
use crate::model::rss_parts::RssShares;
use crate::profile::{Ended, ResidentParts};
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
    duration_us: u64,
    since: String,
    at: String,
    peak_heap: String,
    filter: Option<String>,
    peak_process: usize,
    errors: BTreeMap<&'static str, i64>,
    processes: Vec<ProcessData>,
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
    label: String,
    command: String,
    ended: Ended,
    started_by: Option<usize>,
    start_us: u64,
    end_us: u64,
    peak_us: u64,
    peak_rss_bytes: Option<u64>,
    peak_rss_parts: Option<RssShares>,
}

#[derive(Serialize)]
struct HeapData {
    name: String,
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
        let processes = profile.processes.iter().zip(&breakdown.peaks_us).map(|(process, &peak_us)| ProcessData {
            label: process.label.clone(),
            command: shell_command(&process.command),
            ended: process.ended,
            started_by: process.started_by,
            start_us: process.start_us,
            end_us: process.end_us,
            peak_us,
            peak_rss_bytes: process.peak_rss_bytes,
            peak_rss_parts: process.rss_parts.map(|parts| parts.shares()),
        });
        let heaps = profile.heaps.iter().enumerate().filter(|(at, heap)| *at < HEAPS || heap.name == profile.heap);
        let heaps = heaps.map(|(_, heap)| HeapData {
            name: heap.name.clone(),
            remarks: heaps::remarks(heap, None),
            estimated: heap.errors.is_estimate(),
            figures: NullableFigures::counted(|figure| {
                profile.knows_with(figure, &heap.errors).then_some(heap.figures[figure])
            }),
        });
        let marks = profile.marks.iter().map(|mark| MarkData { label: mark.label.clone(), time_us: mark.time_us });
        let flows = breakdown.flows.as_ref().map(|by_account| {
            let mut by_row = IntervalMatrix::new(profile.duration_us);
            by_row.absorb(by_account, |account| Some(account_rows[account as usize]));
            by_row.shrink_to(most_cells);
            flow_columns(&by_row)
        });
        Self {
            command: overview::command(profile),
            complete: profile.complete,
            duration_us: profile.duration_us,
            since: profile.window.since.to_string(),
            at: profile.window.at.to_string(),
            peak_heap: peak_heap.to_owned(),
            filter: profile.filter.clone(),
            peak_process: profile.peak_process,
            errors: standard_errors(&profile.errors),
            processes: processes.collect(),
            heaps: heaps.collect(),
            marks: marks.take(MARKS).collect(),
            marks_left_out: profile.marks.len().saturating_sub(MARKS),
            levels: levels(breakdown, &owners, pruned),
            flows,
            threads: owners.threads,
            names: owners.names,
        }
    }
}
