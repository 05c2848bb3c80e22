//! Lets a reader that follows a run for months drop what it has read from the table of contents.

use super::contents::{FILE, Member, Trace, TracedProcess};
use super::source::Source;
use anyhow::{Context, Result};
use hashbrown::HashSet;
use track_format::process::{Origin, ProcessId};

/// A process's members are dropped when it has this many, except the last few, which its recovery would look at.
const MAX_MEMBERS: usize = 1024;
const LAST_MEMBERS: usize = 16;

impl TracedProcess {
    /// How many members it has written, the forgotten ones included.
    pub(crate) fn member_count(&self) -> usize {
        self.forgotten_members + self.events.len()
    }

    /// Its members, without so many of the first. No others may have been forgotten.
    pub(crate) fn events_from(&self, count: usize) -> &[Member] {
        &self.events[count - self.forgotten_members..]
    }
}

impl Trace {
    /// The process with this [`TracedProcess::number`], unless it is forgotten.
    pub(crate) fn numbered(&self, number: usize) -> Option<&TracedProcess> {
        self.processes_from(number).first().filter(|process| process.number == number)
    }

    /// The processes with this number or a higher one.
    pub(crate) fn processes_from(&self, number: usize) -> &[TracedProcess] {
        &self.processes[self.processes.partition_point(|process| process.number < number)..]
    }

    pub(crate) fn has_forgotten(&self) -> bool {
        self.processes.len() != self.process_count || self.processes.iter().any(|it| it.forgotten_members != 0)
    }

    /// Reads the same file anew, with all that it holds by now.
    pub(crate) fn reopened(&self) -> Result<Self> {
        let file = self.file().context("the trace is not a regular file")?.try_clone()?;
        let mut trace = Self { path: self.path.clone(), sources: vec![Source::File(file)], ..Self::default() };
        trace.refresh()?;
        Ok(trace)
    }

    /// Drops older members, and the ended processes whose numbers are not wanted, which it gives.
    /// The caller must have read all the members that it needs.
    pub(crate) fn forget(&mut self, is_wanted: impl Fn(usize) -> bool) -> Vec<TracedProcess> {
        // A torn member is harmless only while its process is known to have written it again.
        let flaws = self.damage.flaws.iter().chain(&self.damage.tail);
        let mut kept: HashSet<ProcessId> = flaws.filter_map(|flaw| Some(flaw.torn()?.process)).collect();
        kept.extend(self.processes.first().map(|first| first.id));
        let mut lenders = HashSet::new();
        for process in self.processes.iter_mut().rev() {
            if process.events.len() >= MAX_MEMBERS {
                process.forgotten_members += process.events.drain(..process.events.len() - LAST_MEMBERS).len();
                process.events.shrink_to(MAX_MEMBERS);
            }
            // A forked process may be using the journal of any of its ancestors.
            let has_journal = process.recording || lenders.contains(&process.id);
            if let Origin::Fork(parent) = process.start.origin {
                lenders.extend(has_journal.then_some(parent));
            }
            kept.extend((has_journal || is_wanted(process.number)).then_some(process.id));
        }
        let forgotten: Vec<_> = self.processes.extract_if(.., |process| !kept.contains(&process.id)).collect();
        if !forgotten.is_empty() {
            forgotten.iter().for_each(|process| self.release(process));
            self.processes.shrink_to(2 * self.processes.len());
            let positions = || self.processes.iter().zip(0..);
            self.positions = positions().map(|(process, position)| (process.id, position)).collect();
            self.latest_by_pid = positions().map(|(it, position)| ((it.run, it.start.pid), position)).collect();
        }
        forgotten
    }

    fn release(&mut self, process: &TracedProcess) {
        self.settled.remove(&process.id);
        for member in process.events.iter().filter(|member| member.source != FILE) {
            if let Source::Recovered(members) = &mut self.sources[member.source] {
                *members = Vec::new();
                self.forgotten_with_journal.insert(process.id);
            }
        }
    }
}
