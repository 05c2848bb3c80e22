//! The descendants that a process had before it was attached to. Those that it starts later join by themselves.

use super::procfs::TargetProcess;
use crate::model::units;
use crate::trace::Trace;
use anyhow::Result;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// How long a process that has just been started may take to join the trace.
pub const JOINING_TIME: Duration = Duration::from_millis(300);
const MOST_NAMED: usize = 5;

/// Finds each unrecorded descendant of a process once.
pub struct UnrecordedDescendants {
    ancestor: TargetProcess,
    /// Those that were there before their parents were attached to, and so cannot join.
    older: HashSet<u32>,
    found: HashSet<u32>,
}

impl UnrecordedDescendants {
    /// Takes stock, before the process is attached to.
    pub fn of(ancestor: TargetProcess) -> Self {
        let older = ancestor.descendants().iter().map(|process| process.pid).collect();
        // `tracker` may have been started by the very shell that it attaches to.
        Self { ancestor, older, found: HashSet::from([std::process::id()]) }
    }

    /// The living descendants that [`Self::find_more`] has not come across.
    pub fn later_ones(&self) -> impl Iterator<Item = TargetProcess> {
        self.ancestor.descendants().into_iter().filter(|process| !self.found.contains(&process.pid))
    }

    /// Returns those that no earlier call has, parents first.
    pub fn find_more(&mut self, trace: &mut Trace) -> Result<Vec<TargetProcess>> {
        let mut candidates = self.ancestor.descendants();
        candidates.retain(|process| self.found.insert(process.pid));
        let start = Instant::now();
        loop {
            trace.refresh()?;
            candidates.retain(|&process| is_unrecorded(process, trace));
            if candidates.iter().all(|process| self.older.contains(&process.pid)) || start.elapsed() > JOINING_TIME {
                return Ok(candidates);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Whether the process lives, and has not been in the trace.
pub fn is_unrecorded(process: TargetProcess, trace: &Trace) -> bool {
    let Ok(thread) = process.any_thread() else { return false };
    let own_pid = thread.status_number("NStgid").unwrap_or(process.pid);
    trace.processes().iter().all(|traced| traced.start.pid != own_pid)
}

/// What a trace lacks without these descendants, as the object of "leaves out".
pub fn left_out(descendants: &[TargetProcess]) -> String {
    let count = units::counted(descendants.len() as i64, "descendant");
    format!("{count} from before the attach ({})", listed(descendants))
}

/// The first few pids.
pub fn listed(descendants: &[TargetProcess]) -> String {
    let mut pids: Vec<_> = descendants.iter().take(MOST_NAMED).map(|process| process.pid.to_string()).collect();
    if descendants.len() > MOST_NAMED {
        pids.push("…".to_owned());
    }
    pids.join(", ")
}
