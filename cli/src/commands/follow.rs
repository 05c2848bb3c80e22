//! Keeps up with a growing trace. No event is replayed twice, and no address is looked up twice.

use super::query::Query;
use crate::model::figures::{Figure, Figures};
use crate::profile::{GroupBy, Profile, ProfileOptions};
use crate::replay::{Ended, Logbook, Moment, ProcessKey, Progress, Replay, Row, Snapshot, Watcher};
use crate::symbols::Symbolizer;
use crate::trace::Trace;
use anyhow::Result;
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};

pub struct Follower {
    traces: [Trace; 1],
    replay: Replay,
    symbolizer: Symbolizer,
}

impl Follower {
    /// Replays all that the trace holds now.
    pub fn start(trace: Trace, query: &Query, group_by: GroupBy, progress: Progress) -> Result<Self> {
        Self::watched(trace, query, group_by, progress, None)
    }

    /// The same, with a [`Logbook`] to observe each process.
    pub fn with_logbooks(trace: Trace, query: &Query, progress: Progress) -> Result<Self> {
        Self::watched(trace, query, GroupBy::Site, progress, Some(|process| Box::new(Logbook::new(process, false))))
    }

    fn watched(
        trace: Trace,
        query: &Query,
        group_by: GroupBy,
        progress: Progress,
        watcher: Option<Watcher>,
    ) -> Result<Self> {
        let traces = [trace];
        let symbolizer = query.symbols.symbolizer(&traces)?;
        let replay = Replay::watched(&traces, &query.replay_options(group_by), progress, watcher)?;
        Ok(Self { traces, replay, symbolizer })
    }

    /// Replays what was appended since the last call, and tells whether anything has changed.
    pub fn catch_up(&mut self) -> Result<bool> {
        let extent = |trace: &Trace| -> Vec<_> {
            trace.processes().iter().map(|process| (process.events.len(), process.recording)).collect()
        };
        let before = extent(&self.traces[0]);
        self.traces[0].refresh()?;
        self.replay.advance(&self.traces, &|_, _| {})?;
        Ok(extent(&self.traces[0]) != before)
    }

    /// As of the last catch-up. During an exec it is false for a moment.
    pub fn is_recording(&self) -> bool {
        self.traces[0].is_recording()
    }

    /// Drop it before the next catch-up, which must otherwise copy the stack tables.
    pub fn snapshot(&self) -> Snapshot {
        self.replay.snapshot()
    }

    /// For questions that take a replay of their own, or its observers.
    pub fn parts(&mut self) -> (&[Trace], &Replay, &mut Symbolizer) {
        (&self.traces, &self.replay, &mut self.symbolizer)
    }

    pub fn profile(&mut self, snapshot: &Snapshot, options: &ProfileOptions) -> Result<Profile> {
        Profile::build(snapshot, &mut self.symbolizer, options)
    }
}

/// While any process runs, the end is now, and those that have ended hold nothing.
pub fn release_the_ended(snapshot: &mut Snapshot) {
    let is_running = snapshot.processes.iter().any(|process| process.facts.ended == Ended::Running);
    if !is_running || snapshot.window.at != Moment::End {
        return;
    }
    for process in snapshot.processes.iter_mut().filter(|process| process.facts.ended != Ended::Running) {
        for heap in &mut Arc::make_mut(process).heaps {
            heap.history = Default::default();
            for Row { figures, errors, .. } in &mut heap.rows {
                figures.growth_bytes = figures.growth_bytes.wrapping_sub(figures.live_bytes);
                for figure in [Figure::LiveBytes, Figure::LiveAllocations, Figure::SurvivorBytes] {
                    figures[figure] = 0;
                    errors.set_variance(figure, 0.0);
                }
            }
        }
    }
}

type RowKey = (StackId, ThreadId, Option<Arc<str>>);

fn key_of(row: &Row) -> RowKey {
    (row.stack, row.thread, row.name.clone())
}

/// The running totals of a snapshot, from which later ones can count. The default is the start of the run.
#[derive(Default)]
pub struct Tally(HashMap<(ProcessKey, String), HashMap<RowKey, Row>>);

impl Tally {
    pub fn of(snapshot: &Snapshot) -> Self {
        let counted = |row: &Row| {
            let Figures { allocations, allocated_bytes, temporary_allocations, growth_bytes, .. } = row.figures;
            let figures =
                Figures { allocations, allocated_bytes, temporary_allocations, growth_bytes, ..Figures::default() };
            (key_of(row), Row { figures, ..row.clone() })
        };
        let mut tally = Self::default();
        for process in &snapshot.processes {
            for heap in &process.heaps {
                tally.0.insert((process.facts.key, heap.name.clone()), heap.rows.iter().map(counted).collect());
            }
        }
        tally
    }

    /// Makes a later snapshot's counts and growth start here. Its other figures, such as the peak, stay as they are.
    pub fn subtract_from(&self, snapshot: &mut Snapshot) {
        for process in snapshot.processes.iter_mut().map(Arc::make_mut) {
            for heap in &mut process.heaps {
                let Some(earlier) = self.0.get(&(process.facts.key, heap.name.clone())) else { continue };
                let mut earlier: HashMap<_, _> = earlier.iter().collect();
                for row in &mut heap.rows {
                    if let Some(before) = earlier.remove(&key_of(row)) {
                        subtract(row, before);
                    }
                }
                // A row is left out once all its figures are zero, as when its blocks are given a name.
                let negated = |row: &Row| Row { figures: Figures::default() - row.figures, ..row.clone() };
                heap.rows.extend(earlier.into_values().map(negated));
            }
        }
    }
}

fn subtract(Row { figures, errors, .. }: &mut Row, before: &Row) {
    *figures = *figures - before.figures;
    for figure in [Figure::Allocations, Figure::AllocatedBytes] {
        errors.set_variance(figure, errors.variance(figure) - before.errors.variance(figure));
    }
    // What was live then and has been freed since is in error, and so is what is new and still live. The second is not
    // known here; all that is new, and all that is live, are bounds on it.
    let live = errors.variance(Figure::LiveBytes);
    let new = errors.variance(Figure::AllocatedBytes).min(live);
    errors.set_variance(Figure::GrowthBytes, before.errors.variance(Figure::LiveBytes) - live + 2.0 * new);
}
