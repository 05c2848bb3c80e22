//! Folds the whole of a finished trace.

use crate::analyses::harness::{HarnessStacks, TestsPeak};
use crate::analyses::timelines::StackTimelines;
use crate::parallel;
use crate::pipeline::stages::Pipeline;
use crate::profile::{ProfileOptions, Report, name_stacks};
use crate::replay::{ProcessFacts, ProcessFolder, Progress, ReplayOptions};
use crate::trace::{Cut, Member, TracedProcess};
use anyhow::{Context, Result, bail, ensure};
use std::sync::atomic::{AtomicU64, Ordering};

fn weight(members: &[Member]) -> u64 {
    members.iter().map(|member| u64::from(member.index.payload_len)).sum()
}

impl Pipeline {
    /// Gives the bytes of a folded trace that needs no other file, and the profile. No file is changed.
    pub fn compact(&mut self, progress: Progress) -> Result<(Vec<u8>, Report)> {
        ensure!(!self.is_recording(), "it is still being recorded; `--max-size` folds a trace while it grows");
        let (options, replay) =
            (ProfileOptions::latest(), ReplayOptions { without_shapes: true, ..Default::default() });
        let snapshot = self.replay(&replay, progress)?;
        let (report, _) = self.full_profile(&snapshot, &options)?;
        let named = name_stacks(&snapshot.processes, &mut self.symbolizer, &options.plumbing);
        let harness = HarnessStacks::find(&snapshot, &named);
        drop((snapshot, named));
        let [trace] = &self.traces[..] else { bail!("only one trace can be folded at a time") };

        let observers = |facts: &ProcessFacts| {
            let observers = harness.as_ref().map(|harness| TestsPeak::observers(harness, facts));
            observers.unwrap_or_default().with(StackTimelines::new(facts, false))
        };
        let without_harness = |facts: &ProcessFacts| crate::replay::Observers::of(StackTimelines::new(facts, false));
        let (anew, again) = (ProcessFolder::new(trace, &observers)?, ProcessFolder::new(trace, &without_harness)?);
        let total = trace.processes().iter().map(|process| weight(&process.events)).sum();
        let done = AtomicU64::new(0);
        let count = |member: &Member| {
            progress(done.fetch_add(member.index.payload_len.into(), Ordering::Relaxed), total);
            true
        };
        let mut folds = vec![Vec::new(); trace.processes().len()];
        let fold = |(process, members): (&TracedProcess, &mut Vec<u8>)| {
            // An earlier fold has the peak without the harness only if it was made like this one.
            let has_tests = |fold| trace.read_fold(fold).is_some_and(|it| it.heaps.iter().any(|it| it.tests.is_some()));
            let folder = if process.fold.as_deref().is_none_or(has_tests) { &anew } else { &again };
            let share = Cut::ALL.share_of(process).context("a process starts after the fold")?;
            let stored = folder.fold(process, share, 1, count);
            let stored = stored.with_context(|| format!("cannot replay pid {}", process.start.pid))?;
            *members = trace.image_maker(Cut::ALL).process(process, None, &stored)?;
            anyhow::Ok(())
        };
        let jobs = trace.processes().iter().zip(&mut folds).collect();
        parallel::try_for_each(jobs, |(process, _)| weight(&process.events), fold)?;

        let mut maker = trace.image_maker(Cut::ALL);
        folds.insert(0, maker.first_member()?);
        folds.push(maker.others(self.symbolizer.unstored())?);
        Ok((folds.concat(), report))
    }
}
