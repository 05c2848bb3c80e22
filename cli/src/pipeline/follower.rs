//! Keeps up with growing traces.

use super::stages::{Pipeline, SILENT};
use crate::analyses::timelines::{Breakdown, StackTimelines};
use crate::profile::{Findings, ProfileOptions};
use crate::replay::{Observers, ProcessFacts, Progress, Replay, ReplayOptions, Snapshot};
use crate::symbols::Symbolizer;
use crate::trace::Trace;
use anyhow::Result;

/// A pipeline with one replay that goes on. No event is replayed twice, and no address is looked up twice.
pub(crate) struct Follower {
    pub pipeline: Pipeline,
    replay: Replay,
}

/// For a follower that needs only figures.
pub(crate) fn no_observers(_: &ProcessFacts) -> Observers {
    Observers::default()
}

impl Follower {
    /// Replays all that the traces hold now. Processes that join later get their observers too.
    pub fn start(
        pipeline: Pipeline,
        options: &ReplayOptions,
        observers: fn(&ProcessFacts) -> Observers,
        progress: Progress,
    ) -> Result<Self> {
        let replay = Replay::watched_by(&pipeline.traces, options, progress, observers)?;
        Ok(Self { pipeline, replay })
    }

    /// The figures as of the last catch-up. Drop it before the next, which must otherwise copy the stack tables.
    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.replay.snapshot();
        snapshot.release_ended_processes();
        snapshot
    }

    /// Builds a profile with the parts that a page regroups. Each process must have a [`StackTimelines`] among its observers.
    pub fn breakdown(&mut self, options: &ProfileOptions) -> Result<(Breakdown, Findings)> {
        self.pipeline.breakdown(&self.snapshot(), &self.replay.observers::<StackTimelines>(), options)
    }

    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// The traces, the replay and the symbols, for callers that put the stages together themselves.
    pub fn parts(&mut self) -> (&[Trace], &Replay, &mut Symbolizer) {
        (&self.pipeline.traces, &self.replay, &mut self.pipeline.symbolizer)
    }

    /// Replays what was appended since the last call, and tells whether anything has changed.
    pub fn catch_up(&mut self) -> Result<bool> {
        let traces = &mut self.pipeline.traces;
        let before = extent(traces);
        traces.iter_mut().try_for_each(Trace::refresh)?;
        self.replay.advance(traces, SILENT)?;
        Ok(extent(traces) != before)
    }
}

/// How many members each process has written, and whether it may write more.
fn extent(traces: &[Trace]) -> Vec<(usize, bool)> {
    traces.iter().flat_map(Trace::processes).map(|process| (process.events.len(), process.recording)).collect()
}
