//! The way from trace files to a saved page, which holds several heaps and what it needs to answer a range of time.

use super::follow::release_the_ended;
use super::output::ReplayProgress;
use super::query::Query;
use crate::excerpts::SourceFiles;
use crate::profile::{Breakdown, GroupBy};
use crate::replay::{Logbook, MALLOC, Replay};
use crate::trace::Trace;
use crate::views::html::{Page, Sheet, Size};
use anyhow::Result;
use std::cmp::Reverse;
use std::path::PathBuf;

/// Besides the one that was asked for.
const FURTHER_HEAPS: usize = 11;

/// `opening` is as in [`Page::Saved`].
pub fn saved(paths: &[PathBuf], query: &Query, with_sources: bool, opening: String) -> Result<Page> {
    let mut options = query.profile_options(GroupBy::Site)?;
    let traces = paths.iter().map(|path| Trace::open(path)).collect::<Result<Vec<_>>>()?;
    let (mut symbolizer, progress) = (query.symbols.symbolizer(&traces)?, ReplayProgress::start());
    let (mut snapshot, logbooks) = Replay::observe(
        &traces,
        &query.replay_options(GroupBy::Site),
        &|done, total| progress.update(done, total),
        |process| Logbook::new(process, true),
    )?;
    drop(progress);
    release_the_ended(&mut snapshot);
    let logbooks = Vec::from_iter(&logbooks);

    let main = Breakdown::build(&snapshot, &logbooks, &mut symbolizer, &options)?;
    let mut sheets = vec![Sheet::new(&main, &query.heap, true, Size::MAIN)];
    let files = SourceFiles { sysroot: query.symbols.sysroot.clone(), run_started: main.profile.started };
    let mut heaps = main.profile.heaps.clone();
    drop(main);
    heaps.retain(|heap| heap.name != query.heap);
    heaps.sort_by_key(|heap| (heap.name != MALLOC, Reverse(heap.figures.peak_bytes)));
    for heap in heaps.into_iter().take(FURTHER_HEAPS) {
        options.heap = heap.name;
        let breakdown = Breakdown::build(&snapshot, &logbooks, &mut symbolizer, &options)?;
        sheets.push(Sheet::new(&breakdown, &query.heap, true, Size::SIDE));
    }
    let excerpts = with_sources.then(|| files.excerpts(sheets.iter().flat_map(Sheet::places)));
    Ok(Page::Saved { sheets, excerpts, opening })
}
