//! Keeps up with growing traces.

use super::stages::{Pipeline, SILENT};
use crate::analyses::timelines::{Breakdown, StackTimelines};
use crate::profile::{Findings, ProfileOptions};
use crate::replay::{MergeRules, Observers, ProcessFacts, ProcessKey, Progress, Replay, ReplayOptions, Snapshot};
use crate::symbols::Symbolizer;
use crate::trace::Trace;
use anyhow::Result;

/// A pipeline with one replay that goes on. No address is looked up twice, and no event is replayed twice
/// unless the trace is folded.
pub(crate) struct Follower {
    pub pipeline: Pipeline,
    replay: Replay,
    /// What the replay was made with. It is made anew when a trace is folded.
    generations: Vec<u64>,
    options: ReplayOptions,
    observers: fn(&ProcessFacts) -> Observers,
    /// `None` if every process stays apart.
    merging: Option<MergeRules>,
}

/// For a follower that needs only figures.
pub(crate) fn no_observers(_: &ProcessFacts) -> Observers {
    Observers::default()
}

impl Follower {
    /// Replays all that the traces hold now. Processes that join later get their observers too.
    /// If the run still goes on and the window is all of it, the older ended processes are merged from now on.
    pub fn start(
        mut pipeline: Pipeline,
        options: &ReplayOptions,
        observers: fn(&ProcessFacts) -> Observers,
        progress: Progress,
    ) -> Result<Self> {
        if !pipeline.is_recording() || !options.window.is_whole_run() {
            return Self::without_merging(pipeline, options, observers, progress);
        }
        let rules = MergeRules { observers: StackTimelines::merge, spared: None };
        let mut replay = Replay::unstarted(&pipeline.traces, options, progress, observers)?;
        replay.advance_merging(&mut pipeline.traces, rules, progress)?;
        Ok(Self { merging: Some(rules), ..Self::of(pipeline, replay, options, observers) })
    }

    /// Like [`Self::start`], but every process stays apart, and the traces forget nothing.
    pub fn without_merging(
        pipeline: Pipeline,
        options: &ReplayOptions,
        observers: fn(&ProcessFacts) -> Observers,
        progress: Progress,
    ) -> Result<Self> {
        let replay = Replay::watched_by(&pipeline.traces, options, progress, observers)?;
        Ok(Self::of(pipeline, replay, options, observers))
    }

    fn of(
        pipeline: Pipeline,
        replay: Replay,
        options: &ReplayOptions,
        observers: fn(&ProcessFacts) -> Observers,
    ) -> Self {
        let generations = generations(&pipeline.traces);
        Self { pipeline, replay, generations, options: options.clone(), observers, merging: None }
    }

    /// Keeps this process from being merged, in place of any that was spared before.
    pub fn spare(&mut self, process: Option<ProcessKey>) {
        if let Some(rules) = &mut self.merging {
            rules.spared = process;
        }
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
        let mut has_changed = extent(traces) != before;
        if generations(traces) != self.generations {
            self.replay = Replay::unstarted(traces, &self.options, SILENT, self.observers)?;
            self.generations = generations(traces);
            self.spare(None);
            has_changed = true;
        }
        self.advance()?;
        Ok(has_changed)
    }

    fn advance(&mut self) -> Result<()> {
        match self.merging {
            Some(rules) => self.replay.advance_merging(&mut self.pipeline.traces, rules, SILENT),
            None => self.replay.advance(&self.pipeline.traces, SILENT),
        }
    }
}

/// How many members each process has written, and whether it may write more.
fn extent(traces: &[Trace]) -> Vec<(usize, bool)> {
    traces.iter().flat_map(Trace::processes).map(|process| (process.member_count(), process.recording)).collect()
}

fn generations(traces: &[Trace]) -> Vec<u64> {
    traces.iter().map(Trace::generation).collect()
}
