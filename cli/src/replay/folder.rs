//! Replays a process in order to fold it.

use super::boundary::Boundary;
use super::limits::{LimitExceeded, MemoryBudget};
use super::observer::Observers;
use super::options::ReplayOptions;
use super::process::{Ended, KeptNotes, Launch, ProcessFacts, ProcessReplay, ProcessTree};
use crate::folded;
use crate::trace::{Member, Trace, TracedProcess};
use anyhow::{Result, ensure};
use hashbrown::HashSet;

/// Folds the processes of one trace, any number at a time.
pub(crate) struct ProcessFolder<'a> {
    trace: &'a Trace,
    budget: MemoryBudget,
    /// Gives a process the observers whose findings are stored with it.
    observers: &'a (dyn Fn(&ProcessFacts) -> Observers + Sync),
}

impl<'a> ProcessFolder<'a> {
    pub fn new(trace: &'a Trace, observers: &'a (dyn Fn(&ProcessFacts) -> Observers + Sync)) -> Result<Self> {
        Ok(Self { trace, budget: MemoryBudget::of_machine()?, observers })
    }

    fn facts(&self, process: &TracedProcess) -> ProcessFacts {
        ProcessFacts {
            id: process.id,
            run: process.run,
            key: (0, process.number),
            start: process.start.clone(),
            start_us: self.trace.offset_us(process),
            ..ProcessFacts::default()
        }
    }

    fn replay(&self, process: &TracedProcess) -> ProcessReplay {
        let options = ReplayOptions { by_thread: true, ..ReplayOptions::default() };
        let whole_run = [Boundary::Birth(0), Boundary::End];
        let mut replay = ProcessReplay::new(self.facts(process), whole_run, &options, self.budget.new_part());
        replay.watch(self.observers);
        replay
    }

    /// Folds these members, which are the process's first, into its earlier fold. `is_over` says that they are all that
    /// it will ever have. `goes_on` is told of each, and can give up.
    pub fn fold(
        &self,
        process: &TracedProcess,
        (members, is_over): (&[Member], bool),
        helpers: usize,
        goes_on: impl Fn(&Member) -> bool,
    ) -> Result<folded::Process> {
        let mut replay = self.replay(process);
        let earlier = replay.resume(self.trace, process)?;
        let mut notes = earlier.map(|it| KeptNotes::of(&it, self.trace.offset_us(process))).unwrap_or_default();
        let mut has_given_up = false;
        let outcome = self.trace.for_each_batch(members, helpers, |member, batch| {
            has_given_up = !goes_on(member);
            ensure!(!has_given_up, "the fold was given up");
            replay.feed(member.index.sequence, batch)?;
            replay.keep_notes(&batch.notes, &mut notes);
            Ok(())
        });
        match outcome {
            Err(error) if has_given_up || error.is::<LimitExceeded>() => return Err(error),
            Err(error) => replay.lose(format!("{error:#}")),
            Ok(()) => {}
        }
        if is_over {
            replay.note_gone(process.exit.is_some_and(|exit| exit.killed));
            let mut summary = replay.finish(false);
            if summary.facts.ended == Ended::Killed && process.exit.is_some_and(|exit| !exit.killed) {
                replay.note_unseen_exit(&mut summary);
            }
        }
        let mut stored = replay.fold(notes);
        if is_over {
            let folded::Calls { threads, scanned_reallocs, .. } = stored.calls;
            stored.calls = folded::Calls { threads, scanned_reallocs, ..folded::Calls::default() };
        }
        Ok(stored)
    }

    /// Makes one account of those with the same stack, thread and name. `process` is the one that the fold will be of.
    pub fn tidy(&self, process: &TracedProcess, stored: &folded::Process) -> Result<folded::Process> {
        let mut replay = self.replay(process);
        replay.unfold(stored)?;
        Ok(replay.fold(KeptNotes::of(stored, self.trace.offset_us(process))))
    }

    /// Drops the launches whose programs have joined. They would seem unanswered once those are merged.
    pub fn drop_answered_launches(&self, folds: &mut [(&TracedProcess, folded::Process)]) {
        let facts = |(process, stored): &(&TracedProcess, folded::Process)| {
            let launch = |it: &folded::Launch| Launch { pid: it.pid, path: it.path.clone(), time_us: it.time_us };
            let launches = stored.facts.launches.iter().map(launch).collect();
            ProcessFacts { launches, ended: Ended::Exit, ..self.facts(process) }
        };
        let facts: Vec<_> = folds.iter().filter(|(_, stored)| !stored.facts.launches.is_empty()).map(facts).collect();
        let mut tree = ProcessTree::default();
        self.trace.processes().iter().for_each(|process| tree.add(0, process));
        let open: HashSet<_> =
            tree.untraced(facts.iter()).into_iter().map(|it| (it.pid, it.time_us, it.path)).collect();
        for (_, stored) in folds {
            stored.facts.launches.retain(|it| open.contains(&(it.pid, it.time_us, it.path.clone())));
        }
    }
}
