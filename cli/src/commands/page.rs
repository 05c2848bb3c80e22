//! The way from trace files to a saved page, which holds several heaps and what it needs to answer a range of time.

use super::flags::query::Query;
use super::progress::with_progress_bar;
use crate::analyses::timelines::{Breakdown, StackTimelines};
use crate::profile::{Findings, GroupBy};
use crate::replay::{MALLOC, Observers};
use crate::symbols::excerpts::SourceFiles;
use crate::views::html::{FrameLimit, PageContent, PageData};
use anyhow::Result;
use std::cmp::Reverse;
use std::path::PathBuf;

/// How many heaps a page holds besides the one that was asked for.
const FURTHER_HEAPS: usize = 11;

/// Builds the page. `opening` is as in [`PageContent::Saved`].
pub fn saved(paths: &[PathBuf], query: &Query, with_sources: bool, opening: String) -> Result<PageContent> {
    let mut options = query.profile_options(GroupBy::Site)?;
    let mut pipeline = query.symbols.open(paths)?;
    let observers = |process: &_| Observers::of(StackTimelines::new(process, true));
    let replay = query.replay_options(GroupBy::Site);
    let (snapshot, observers) = with_progress_bar(|progress| pipeline.observe(&replay, observers, progress))?;
    let timelines: Vec<_> = observers.iter().filter_map(Observers::get).collect();

    let (main, findings) = pipeline.breakdown(&snapshot, &timelines, &options)?;
    let sheet = |breakdown: &Breakdown, findings: &Findings, size| {
        PageData::new(breakdown, &query.heap, true, size).with_findings(findings).with_scans(breakdown, findings, size)
    };
    let mut sheets = vec![sheet(&main, &findings, FrameLimit::MAIN)];
    let files = SourceFiles { sysroot: query.symbols.sysroot.clone(), run_started: main.profile.started };
    let mut heaps = main.profile.heaps.clone();
    drop(main);
    heaps.retain(|heap| heap.name != query.heap);
    heaps.sort_by_key(|heap| (heap.name != MALLOC, Reverse(heap.figures.peak_bytes)));
    for heap in heaps.into_iter().take(FURTHER_HEAPS) {
        options.heap = heap.name;
        let (breakdown, findings) = pipeline.breakdown(&snapshot, &timelines, &options)?;
        sheets.push(sheet(&breakdown, &findings, FrameLimit::SIDE));
    }
    let excerpts = with_sources.then(|| files.excerpts(sheets.iter().flat_map(PageData::places)));
    Ok(PageContent::Saved { sheets, excerpts, opening })
}
