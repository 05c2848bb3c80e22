//! Replays the processes of some traces side by side, and goes on when the traces have grown.

use super::boundary::{Boundary, PlacedMoment};
use super::limits::{LimitExceeded, MemoryBudget};
use super::merged::{MergedProcess, ProcessKind};
use super::moments::{first_mark, place};
use super::observer::{Observer, Observers};
use super::options::{Progress, ReplayOptions};
use super::process::{
    Ended, ProcessFacts, ProcessReplay, ProcessSummary, ProcessTree, image_name, process_matches, program_name,
};
use super::snapshot::{Snapshot, some_of};
use crate::model::heap_kind::MALLOC;
use crate::model::ids::ProcessKey;
use crate::model::moment::{Moment, Window};
use crate::parallel;
use crate::trace::{Member, Trace, TracedProcess};
use anyhow::{Result, anyhow, bail, ensure};
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One replaying thread cannot keep more than this many decoding threads busy.
const MAX_HELPERS: usize = 3;

/// One process's replay, which gives way to its summary when the process writes no more.
#[derive(Default)]
pub(super) struct ProcessSlot {
    pub replay: Option<Box<ProcessReplay>>,
    pub finished: Option<Arc<ProcessSummary>>,
    /// The process's observers, once it has finished.
    pub observers: Observers,
    /// The memory that its summary has claimed.
    pub _budget: Option<MemoryBudget>,
    pub members_read: usize,
}

/// Replays traces, and can go on when they have grown.
pub struct Replay {
    options: ReplayOptions,
    since: PlacedMoment,
    at: PlacedMoment,
    pub(super) slots: BTreeMap<ProcessKey, ProcessSlot>,
    /// For each trace, the number of the first process that has not been looked at, and of the first not in `tree`.
    pub(super) admitted: Vec<usize>,
    in_tree: Vec<usize>,
    /// The sums behind the slots of merged processes.
    pub(super) merged: HashMap<ProcessKind, MergedProcess>,
    pub(super) tree: ProcessTree,
    /// How many threads of each process may have figures of their own.
    pub(super) threads_apart: u32,
    damage: Vec<String>,
    budget: MemoryBudget,
    /// Gives each process that joins its observers.
    pub(super) make_observers: Option<MakeObservers>,
}

type MakeObservers = Box<dyn FnMut(&ProcessFacts) -> Observers + Send>;

pub type Watcher = fn(&ProcessFacts) -> Box<dyn Observer>;

impl Replay {
    /// Replays all that the traces hold now. Some moments take a first pass to find.
    pub fn run(traces: &[Trace], options: &ReplayOptions, progress: Progress) -> Result<Self> {
        Self::watched(traces, options, progress, None)
    }

    /// Like [`Self::run`]. With a watcher every process has an observer, also those that join later.
    pub fn watched(
        traces: &[Trace],
        options: &ReplayOptions,
        progress: Progress,
        watcher: Option<Watcher>,
    ) -> Result<Self> {
        Self::watched_by(traces, options, progress, move |facts| match watcher {
            Some(watcher) => watcher(facts).into(),
            None => Observers::default(),
        })
    }

    /// Like [`Self::watched`], with any number of observers for each process. With none it costs what [`Self::run`] does.
    pub(crate) fn watched_by(
        traces: &[Trace],
        options: &ReplayOptions,
        progress: Progress,
        make_observers: impl FnMut(&ProcessFacts) -> Observers + Send + 'static,
    ) -> Result<Self> {
        let mut replay = Self::unstarted(traces, options, progress, make_observers)?;
        replay.advance(traces, progress)?;
        replay.check_window()?;
        Ok(replay)
    }

    /// Like [`Self::watched_by`], before any event.
    pub(crate) fn unstarted(
        traces: &[Trace],
        options: &ReplayOptions,
        progress: Progress,
        make_observers: impl FnMut(&ProcessFacts) -> Observers + Send + 'static,
    ) -> Result<Self> {
        Ok(Self { make_observers: Some(Box::new(make_observers)), ..Self::prepare(traces, options, progress)? })
    }

    /// The observers of one type as they stand, in the order of the snapshot's processes.
    pub fn observers<O: Observer>(&self) -> Vec<&O> {
        let observers = self.slots.values().filter_map(|slot| match &slot.replay {
            Some(replay) => replay.observers()?.get(),
            None => slot.observers.get(),
        });
        observers.collect()
    }

    /// Like [`Self::run`], with an observer for each process. They come back in the order of the snapshot's processes.
    pub fn observe<O: Observer>(
        traces: &[Trace],
        options: &ReplayOptions,
        progress: Progress,
        mut observer: impl FnMut(&ProcessFacts) -> O,
    ) -> Result<(Snapshot, Vec<O>)> {
        let (snapshot, mut observers) =
            Self::observe_many(traces, options, progress, |facts| Observers::of(observer(facts)))?;
        Ok((snapshot, observers.iter_mut().filter_map(Observers::take).collect()))
    }

    /// Like [`Self::observe`], with any number of observers for each process. There is one set for each of the
    /// snapshot's processes, and each has been shown the blocks that were still live.
    pub(crate) fn observe_many(
        traces: &[Trace],
        options: &ReplayOptions,
        progress: Progress,
        mut make_observers: impl FnMut(&ProcessFacts) -> Observers,
    ) -> Result<(Snapshot, Vec<Observers>)> {
        let mut replay = Self::prepare(traces, options, progress)?;
        replay.admit(traces, usize::MAX);
        for process in replay.slots.values_mut().filter_map(|slot| slot.replay.as_mut()) {
            process.watch(&mut make_observers);
        }
        replay.advance(traces, progress)?;
        replay.check_window()?;
        let snapshot = replay.snapshot();
        let observers = replay.slots.into_values().map(|slot| match slot.replay {
            Some(mut replay) => replay.end_watch(),
            None => slot.observers,
        });
        Ok((snapshot, observers.collect()))
    }

    fn prepare(traces: &[Trace], options: &ReplayOptions, progress: Progress) -> Result<Self> {
        let selected = traces.iter().flat_map(Trace::processes).filter(|process| is_selected(process, options)).count();
        if let Some(wanted) = options.process.as_ref().filter(|_| selected == 0) {
            let processes = traces.iter().flat_map(Trace::processes);
            let names = processes.map(|process| format!("{} ({})", program_name(&process.start), process.start.pid));
            bail!("no process has the pid or name `{wanted}`; there are: {}", some_of(names));
        }
        let Window { since, at } = &options.window;
        let hard_to_place = |moment| matches!((moment, selected), (&Moment::Peak, _) | (&Moment::Mark(_), 2..));
        let mut survey = None;
        if hard_to_place(since) || hard_to_place(at) {
            let whole_run =
                ReplayOptions { window: Window::default(), by_thread: false, without_shapes: true, ..options.clone() };
            survey = Some(Self::run(traces, &whole_run, progress)?.snapshot());
        }
        let heap = options.heap.as_deref().unwrap_or(MALLOC);
        let (since, at) = (place(since, survey.as_ref(), heap)?, place(at, survey.as_ref(), heap)?);
        let (slots, admitted, in_tree, merged, tree, damage) = Default::default();
        Ok(Self {
            options: options.clone(),
            since,
            at,
            slots,
            admitted,
            in_tree,
            merged,
            threads_apart: u32::MAX,
            tree,
            damage,
            budget: MemoryBudget::of_machine()?,
            make_observers: None,
        })
    }

    fn check_window(&self) -> Result<()> {
        if self.options.window.is_whole_run() {
            return Ok(());
        }
        let (snapshot, Window { since, at }) = (self.snapshot(), &self.options.window);
        for moment in [since, at] {
            if let Moment::Mark(label) = moment {
                first_mark(&snapshot, label)?;
            }
        }
        let reversed = snapshot.processes.iter().any(|process| process.facts.window_reversed)
            || matches!((since, at), (Moment::Time(since), Moment::Time(at)) if since > at);
        ensure!(!reversed, "--since {since} is later than --at {at}");
        Ok(())
    }

    /// Gives at most so many new processes their slots, and tells how many that were.
    pub(super) fn admit(&mut self, traces: &[Trace], most: usize) -> usize {
        self.admitted.resize(traces.len(), 0);
        self.in_tree.resize(traces.len(), 0);
        let mut count = 0;
        for (position, trace) in traces.iter().enumerate() {
            for process in trace.processes_from(self.in_tree[position]) {
                self.tree.add(position, process);
                self.in_tree[position] = process.number + 1;
            }
            for process in trace.processes_from(self.admitted[position]) {
                if count == most {
                    return count;
                }
                self.admitted[position] = process.number + 1;
                if is_selected(process, &self.options) {
                    self.open_slot(traces, (position, process.number), process);
                    count += 1;
                }
            }
        }
        count
    }

    fn open_slot(&mut self, traces: &[Trace], key: ProcessKey, process: &TracedProcess) {
        let window = [self.since.boundary_in(process.id), self.at.boundary_in(process.id)];
        let facts = ProcessFacts {
            id: process.id,
            run: process.run,
            key,
            trace: (traces.len() > 1).then(|| traces[key.0].path().display().to_string()),
            parent: self.tree.parent(key),
            start: process.start.clone(),
            start_us: traces[key.0].offset_us(process),
            ..ProcessFacts::default()
        };
        let mut replay = ProcessReplay::new(facts, window, &self.options, self.budget.new_part());
        replay.keep_threads_apart(self.threads_apart);
        if let Some(make_observers) = &mut self.make_observers {
            replay.watch(make_observers);
        }
        self.slots.insert(key, ProcessSlot { replay: Some(Box::new(replay)), ..ProcessSlot::default() });
    }

    /// Replays what the same traces have gained by [`Trace::refresh`], the processes side by side.
    /// Fails only past a limit, after which the replay is of no use.
    pub fn advance(&mut self, traces: &[Trace], progress: Progress) -> Result<()> {
        self.admit(traces, usize::MAX);
        self.advance_admitted(traces, progress).map(drop)
    }

    /// Replays the processes that have slots, and gives how many bytes that were.
    pub(super) fn advance_admitted(&mut self, traces: &[Trace], progress: Progress) -> Result<u64> {
        self.damage = traces.iter().flat_map(Trace::damage).collect();
        let unfinished = self.slots.iter_mut().filter(|(_, slot)| slot.replay.is_some());
        let jobs: Vec<_> = unfinished
            .filter_map(|(&(trace, number), slot)| {
                let process = traces[trace].numbered(number)?;
                Some((
                    process.events_from(slot.members_read).iter().map(weight).sum::<u64>(),
                    &traces[trace],
                    process,
                    slot,
                ))
            })
            .collect();

        let total: u64 = jobs.iter().map(|job| job.0).sum();
        let done = AtomicU64::new(0);
        let on_member = |member: &Member| progress(done.fetch_add(weight(member), Ordering::Relaxed), total);
        let cores = parallel::cores();
        parallel::try_for_each(
            jobs,
            |job| job.0,
            |(bytes, trace, process, slot)| {
                // A process gets helpers by its share of the work.
                let share = (cores as f64 * bytes as f64 / total.max(1) as f64).ceil() as usize;
                slot.advance(trace, process, share.saturating_sub(1).min(MAX_HELPERS), on_member).map_err(|error| {
                    let (program, pid) = (program_name(&process.start), process.start.pid);
                    anyhow!("cannot replay {program} (pid {pid}) in {}: {error}", trace.path().display())
                })
            },
        )?;
        // A parent may tell how its child ended long after the child's replay is over.
        for (&(trace, number), slot) in &mut self.slots {
            if let Some(summary) = &mut slot.finished
                && summary.facts.ended == Ended::Killed
                && !summary.facts.is_merged()
                && let Some(exit) = traces[trace].numbered(number).and_then(|process| process.exit)
                && !exit.killed
            {
                Arc::make_mut(summary).note_unseen_exit();
            }
        }
        Ok(total)
    }

    pub fn snapshot(&self) -> Snapshot {
        let summary =
            |slot: &ProcessSlot| slot.finished.clone().or_else(|| Some(Arc::new(slot.replay.as_ref()?.summary())));
        let mut processes: Vec<_> = self.slots.values().filter_map(summary).collect();
        // A process that was gone at a moment of the run holds nothing then. A time past the run is its end.
        let run_end_us = processes.iter().map(|process| process.facts.end_us).max().unwrap_or(0);
        for process in &mut processes {
            let facts = &process.facts;
            let gone_at = |moment: &PlacedMoment| match moment.boundary_in(facts.id) {
                Boundary::Time(us) => facts.ended != Ended::Running && facts.end_us < us && us <= run_end_us,
                _ => false,
            };
            let (before_opening, before_closing) = (gone_at(&self.since), gone_at(&self.at));
            if before_opening || before_closing {
                let process = Arc::make_mut(process);
                process.facts.gone_at_closing = before_closing;
                for heap in &mut process.heaps {
                    heap.vacate(before_opening);
                }
            }
        }
        let untraced = self.tree.untraced(processes.iter().map(|process| &process.facts));
        Snapshot { processes, untraced, damage: self.damage.clone(), window: self.options.window.clone() }
    }
}

impl ProcessSlot {
    fn advance(
        &mut self,
        trace: &Trace,
        process: &TracedProcess,
        helpers: usize,
        on_member: impl Fn(&Member),
    ) -> Result<(), LimitExceeded> {
        let Some(mut replay) = self.replay.take() else { return Ok(()) };
        replay.resume(trace, process)?;
        let members = process.events_from(std::mem::replace(&mut self.members_read, process.member_count()));
        let outcome = trace.for_each_batch(members, helpers, |member, batch| {
            on_member(member);
            replay.feed(member.index.sequence, batch)
        });
        let goes_on = outcome.is_ok() && process.recording;
        match outcome.map_err(anyhow::Error::downcast) {
            Err(Ok(exceeded)) => return Err(exceeded),
            Err(Err(error)) => replay.lose(format!("{error:#}")),
            Ok(()) => {}
        }
        if goes_on {
            self.replay = Some(replay);
        } else {
            if !process.recording {
                replay.note_gone(process.exit.is_some_and(|exit| exit.killed));
            }
            self.finished = Some(Arc::new(replay.finish(process.recording)));
            self.observers = replay.end_watch();
            replay.claim_memory(false)?;
            self._budget = Some(replay.into_budget());
        }
        Ok(())
    }
}

pub(super) fn weight(member: &Member) -> u64 {
    member.index.payload_len.into()
}

fn is_selected(process: &TracedProcess, options: &ReplayOptions) -> bool {
    let is_wanted = |wanted: &String| process_matches(&process.start, wanted) || *wanted == image_name(process.id);
    options.process.as_ref().is_none_or(is_wanted)
}
