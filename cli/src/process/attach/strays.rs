//! Programs that an attached process starts past the hooks, as Go does. Nothing in the trace tells of them.

use super::descendants::{JOINING_TIME, UnrecordedDescendants, is_unrecorded, listed};
use super::procfs::{Mapping, TargetProcess};
use crate::model::units;
use crate::trace::Trace;
use anyhow::Result;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const LEAST_PAUSE: Duration = Duration::from_millis(100);
/// A look reads all of /proc, so the pause after it is at least this many times as long.
const PAUSE_PER_LOOK: u32 = 20;

/// The children of recorded processes that have been seen without the library.
#[derive(Default)]
pub struct Strays {
    /// The pid of each, and the pid by which it knows itself.
    seen: BTreeMap<u32, u32>,
    next_look: Option<Instant>,
}

impl Strays {
    pub fn look_if_due(&mut self, earlier: &UnrecordedDescendants, trace: &Trace) {
        if self.next_look.is_none_or(|time| Instant::now() >= time) {
            self.look(earlier, trace);
        }
    }

    pub fn look(&mut self, earlier: &UnrecordedDescendants, trace: &Trace) {
        let start = Instant::now();
        for process in earlier.later_ones() {
            let Ok(thread) = process.any_thread() else { continue };
            let has_recorded_parent =
                || thread.status_number("PPid").is_some_and(|pid| !is_unrecorded(TargetProcess { pid }, trace));
            if is_unrecorded(process, trace) && has_recorded_parent() && has_library(process) == Some(false) {
                self.seen.insert(process.pid, thread.status_number("NStgid").unwrap_or(process.pid));
            }
        }
        self.next_look = Some(Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_PER_LOOK));
    }

    /// What the trace lacks without them, as the object of "leaves out". Some were only seen just before they joined.
    pub fn left_out(mut self, trace: &mut Trace) -> Result<Option<String>> {
        let start = Instant::now();
        while !self.seen.is_empty() {
            self.seen.retain(|&pid, _| has_library(TargetProcess { pid }) != Some(true));
            trace.refresh()?;
            self.seen.retain(|_, own_pid| trace.processes().iter().all(|traced| traced.start.pid != *own_pid));
            let strays: Vec<_> = self.seen.keys().map(|&pid| TargetProcess { pid }).collect();
            let may_join = start.elapsed() < JOINING_TIME && strays.iter().any(|stray| stray.any_thread().is_ok());
            if !strays.is_empty() && !may_join {
                let count = units::counted(strays.len() as i64, "program");
                return Ok(Some(format!("{count} that the attach could not follow ({})", listed(&strays))));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(None)
    }
}

/// Returns `None` for a process that is ending. One that may not be looked into has privileges, and so no library.
fn has_library(process: TargetProcess) -> Option<bool> {
    match process.mappings() {
        Ok(mappings) => (!mappings.is_empty()).then(|| mappings.iter().any(Mapping::is_recorder)),
        Err(_) => process.any_thread().ok().map(|_| false),
    }
}
