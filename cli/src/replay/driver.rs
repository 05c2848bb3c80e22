//! Replays the processes of some traces side by side, and goes on when the traces have grown.

use super::boundary::{Boundary, PlacedMoment};
use super::limits::{LimitExceeded, MemoryBudget};
use super::moments::{first_mark, place};
use super::observer::{Observer, Observers};
use super::options::{Progress, ReplayOptions};
use super::process::{Ended, ProcessFacts, ProcessReplay, ProcessSummary, ProcessTree, process_matches, program_name};
use super::snapshot::{Snapshot, some_of};
use crate::model::heap_kind::MALLOC;
use crate::model::ids::ProcessKey;
use crate::model::moment::{Moment, Window};
use crate::parallel;
use crate::trace::{Member, Trace, TracedProcess};
use anyhow::{Result, anyhow, bail, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One replaying thread cannot keep more than this many decoding threads busy.
const MAX_HELPERS: usize = 3;

/// One process's replay, which gives way to its summary when the process writes no more.
struct ProcessSlot {
    replay: Option<Box<ProcessReplay>>,
    finished: Option<Arc<ProcessSummary>>,
    /// The process's observers, once it has finished.
    observers: Observers,
    members_read: usize,
}

/// Replays traces, and can go on when they have grown.
pub struct Replay {
    options: ReplayOptions,
    since: PlacedMoment,
    at: PlacedMoment,
    slots: BTreeMap<ProcessKey, ProcessSlot>,
    tree: ProcessTree,
    damage: Vec<String>,
    budget: MemoryBudget,
    /// Gives each process that joins its observers.
    make_observers: Option<MakeObservers>,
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
        let mut replay = Self::prepare(traces, options, progress)?;
        replay.make_observers = Some(Box::new(make_observers));
        replay.advance(traces, progress)?;
        replay.check_window()?;
        Ok(replay)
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
        replay.admit(traces);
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
        let selected = selected(traces, options).count();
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
        let (slots, tree, damage) = Default::default();
        Ok(Self {
            options: options.clone(),
            since,
            at,
            slots,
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

    /// Gives each new process its slot.
    fn admit(&mut self, traces: &[Trace]) {
        self.tree = ProcessTree::of(traces);
        for (key, process) in selected(traces, &self.options) {
            self.slots.entry(key).or_insert_with(|| {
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
                let mut replay = ProcessReplay::new(facts, window, &self.options, self.budget.clone());
                if let Some(make_observers) = &mut self.make_observers {
                    replay.watch(make_observers);
                }
                ProcessSlot {
                    replay: Some(Box::new(replay)),
                    finished: None,
                    observers: Observers::default(),
                    members_read: 0,
                }
            });
        }
    }

    /// Replays what the same traces have gained by [`Trace::refresh`], the processes side by side.
    /// Fails only past a limit, after which the replay is of no use.
    pub fn advance(&mut self, traces: &[Trace], progress: Progress) -> Result<()> {
        self.damage = traces.iter().flat_map(Trace::damage).collect();
        self.admit(traces);
        let unfinished = self.slots.iter_mut().filter(|(_, slot)| slot.replay.is_some());
        let jobs: Vec<_> = unfinished
            .map(|(&(trace, process), slot)| {
                let process = &traces[trace].processes()[process];
                (process.events[slot.members_read..].iter().map(weight).sum::<u64>(), &traces[trace], process, slot)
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
        for (&(trace, process), slot) in &mut self.slots {
            if let (Some(summary), Some(exit)) = (&mut slot.finished, traces[trace].processes()[process].exit)
                && summary.facts.ended == Ended::Killed
                && !exit.killed
            {
                Arc::make_mut(summary).note_unseen_exit();
            }
        }
        Ok(())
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
        let members = &process.events[std::mem::replace(&mut self.members_read, process.events.len())..];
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
        }
        Ok(())
    }
}

fn weight(member: &Member) -> u64 {
    member.index.payload_len.into()
}

fn selected<'a>(
    traces: &'a [Trace],
    options: &'a ReplayOptions,
) -> impl Iterator<Item = (ProcessKey, &'a TracedProcess)> {
    let all = traces.iter().enumerate().flat_map(|(trace_at, trace)| {
        trace.processes().iter().enumerate().map(move |(process_at, process)| ((trace_at, process_at), process))
    });
    all.filter(|(_, process)| options.process.as_ref().is_none_or(|wanted| process_matches(&process.start, wanted)))
}
