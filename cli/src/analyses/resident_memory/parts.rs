//! Puts the parts of each process's resident memory into a report, and their peak among its metrics.

use crate::model::metrics::Metric;
use crate::model::rss_parts::RssShares;
use crate::profile::{Analysis, Part, Report, ResidentParts, TimelinePoint, sum_timelines};
use crate::replay::{ProcessSummary, RssHistory, Snapshot};
use std::cmp::Reverse;

/// How many processes' timelines are also kept by themselves, among the details.
const PROCESSES_KEPT: usize = 16;

pub(crate) struct PartsOfRss<'a> {
    pub snapshot: &'a Snapshot,
    pub with_details: bool,
}

impl Analysis for PartsOfRss<'_> {
    fn finish(&mut self, report: &mut Report) {
        let processes = &self.snapshot.processes;
        let peaks: Vec<_> = processes.iter().map(|process| process.resident()?.peak).collect();
        let metrics = &mut report.findings.metrics;
        match peaks.iter().flatten().map(|peak| peak.own_bytes).max() {
            Some(bytes) => {
                metrics.set_known(Metric::PeakRssBytes);
                metrics.set(Part::Total, Metric::PeakRssBytes, bytes.try_into().unwrap_or(i64::MAX));
            }
            None => {
                let why =
                    "resident memory was not read in this range; record where /proc is mounted, or widen the range";
                metrics.set_unknown(Metric::PeakRssBytes, why.to_owned());
            }
        }
        let mut timeline = vec![None; report.timeline.len()];
        let in_timeline = processes.iter().filter(|process| process.heap(&report.heap).is_some());
        for history in in_timeline.filter_map(|process| process.resident()) {
            add_process(&mut timeline, &report.timeline, history);
        }
        if self.with_details && processes.len() > 1 {
            let mut largest = Vec::from_iter(0..processes.len());
            largest.sort_by_key(|&position| Reverse(processes[position].facts.peak_rss_bytes));
            let alone = largest.into_iter().filter_map(|at| Some((at, by_itself(&processes[at], &report.heap)?)));
            report.findings.details.rss_alone = alone.take(PROCESSES_KEPT).collect();
        }
        report.findings.resident = ResidentParts { peaks, timeline };
    }
}

/// The times and the parts that a report of this process alone has.
fn by_itself(process: &ProcessSummary, heap: &str) -> Option<Vec<(u64, RssShares)>> {
    let points = sum_timelines(&[&process.heap(heap)?.timeline]);
    let mut sums = vec![None; points.len()];
    add_process(&mut sums, &points, process.resident()?);
    Some(points.iter().zip(sums).filter_map(|(point, shares)| Some((point.time_us, shares?))).collect())
}

/// Adds to each point the process's highest RSS in it. Between its own points a process keeps what it had.
fn add_process(sums: &mut [Option<RssShares>], points: &[TimelinePoint], history: &RssHistory) {
    let position_of = |time_us| points.partition_point(|point| point.time_us <= time_us).saturating_sub(1);
    let mut placed = Vec::<(usize, RssShares)>::new();
    for &(time_us, shares) in &history.points {
        match placed.last_mut() {
            Some((position, last)) if *position == position_of(time_us) => {
                *last = std::cmp::max_by_key(*last, shares, RssShares::total);
            }
            _ => placed.push((position_of(time_us), shares)),
        }
    }
    for (at, &(position, shares)) in placed.iter().enumerate() {
        let next = placed.get(at + 1).map_or(position + 1, |next| next.0);
        for sum in sums.get_mut(position..next).unwrap_or_default() {
            *sum.get_or_insert_default() += shares;
        }
    }
}
