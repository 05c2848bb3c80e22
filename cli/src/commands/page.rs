//! The way from trace files to a saved page, which holds several heaps and what it needs to answer a range of time.

use super::flags::query::Query;
use super::messages::warn;
use super::progress::with_progress_bar;
use crate::analyses::timelines::{Breakdown, CutPlan, StackTimelines};
use crate::model::metrics::Metric;
use crate::profile::{Findings, GroupBy, Report};
use crate::replay::{MALLOC, Observers, ReplayOptions, Snapshot, Window};
use crate::symbols::excerpts::SourceFiles;
use crate::views::html::{FrameLimit, PageContent, PageData};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// How many heaps a page holds besides the one that was asked for.
const FURTHER_HEAPS: usize = 11;

/// The heap that was asked for, and then malloc's and the largest others.
fn heaps_to_hold(survey: &Snapshot, asked: &str) -> Vec<String> {
    let mut peaks = BTreeMap::new();
    for heap in survey.processes.iter().flat_map(|process| &process.heaps).filter(|heap| heap.name != asked) {
        let peak = peaks.entry(heap.name.as_str()).or_insert(0);
        *peak = heap.peak.bytes.max(*peak);
    }
    let mut others = Vec::from_iter(peaks);
    others.sort_by_key(|&(name, peak)| (name != MALLOC, Reverse(peak)));
    [asked].into_iter().chain(others.iter().take(FURTHER_HEAPS).map(|&(name, _)| name)).map(str::to_owned).collect()
}

/// Builds the page. `opening` is as in [`PageContent::Saved`], and `sort` is the figure that it names.
pub fn saved(
    paths: &[PathBuf],
    query: &Query,
    with_sources: bool,
    opening: String,
    sort: Option<Metric>,
) -> Result<PageContent> {
    let mut options = query.profile_options(GroupBy::Site)?;
    let mut pipeline = query.symbols.open(paths)?;
    let replay = query.replay_options(GroupBy::Site);
    // Only a first pass can tell where the peaks are.
    let whole_run = ReplayOptions { window: Window::default(), without_shapes: true, ..replay.clone() };
    let survey = with_progress_bar(|progress| pipeline.replay(&whole_run, progress))?;
    let heaps = heaps_to_hold(&survey, &query.heap);
    let plan = Arc::new(CutPlan::new(&survey, &heaps, [&query.since, &query.at]));
    drop(survey);
    let observers = |process: &_| Observers::of(StackTimelines::cut_by(&plan, process));
    let (snapshot, observers) = with_progress_bar(|progress| pipeline.observe(&replay, observers, progress))?;
    let timelines: Vec<_> = observers.iter().filter_map(Observers::get).collect();

    let (main, findings) = pipeline.breakdown(&snapshot, &timelines, &options)?;
    let sheet = |breakdown: &Breakdown, findings: &Findings, size| {
        PageData::new(breakdown, &query.heap, true, size).with_findings(findings).with_scans(breakdown, findings, size)
    };
    let mut sheets = vec![sheet(&main, &findings, FrameLimit::MAIN)];
    let files = SourceFiles { sysroot: query.symbols.sysroot.clone(), run_started: main.profile.started };
    let report = Report { profile: { main }.profile, findings };
    if let Some(metric) = sort {
        report.require(metric)?;
    }
    let further: Vec<_> =
        heaps.into_iter().skip(1).filter(|name| report.heaps.iter().any(|it| it.name == *name)).collect();
    drop(report);
    for heap in further {
        options.heap = heap;
        let (breakdown, findings) = pipeline.breakdown(&snapshot, &timelines, &options)?;
        sheets.push(sheet(&breakdown, &findings, FrameLimit::SIDE));
    }
    if let Some(figure) = sort.and_then(Metric::figure) {
        sheets[0].offer(figure);
    }
    if let Some(metric) = sort.filter(|&metric| !sheets[0].has(metric) && metric != Metric::RetainedBytes) {
        warn(&format!("the page cannot sort by {metric}; another format can"));
    }
    let excerpts = with_sources.then(|| files.excerpts(sheets.iter().flat_map(PageData::places)));
    Ok(PageContent::Saved { sheets, excerpts, opening })
}
