//! Advances a replay for as long as a run goes on, in memory that does not grow with its ended processes.

use super::driver::{ProcessSlot, Replay, weight};
use super::merged::{MergedProcess, ProcessKind};
use super::observer::Observers;
use super::options::Progress;
use super::process::{Ended, ProcessFacts, ProcessSummary};
use crate::model::ids::ProcessKey;
use crate::trace::Trace;
use anyhow::Result;
use hashbrown::HashSet;
use std::sync::Arc;
use track_format::event::StackId;

/// How many ended processes stay apart: those that ended last.
const KEPT_APART: usize = 100;
/// How many of a process's first threads stay apart. The trace does not tell which have ended.
const THREADS_APART: u32 = 1024;
/// How many new processes are replayed between two merges.
const ADMITTED_AT_ONCE: usize = 256;
/// Past this many kinds, the processes of further programs are merged with each other.
const MAX_KINDS: usize = 64;

/// A process that is being merged.
pub(crate) struct Merging<'a> {
    pub facts: &'a ProcessFacts,
    pub observers: &'a Observers,
    /// The merged number of each of its stacks.
    pub stacks: &'a [StackId],
}

/// How ended processes are merged.
#[derive(Clone, Copy)]
pub(crate) struct MergeRules {
    /// Adds what a process's observers saw to those of the merged process.
    pub observers: fn(&Merging, &mut Observers),
    /// A process that must stay apart.
    pub spared: Option<ProcessKey>,
}

impl Replay {
    /// Like [`Self::advance`], but merges the older ended processes, and makes the traces forget what it has read.
    /// The window must be the whole run.
    pub(crate) fn advance_merging(
        &mut self,
        traces: &mut [Trace],
        rules: MergeRules,
        progress: Progress,
    ) -> Result<()> {
        self.threads_apart = THREADS_APART;
        let members = traces.iter().flat_map(Trace::processes).flat_map(|process| &process.events);
        let (total, mut done) = (members.map(weight).sum(), 0);
        loop {
            let is_last = self.admit(traces, ADMITTED_AT_ONCE) < ADMITTED_AT_ONCE;
            done += self.advance_admitted(traces, &move |more, _| progress(done + more, total))?;
            self.merge_ended(traces, rules);
            if is_last {
                break;
            }
        }
        for (position, trace) in traces.iter_mut().enumerate() {
            let is_apart = |slot: &ProcessSlot| slot.finished.as_ref().is_none_or(|it| !it.facts.is_merged());
            for process in trace.forget(|number| self.slots.get(&(position, number)).is_some_and(is_apart)) {
                self.tree.forget(position, &process);
            }
        }
        Ok(())
    }

    /// The ended processes that are too many, the earliest first. A trace's first process names the run, and stays.
    fn due_for_merging(&self, traces: &[Trace], spared: Option<ProcessKey>) -> Vec<ProcessKey> {
        let is_gone = |(trace, number): ProcessKey| traces[trace].numbered(number).is_some_and(|it| !it.recording);
        let finished = self.slots.values().filter_map(|slot| Some(&slot.finished.as_ref()?.facts));
        let mut ended: Vec<_> = finished
            .filter(|facts| facts.ended != Ended::Running && !facts.is_merged() && is_gone(facts.key))
            .filter(|facts| facts.key.1 != 0 && Some(facts.key) != spared)
            .map(|facts| (facts.end_us, facts.key))
            .collect();
        ended.sort_unstable();
        ended.truncate(ended.len().saturating_sub(KEPT_APART));
        ended.into_iter().map(|(_, key)| key).collect()
    }

    fn merge_ended(&mut self, traces: &[Trace], rules: MergeRules) {
        let due = self.due_for_merging(traces, rules.spared);
        if due.is_empty() {
            return;
        }
        self.drop_answered_launches();
        let mut changed = HashSet::new();
        for key in due {
            let Some(ProcessSlot { finished: Some(process), observers, .. }) = self.slots.remove(&key) else {
                continue;
            };
            let mut kind = ProcessKind::of(&process.facts);
            if self.merged.len() >= MAX_KINDS && !self.merged.contains_key(&kind) {
                kind = kind.of_any_program();
            }
            let merged = self.merged.entry(kind).or_insert_with_key(|kind| MergedProcess::new(&process.facts, kind));
            let slot = self.slots.entry(merged.facts.key).or_insert_with(|| {
                let observers = self.make_observers.as_mut().map(|make| make(&merged.facts)).unwrap_or_default();
                ProcessSlot { observers, ..ProcessSlot::default() }
            });
            // The old summary shares the stack table, which would be copied.
            if let Some(old) = slot.finished.take() {
                merged.facts.launches.clone_from(&old.facts.launches);
            }
            let stacks = merged.absorb(&process);
            (rules.observers)(
                &Merging { facts: &process.facts, observers: &observers, stacks: &stacks },
                &mut slot.observers,
            );
            changed.insert(merged.facts.key);
        }
        for merged in self.merged.values().filter(|merged| changed.contains(&merged.facts.key)) {
            self.slots.entry(merged.facts.key).or_default().finished = Some(Arc::new(merged.summary()));
        }
    }

    /// A launch whose program has joined is of no more use, and would seem unanswered once that is forgotten.
    fn drop_answered_launches(&mut self) {
        for slot in self.slots.values_mut() {
            let has_launches = |process: &&mut Arc<ProcessSummary>| !process.facts.launches.is_empty();
            if let Some(replay) = &mut slot.replay {
                replay.drop_launches(|facts| self.tree.drop_answered(facts));
            } else if let Some(process) = slot.finished.as_mut().filter(has_launches) {
                self.tree.drop_answered(&mut Arc::make_mut(process).facts);
            }
        }
        self.tree.drop_stale_arrivals(&self.admitted);
    }
}
