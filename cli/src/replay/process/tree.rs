//! Which process started which, and which programs were started but never joined the trace.

use super::facts::{Ended, Launch, Parent, ProcessFacts};
use crate::model::ids::ProcessKey;
use crate::replay::text::file_name;
use crate::trace::TracedProcess;
use hashbrown::HashMap;
use track_format::process::{Origin, ProcessId, RunId};

/// While its run goes on, a program that was started this recently may yet join.
const PATIENCE_US: u64 = 2_000_000;

/// A pid with its trace and its run. Pids are unique only within one run.
type RunPid = (usize, RunId, u32);

/// An arrival that no launch has claimed is dropped once this many processes have joined after it.
const STALE_AFTER: usize = 16_384;

struct ExecStart {
    key: ProcessKey,
    program: Vec<u8>,
    has_parent: bool,
}

/// The parent of each process. It is known from the starts alone, so it covers the processes that are not replayed too.
#[derive(Default)]
pub struct ProcessTree {
    parents: HashMap<ProcessKey, Parent>,
    /// The processes that joined by an exec, in order.
    arrivals: HashMap<RunPid, Vec<ExecStart>>,
    by_id: HashMap<(usize, ProcessId), ProcessKey>,
    /// The latest process with each pid, and its parent's pid.
    latest: HashMap<RunPid, (ProcessKey, u32)>,
}

impl ProcessTree {
    /// Adds a process of the trace at this position, after all that joined before it.
    pub fn add(&mut self, trace: usize, process: &TracedProcess) {
        let (key, start) = ((trace, process.number), &process.start);
        let own = (trace, process.run, start.pid);
        let child_of = |key| Parent { key, replaced: false };
        let by_pid = self.latest.get(&(trace, process.run, start.parent_pid)).map(|&(key, _)| child_of(key));
        let parent = match (start.origin, self.latest.get(&own)) {
            (Origin::Fork(id), _) => self.by_id.get(&(trace, id)).copied().map(child_of).or(by_pid),
            // An earlier holder of the pid under another living parent is an unrelated process.
            (Origin::Exec, Some(&(key, parent_pid))) if parent_pid == start.parent_pid || by_pid.is_none() => {
                Some(Parent { key, replaced: true })
            }
            (Origin::Exec, _) => by_pid,
            (Origin::First | Origin::Attach, _) => None,
        };
        self.parents.extend(parent.map(|parent| (key, parent)));
        if start.origin == Origin::Exec {
            let program = file_name(start.command.first().unwrap_or(&start.executable)).to_vec();
            self.arrivals.entry(own).or_default().push(ExecStart { key, program, has_parent: parent.is_some() });
        }
        self.by_id.insert((trace, process.id), key);
        self.latest.insert(own, (key, start.parent_pid));
    }

    /// Drops an ended process. Its arrival stays, since its parent may not have written the launch yet.
    pub fn forget(&mut self, trace: usize, process: &TracedProcess) {
        let (key, own) = ((trace, process.number), (trace, process.run, process.start.pid));
        self.parents.remove(&key);
        self.by_id.remove(&(trace, process.id));
        if self.latest.get(&own).is_some_and(|latest| latest.0 == key) {
            self.latest.remove(&own);
        }
    }

    pub fn parent(&self, process: ProcessKey) -> Option<Parent> {
        self.parents.get(&process).copied()
    }

    /// Drops those of a process's launches that were answered, and their answers.
    pub fn drop_answered(&mut self, ProcessFacts { key, run, launches, .. }: &mut ProcessFacts) {
        launches.retain(|launch| {
            let Some(arrivals) = self.arrivals.get_mut(&(key.0, *run, launch.pid)) else { return true };
            arrivals.iter().position(|arrival| arrival.key > *key).map(|answer| arrivals.remove(answer)).is_none()
        });
    }

    /// `counts` has the number of processes that each trace has had.
    pub fn drop_stale_arrivals(&mut self, counts: &[usize]) {
        self.arrivals.retain(|&(trace, ..), arrivals| {
            arrivals.retain(|arrival| arrival.key.1 + STALE_AFTER > counts[trace]);
            !arrivals.is_empty()
        });
    }

    /// The launches that no process answered. `processes` are in the order of their keys.
    pub fn untraced<'a>(&self, processes: impl Iterator<Item = &'a ProcessFacts>) -> Vec<Launch> {
        let mut waiting: HashMap<RunPid, Vec<&ExecStart>> =
            self.arrivals.iter().map(|(&pid, arrivals)| (pid, arrivals.iter().collect())).collect();
        let processes: Vec<_> = processes.collect();
        // How far each run that goes on has come. A process that has made an exec tells no time after that.
        let mut now_us = HashMap::<_, u64>::new();
        for process in processes.iter().filter(|process| process.ended == Ended::Running && !process.detached) {
            let now_us = now_us.entry((process.key.0, process.run)).or_default();
            *now_us = process.end_us.max(*now_us);
        }
        let mut unanswered = Vec::new();
        for process in processes {
            let now_us = now_us.get(&(process.key.0, process.run));
            for launch in &process.launches {
                let arrivals = waiting.entry((process.key.0, process.run, launch.pid)).or_default();
                match arrivals.iter().position(|arrival| arrival.key > process.key) {
                    Some(answer) => _ = arrivals.remove(answer),
                    None if now_us.is_some_and(|now_us| now_us.saturating_sub(launch.time_us) < PATIENCE_US) => {}
                    None => unanswered.push((process, launch)),
                }
            }
        }
        // In a new pid namespace a child knows itself by another pid than its parent does.
        let mut orphans = HashMap::<_, usize>::new();
        for (&(trace, run, _), arrivals) in &waiting {
            for arrival in arrivals.iter().filter(|arrival| !arrival.has_parent) {
                *orphans.entry((trace, run, arrival.program.as_slice())).or_default() += 1;
            }
        }
        unanswered.retain(|(process, launch)| {
            let orphan = orphans.get_mut(&(process.key.0, process.run, file_name(launch.path.as_bytes())));
            orphan.filter(|count| **count != 0).map(|count| *count -= 1).is_none()
        });
        unanswered.into_iter().map(|(_, launch)| launch.clone()).collect()
    }
}
