//! Turns events into figures for each stack. Memory follows live blocks and distinct stacks, never events.

mod backing;
mod blocks;
mod calls;
mod cells;
mod chains;
mod family;
mod gpu;
mod heap;
mod heaps;
mod history;
mod holders;
mod ledger;
mod limits;
mod logbook;
mod misuse;
mod observer;
mod process;
mod region;
mod resident;
mod sample;
mod shapes;
mod stacks;
mod stays;
mod store;
mod summary;
mod timeline;
mod transfers;
mod vacancies;
mod window;

pub use crate::model::moment::{Moment, Window};
pub use backing::Fullness;
pub use blocks::Birth;
pub use chains::Reallocs;
pub use family::{Parent, ProcessKey};
pub use gpu::GpuFacts;
pub use history::{Course, History};
pub use holders::{Holder, Holders, Search};
pub use ledger::Peak;
pub use logbook::{Flow, Flows, Levels, Logbook};
pub use misuse::Fault;
pub(crate) use observer::Observers;
pub use observer::{Began, Ending, Observer, Sighting};
pub use resident::RssParts;
pub use shapes::{Class, Shape};
pub use stacks::{LoadedModule, StackTable};
pub use summary::{
    Ended, HeapKind, HeapSummary, Launch, MALLOC, MMAP, Mark, ProcessFacts, ProcessSummary, Row, ThreadName,
    UnwinderComparison, highest_peak, process_matches, program_name,
};
pub use timeline::{MAX_POINTS, Point, Timeline};
pub use transfers::Transfers;

use crate::trace::{self, Member, Trace};
use anyhow::{Result, anyhow, bail, ensure};
use family::Family;
use limits::{Allowance, Exceeded};
use process::ProcessReplay;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use window::{Boundary, Placed};

/// One replaying thread cannot keep more than this many decoding threads busy.
const MAX_HELPERS: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct ReplayOptions {
    pub window: Window,
    /// The heap whose peak the moment `peak` is; malloc's if `None`.
    pub heap: Option<String>,
    /// Replays only the processes with this pid or program name.
    pub process: Option<String>,
    /// Keeps each thread's figures apart.
    pub by_thread: bool,
    /// Saves the time that sizes, lifetimes and realloc chains take, and leaves each site's [`Shape`] empty.
    pub without_shapes: bool,
}

/// Is told how many of how many bytes one pass over the traces has read.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// The state of all processes at one point of a replay.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub processes: Vec<Arc<ProcessSummary>>,
    /// What is wrong with the files, a sentence each.
    pub damage: Vec<String>,
    /// The programs that were started and did not join.
    pub untraced: Vec<Launch>,
    pub window: Window,
}

/// One process's replay, which gives way to its summary when the process writes no more.
struct Slot {
    replay: Option<Box<ProcessReplay>>,
    finished: Option<Arc<ProcessSummary>>,
    /// Its observers, once it has finished.
    observers: Observers,
    members_read: usize,
}

/// Replays traces, and can go on when they have grown.
pub struct Replay {
    options: ReplayOptions,
    since: Placed,
    at: Placed,
    slots: BTreeMap<ProcessKey, Slot>,
    family: Family,
    damage: Vec<String>,
    allowance: Allowance,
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

    /// The same, and with a watcher every process has an observer, also those that join later.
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
        let (slots, family, damage) = Default::default();
        Ok(Self {
            options: options.clone(),
            since,
            at,
            slots,
            family,
            damage,
            allowance: Allowance::of_machine()?,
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
        self.family = Family::of(traces);
        for (key, process) in selected(traces, &self.options) {
            self.slots.entry(key).or_insert_with(|| {
                let window = [self.since.boundary_in(process.id), self.at.boundary_in(process.id)];
                let facts = ProcessFacts {
                    id: process.id,
                    run: process.run,
                    key,
                    trace: (traces.len() > 1).then(|| traces[key.0].path().display().to_string()),
                    parent: self.family.parent(key),
                    start: process.start.clone(),
                    start_us: traces[key.0].offset_us(process),
                    ..ProcessFacts::default()
                };
                let mut replay = ProcessReplay::new(facts, window, &self.options, self.allowance.clone());
                if let Some(make_observers) = &mut self.make_observers {
                    replay.watch(make_observers);
                }
                Slot {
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
        let mut jobs: Vec<_> = unfinished
            .map(|(&(trace, process), slot)| {
                let process = &traces[trace].processes()[process];
                (process.events[slot.members_read..].iter().map(weight).sum::<u64>(), &traces[trace], process, slot)
            })
            .collect();
        jobs.sort_by_key(|job| Reverse(job.0));

        let total: u64 = jobs.iter().map(|job| job.0).sum();
        let done = AtomicU64::new(0);
        let on_member = |member: &Member| progress(done.fetch_add(weight(member), Ordering::Relaxed), total);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = cores.min(jobs.len());
        let jobs = Mutex::new(jobs.into_iter());
        let refusal = OnceLock::new();
        let work = || {
            while let Some((bytes, trace, process, slot)) = jobs.lock().ok().and_then(|mut jobs| jobs.next()) {
                // A process gets helpers by its share of the work.
                let share = (cores as f64 * bytes as f64 / total.max(1) as f64).ceil() as usize;
                if let Err(error) = slot.advance(trace, process, share.saturating_sub(1).min(MAX_HELPERS), on_member) {
                    let (program, pid) = (program_name(&process.start), process.start.pid);
                    _ = refusal
                        .set(anyhow!("cannot replay {program} (pid {pid}) in {}: {error}", trace.path().display()));
                }
                if refusal.get().is_some() {
                    break;
                }
            }
        };
        thread::scope(|scope| {
            (1..workers).for_each(|_| _ = scope.spawn(work));
            work();
        });
        refusal.into_inner().map_or(Ok(()), Err)
    }

    pub fn snapshot(&self) -> Snapshot {
        let summary = |slot: &Slot| slot.finished.clone().or_else(|| Some(Arc::new(slot.replay.as_ref()?.summary())));
        let mut processes: Vec<_> = self.slots.values().filter_map(summary).collect();
        // A process that was gone at a moment of the run holds nothing then. A time past the run is its end.
        let run_end_us = processes.iter().map(|process| process.facts.end_us).max().unwrap_or(0);
        for process in &mut processes {
            let facts = &process.facts;
            let gone_at = |moment: &Placed| match moment.boundary_in(facts.id) {
                Boundary::Time(us) => facts.ended != Ended::Running && facts.end_us < us && us <= run_end_us,
                _ => false,
            };
            let (before_opening, before_closing) = (gone_at(&self.since), gone_at(&self.at));
            if before_opening || before_closing {
                let process = Arc::make_mut(process);
                process.facts.gone_at_closing = before_closing;
                process.heaps.iter_mut().for_each(|heap| heap.vacate(before_opening));
            }
        }
        let untraced = self.family.untraced(processes.iter().map(|process| &process.facts));
        Snapshot { processes, untraced, damage: self.damage.clone(), window: self.options.window.clone() }
    }
}

impl Slot {
    fn advance(
        &mut self,
        trace: &Trace,
        process: &trace::Process,
        helpers: usize,
        on_member: impl Fn(&Member),
    ) -> Result<(), Exceeded> {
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
) -> impl Iterator<Item = (ProcessKey, &'a trace::Process)> {
    let all = traces.iter().enumerate().flat_map(|(trace_at, trace)| {
        trace.processes().iter().enumerate().map(move |(process_at, process)| ((trace_at, process_at), process))
    });
    all.filter(|(_, process)| options.process.as_ref().is_none_or(|wanted| process_matches(&process.start, wanted)))
}

/// `survey` is a replay of the whole run, if one was needed.
fn place(moment: &Moment, survey: Option<&Snapshot>, heap: &str) -> Result<Placed> {
    let exactly = |process: &ProcessSummary, boundary, time_us| Placed {
        exact: Some((process.facts.id, boundary)),
        elsewhere: Boundary::Time(time_us),
    };
    Ok(match (moment, survey) {
        (Moment::Start, _) => Placed::everywhere(Boundary::Birth(0)),
        (Moment::End, _) | (Moment::Peak, None) => Placed::everywhere(Boundary::End),
        (Moment::Time(us), _) => Placed::everywhere(Boundary::Time(*us)),
        (Moment::Mark(label), None) => Placed::everywhere(Boundary::Mark(label.clone())),
        (Moment::Mark(label), Some(survey)) => {
            let (process, mark) = first_mark(survey, label)?;
            exactly(process, Boundary::Mark(label.clone()), mark.time_us)
        }
        (Moment::Peak, Some(survey)) => {
            let (position, peak) = survey.peak_of(heap)?;
            exactly(&survey.processes[position], Boundary::Birth(peak.birth), peak.time_us)
        }
    })
}

fn first_mark<'a>(snapshot: &'a Snapshot, label: &str) -> Result<(&'a ProcessSummary, &'a Mark)> {
    let marks =
        || snapshot.processes.iter().flat_map(|process| process.facts.marks.iter().map(move |mark| (&**process, mark)));
    let first = marks().filter(|(_, mark)| mark.label == label).min_by_key(|(_, mark)| mark.time_us);
    first.ok_or_else(|| {
        anyhow!("there is no mark `{label}`; there are: {}", some_of(marks().map(|(_, mark)| mark.label.clone())))
    })
}

impl Snapshot {
    /// While any process runs, the moment `end` is now, so the processes that have ended hold nothing and grow no more.
    /// It changes nothing once all have ended, or if the window closes at another moment.
    #[allow(dead_code)]
    pub(crate) fn release_ended_processes(&mut self) {
        let is_running = |process: &ProcessSummary| process.facts.ended == Ended::Running;
        if self.window.at != Moment::End || !self.processes.iter().any(|process| is_running(process)) {
            return;
        }
        for process in self.processes.iter_mut().filter(|process| !is_running(process)) {
            for heap in &mut Arc::make_mut(process).heaps {
                heap.vacate(false);
                heap.history = History::default();
            }
        }
    }

    /// The largest mean distance between samples, if any process was sampled.
    pub fn sample_bytes(&self) -> Option<u64> {
        self.processes.iter().map(|process| process.facts.start.sample_bytes).max().filter(|&bytes| bytes != 0)
    }

    /// The position of the process in which the heap has its highest peak, and that peak.
    pub fn peak_of(&self, heap: &str) -> Result<(usize, Peak)> {
        highest_peak(&self.processes, heap).ok_or_else(|| {
            let names = self.processes.iter().flat_map(|process| &process.heaps).map(|heap| heap.name.clone());
            anyhow!("there is no heap `{heap}`; there are: {}", some_of(names))
        })
    }
}

/// A list for an error message.
fn some_of(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}
