//! Opens traces, replays them and names their stacks.

use crate::analyses::find::{AddressSearch, Found, scanned_states};
use crate::analyses::harness::{HarnessStacks, TestsPeak};
use crate::analyses::reachability::ScanQuery;
use crate::analyses::timelines::{Breakdown, StackTimelines};
use crate::profile::name_stacks;
use crate::profile::{BlockState, Findings, NodeId, ProfileOptions, Report};
use crate::replay::{Observers, ProcessFacts, Progress, Replay, ReplayOptions, Snapshot};
use crate::symbols::{SymbolOptions, Symbolizer};
use crate::trace::{Trace, is_same_file};
use anyhow::{Error, Result, ensure};
use std::path::Path;
use std::sync::Arc;

/// The progress report of a replay that nobody watches.
pub const SILENT: Progress = &|_, _| {};

/// Open traces and their symbols. Every replay sees the same events, unless a [`super::Follower`] has read more.
pub(crate) struct Pipeline {
    pub(super) traces: Vec<Trace>,
    pub(super) symbolizer: Symbolizer,
    problems: Vec<Error>,
}

impl Pipeline {
    /// Opens the files as one set of processes.
    pub fn open(paths: &[impl AsRef<Path>], symbols: SymbolOptions) -> Result<Self> {
        let traces = paths.iter().map(|path| Trace::open(path.as_ref())).collect::<Result<_>>()?;
        Self::new(traces, symbols)
    }

    /// Takes traces that are open already. A file that is there twice would count double, and is refused.
    pub fn new(traces: Vec<Trace>, symbols: SymbolOptions) -> Result<Self> {
        for (position, trace) in traces.iter().enumerate() {
            let is_same = |other: &Trace| is_same_file(trace.path().metadata(), other.path().metadata());
            ensure!(!traces[..position].iter().any(is_same), "{} is given twice", trace.path().display());
        }
        // A debug file may be given in place of its folder.
        for folder in symbols.debug_dirs.iter().filter(|path| !path.is_file()).chain(&symbols.sysroot) {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        let mut symbolizer = Symbolizer::new(symbols);
        let mut problems = Vec::new();
        for trace in &traces {
            for body in trace.stored_symbols() {
                // The binaries may still have the names; if they do not, the profile warns.
                if let Err(error) = body.and_then(|body| symbolizer.add_stored(&body)) {
                    problems.push(error.context(format!("ignoring some names stored in {}", trace.path().display())));
                }
            }
        }
        Ok(Self { traces, symbolizer, problems })
    }

    /// What was wrong with the files when they were opened, short of making them useless.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// Has `announce` told the name of each debuginfod server, before the first request to it.
    pub fn announce_downloads(&mut self, announce: fn(&str)) {
        self.symbolizer.announce_downloads(announce);
    }

    pub fn traces(&self) -> &[Trace] {
        &self.traces
    }

    /// Whether any process may write more. During an exec it is false for a moment.
    pub fn is_recording(&self) -> bool {
        self.traces.iter().any(Trace::is_recording)
    }

    /// Gives `read` the traces. If a follower has made them forget, they are read anew, with all that they hold by now.
    fn with_whole_traces<T>(&self, read: impl FnOnce(&[Trace]) -> Result<T>) -> Result<T> {
        if !self.traces.iter().any(Trace::has_forgotten) {
            return read(&self.traces);
        }
        read(&self.traces.iter().map(Trace::reopened).collect::<Result<Vec<_>>>()?)
    }

    /// Replays the traces for their figures alone.
    pub fn replay(&self, options: &ReplayOptions, progress: Progress) -> Result<Snapshot> {
        Ok(self.observe(options, |_| Observers::default(), progress)?.0)
    }

    /// Replays the traces, and shows every block to the observers of its process.
    /// They come back in the order of the snapshot's processes.
    pub fn observe(
        &self,
        options: &ReplayOptions,
        observers: impl FnMut(&ProcessFacts) -> Observers,
        progress: Progress,
    ) -> Result<(Snapshot, Vec<Observers>)> {
        let (mut snapshot, observers) =
            self.with_whole_traces(|traces| Replay::observe_many(traces, options, progress, observers))?;
        snapshot.release_ended_processes();
        Ok((snapshot, observers))
    }

    /// Takes a test harness's own blocks out of a snapshot that was replayed with `replay`, and gives its name.
    /// The peak of a whole run is then found again, by another replay.
    pub fn leave_out_harness(
        &mut self,
        snapshot: &mut Snapshot,
        replay: &ReplayOptions,
        options: &ProfileOptions,
        progress: Progress,
    ) -> Result<Option<&'static str>> {
        let named = name_stacks(&snapshot.processes, &mut self.symbolizer, &options.plumbing);
        let Some(harness) = HarnessStacks::find(snapshot, &named) else { return Ok(None) };
        harness.remove_from(snapshot);
        if snapshot.window.is_whole_run() {
            let (_, observers) = self.observe(replay, |facts| TestsPeak::observers(&harness, facts), progress)?;
            for (process, mut observers) in snapshot.processes.iter_mut().zip(observers) {
                if let Some(peak) = observers.take::<TestsPeak>() {
                    peak.write_into(Arc::make_mut(process));
                }
            }
        }
        Ok(Some(harness.name))
    }

    /// Builds a profile, and names only the stacks that it has figures for.
    pub fn profile(&mut self, snapshot: &Snapshot, options: &ProfileOptions) -> Result<Report> {
        Report::build(snapshot, &mut self.symbolizer, options)
    }

    /// Like [`Self::profile`], with more asked of the scans.
    pub fn profile_answering(
        &mut self,
        snapshot: &Snapshot,
        options: &ProfileOptions,
        query: &ScanQuery,
    ) -> Result<Report> {
        Report::answering(snapshot, &mut self.symbolizer, options, query)
    }

    /// Builds a profile that names every stack, and gives for each process the tree's node for each of its stacks.
    pub fn full_profile(
        &mut self,
        snapshot: &Snapshot,
        options: &ProfileOptions,
    ) -> Result<(Report, Vec<Vec<NodeId>>)> {
        Report::with_nodes(snapshot, &mut self.symbolizer, options)
    }

    /// Builds a profile with the parts that a page regroups. There are timelines for each of the snapshot's processes.
    pub fn breakdown(
        &mut self,
        snapshot: &Snapshot,
        timelines: &[&StackTimelines],
        options: &ProfileOptions,
    ) -> Result<(Breakdown, Findings)> {
        Breakdown::with_findings(snapshot, timelines, &mut self.symbolizer, options)
    }

    /// Finds and names the blocks that held an address, and gives for each what the last scan says of it.
    pub fn find(
        &mut self,
        search: &AddressSearch,
        options: &ReplayOptions,
        progress: Progress,
    ) -> Result<(Found, Vec<Option<BlockState>>)> {
        let holders = self.with_whole_traces(|traces| search.run(traces, options, progress))?;
        let states = scanned_states(&holders, &mut self.symbolizer)?;
        Ok((Found::build(search, holders, &mut self.symbolizer), states))
    }

    /// Folds journals into the traces and stores every name in them, so that they need no other file.
    /// The profile is good even if the files could not be changed, which the second result tells.
    pub fn make_self_contained(&mut self, progress: Progress) -> Result<(Report, Result<()>)> {
        let folded = self.traces.iter_mut().try_for_each(Trace::fold_journals);
        let snapshot = self.replay(&ReplayOptions { without_shapes: true, ..ReplayOptions::default() }, progress)?;
        let (profile, _) = self.full_profile(&snapshot, &ProfileOptions::latest())?;
        let symbols = self.symbolizer.unstored();
        let stored = self.traces.iter_mut().try_for_each(|trace| trace.append_symbols(&symbols));
        Ok((profile, folded.and(stored)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Began, BlockEvent, Ending, MALLOC, Observer};

    const TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1.trace.gz");

    struct Allocations(i64);

    impl Observer for Allocations {
        fn began(&mut self, block: &BlockEvent, how: Began) {
            self.0 += i64::from(block.heap == MALLOC && how == Began::Allocated);
        }

        fn ended(&mut self, _: &BlockEvent, _: Ending) {}
    }

    struct LeakedBytes(i64);

    impl Observer for LeakedBytes {
        fn ended(&mut self, block: &BlockEvent, how: Ending) {
            if block.heap == MALLOC && how == Ending::Live {
                self.0 += block.size as i64;
            }
        }
    }

    #[test]
    fn each_of_several_observers_sees_every_block() {
        let pipeline = Pipeline::open(&[TRACE], SymbolOptions::default()).unwrap();
        let both = |_: &_| Observers::of(Allocations(0)).with(LeakedBytes(0));
        let (snapshot, observers) = pipeline.observe(&ReplayOptions::default(), both, SILENT).unwrap();
        let totals = snapshot.processes[0].heap(MALLOC).unwrap().totals();
        assert!(totals.allocations > 0 && totals.live_bytes > 0);
        assert_eq!(observers[0].get::<Allocations>().unwrap().0, totals.allocations);
        assert_eq!(observers[0].get::<LeakedBytes>().unwrap().0, totals.live_bytes);
    }
}
