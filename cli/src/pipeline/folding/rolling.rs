//! One fold of a trace that is being recorded. Unlike `compact`, it merges old threads and ended processes.

use crate::analyses::timelines::StackTimelines;
use crate::folded::{self, Merger};
use crate::replay::{Observers, ProcessFacts, ProcessFolder, program_name};
use crate::trace::{Cut, Trace, TracedProcess};
use anyhow::Result;
use std::cmp::Reverse;
use track_format::process::{Origin, ProcessStart, RunId};

/// Past this many sums of processes, those of further programs are merged with each other.
const MAX_SUMS: usize = 64;

/// How many of the processes that ended last stay apart, and how many bytes they may take together.
#[derive(Debug, Clone, Copy)]
pub(super) struct KeptApart {
    pub processes: usize,
    pub bytes: u64,
}

/// The sum of the ended processes that are alike.
struct Sum {
    /// The position of the first, whose place and id it takes.
    position: usize,
    run: RunId,
    start: ProcessStart,
    ending: Option<u32>,
    merger: Merger,
}

impl Sum {
    fn takes(&self, run: RunId, start: &ProcessStart, ending: Option<u32>) -> bool {
        let kind = |it: &ProcessStart| (std::mem::discriminant(&it.origin), it.sample_bytes, program_name(it));
        (self.run, self.ending, &self.start.executable) == (run, ending, &start.executable)
            && kind(&self.start) == kind(start)
    }
}

fn add_to_sum(sums: &mut Vec<Sum>, position: usize, process: &TracedProcess, stored: folded::Process) {
    let (run, ending) = (process.run, stored.facts.ending);
    let mut start = ProcessStart { pid: 0, ..process.start.clone() };
    start.command.truncate(1);
    if sums.len() >= MAX_SUMS && !sums.iter().any(|sum| sum.takes(run, &start, ending)) {
        start = ProcessStart { command: vec![b"(other programs)".into()], executable: Vec::new(), ..start };
    }
    let known = sums.iter().position(|sum| sum.takes(run, &start, ending)).unwrap_or_else(|| {
        sums.push(Sum { position, run, start, ending, merger: Merger::default() });
        sums.len() - 1
    });
    sums[known].merger.add(stored);
}

/// Makes the members that take the place of those before the cut. It fails once `goes_on` says no.
pub(super) fn image(trace: &Trace, cut: Cut, apart: KeptApart, goes_on: impl Fn() -> bool) -> Result<Vec<u8>> {
    let observers = |facts: &ProcessFacts| Observers::of(StackTimelines::new(facts, false));
    let folder = ProcessFolder::new(trace, &observers)?;
    // A journal is of use only while its processes are known.
    let in_journals = trace.processes_in_journals();
    let (mut folds, mut ended) = (Vec::new(), Vec::new());
    for process in trace.processes() {
        let Some(share @ (_, is_over)) = cut.share_of(process) else { continue };
        let mut stored = folder.fold(process, share, 1, |_| goes_on())?;
        if stored.merge_threads() {
            stored = folder.tidy(process, &stored)?;
        }
        let names_the_run = matches!(process.start.origin, Origin::First) || folds.is_empty();
        if is_over && stored.has_ended() && !names_the_run && !in_journals.contains(&process.id) {
            ended.push(folds.len());
        }
        folds.push((process, stored));
    }
    folder.drop_answered_launches(&mut folds);

    let (mut maker, mut members) = (trace.image_maker(cut), vec![Vec::new(); folds.len()]);
    let (mut is_merged, mut left) = (vec![false; folds.len()], apart);
    ended.sort_by_key(|&position| Reverse(folds[position].1.facts.end_us));
    for position in ended {
        let (process, stored) = &folds[position];
        if stored.merged == 0 && left.processes != 0 {
            members[position] = maker.process(process, None, stored)?;
            match left.bytes.checked_sub(members[position].len() as u64) {
                Some(bytes) => {
                    left = KeptApart { processes: left.processes - 1, bytes };
                    continue;
                }
                None => left.processes = 0,
            }
        }
        is_merged[position] = true;
    }

    let (processes, mut sums): (Vec<_>, _) = (folds.iter().map(|&(process, _)| process).collect(), Vec::new());
    for (position, (process, stored)) in folds.into_iter().enumerate() {
        if is_merged[position] {
            members[position].clear();
            add_to_sum(&mut sums, position, process, stored);
        } else if members[position].is_empty() {
            members[position] = maker.process(process, None, &stored)?;
        }
    }
    for Sum { position, start, merger, .. } in sums {
        let stored = folder.tidy(processes[position], &merger.finish())?;
        members[position] = maker.process(processes[position], Some(&start), &stored)?;
    }
    members.push(maker.others(Vec::new())?);
    Ok(members.concat())
}
