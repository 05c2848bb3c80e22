//! Gives dead processes the events that they left in journals. No file is changed.

use super::contents::{Buffers, Member, Trace};
use super::journal::{Journal, JournalContents};
use super::source::Source;
use anyhow::Result;
use hashbrown::HashSet;
use std::io::ErrorKind;
use track_format::note::Note;
use track_format::process::{Origin, ProcessId};
use track_format::recover::{is_recovered, recover};
use track_format::unpack::Batch;

/// The start of the remark on a journal that cannot be read.
pub(super) const UNRECOVERED: &str = "cannot be completed from";

impl Trace {
    /// Recovers the events of dead processes. All that these processes wrote must have been scanned.
    pub(super) fn recover(&mut self, dead: &HashSet<ProcessId>) {
        if self.file().is_none() {
            return;
        }
        let mut journals = match Journal::beside(&self.path) {
            Ok(journals) => journals,
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => {
                for &id in dead {
                    if self.lacks_end(id) {
                        self.await_journal(id, &format!("its folder: {error}"));
                    }
                }
                return;
            }
        };
        journals.retain(|journal| self.positions.contains_key(&journal.creator));
        for journal in &journals {
            self.recover_from(journal, dead);
        }
    }

    fn recover_from(&mut self, journal: &Journal, dead: &HashSet<ProcessId>) {
        let hindrance = |error: &anyhow::Error| format!("{}: {error:#}", journal.path.display());
        match journal.open() {
            Ok(contents) => {
                for &id in contents.headers.keys().filter(|&&id| dead.contains(&id) && !journal.is_recording(id)) {
                    if let Err(error) = self.recover_process(&contents, id) {
                        self.await_journal(id, &hindrance(&error));
                    }
                }
            }
            // A live process may remove its journal at any time.
            Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::NotFound) => {}
            Err(error) => {
                for &id in dead {
                    if id == journal.creator || self.may_be_guest(id, journal.creator) {
                        self.await_journal(id, &hindrance(&error));
                    }
                }
            }
        }
    }

    fn await_journal(&mut self, id: ProcessId, hindrance: &str) {
        self.processes[self.positions[&id]].awaits_journal = true;
        self.damage.remark(format!("{UNRECOVERED} {hindrance}"));
    }

    fn lacks_end(&self, id: ProcessId) -> bool {
        let last = || self.process(id)?.events.last().and_then(|last| self.batch(last));
        !self.settled.contains(&id) && !last().is_some_and(|batch| has_ended(&batch))
    }

    /// Whether a dead process may have left events in the journal of `host`, which takes in only its forked descendants.
    fn may_be_guest(&self, id: ProcessId, host: ProcessId) -> bool {
        let parent = |&id: &ProcessId| match self.process(id)?.start.origin {
            Origin::Fork(parent) => Some(parent),
            _ => None,
        };
        // A damaged trace may have a circle of parents.
        let mut ancestors = std::iter::successors(parent(&id), parent).take(self.processes.len());
        ancestors.any(|ancestor| ancestor == host || self.process(ancestor).is_none()) && self.lacks_end(id)
    }

    fn recover_process(&mut self, journal: &JournalContents, id: ProcessId) -> Result<()> {
        let process = &self.processes[self.positions[&id]];
        let mut next_sequence =
            process.events.last().map_or(process.first_sequence(), |last| last.index.sequence.saturating_add(1));
        // A fold that was interrupted has left only its first members. Recovery makes the same ones again.
        for member in process.events.iter().rev() {
            match self.batch(member) {
                Some(batch) if has_ended(&batch) => {
                    self.settled.insert(id);
                    return Ok(());
                }
                Some(batch) if is_recovered(&batch) => next_sequence = member.index.sequence,
                _ => break,
            }
        }
        if let Some(slots) = journal.slots_of(id)? {
            self.sources.push(Source::Recovered(recover(&slots, id, next_sequence)?));
            self.scan(self.sources.len() - 1, 0)?;
        }
        self.settled.insert(id);
        Ok(())
    }

    /// The events of a member. Replay reports a member that gives none.
    pub(super) fn batch(&self, member: &Member) -> Option<Batch> {
        Batch::decode(self.read(member, &mut Buffers::default()).ok()?.body).ok()
    }

    /// Whether a journal would have nothing left to give, once all that was recovered is in the file.
    pub(super) fn is_spent(&self, journal: &Journal) -> bool {
        let Some(file) = self.file() else { return false };
        let creator = self.process(journal.creator);
        let needed_by_copy = || creator.is_none_or(|creator| journal.namesake_may_be_of(creator.run));
        if !journal.is_named_after(file) && needed_by_copy() || self.is_locked_by(journal.creator) {
            return false;
        }
        let Ok(contents) = journal.open() else { return false };
        contents.headers.iter().all(|(&id, header)| {
            // Killed between opening its journal and writing its start.
            let stillborn = header.members_written == 0 && self.run_starts_us.contains_key(&header.run);
            self.settled.contains(&id) || stillborn && self.process(id).is_none() && !self.is_locked_by(id)
        })
    }
}

fn has_ended(batch: &Batch) -> bool {
    let notes = (0..batch.notes.len() as u32).filter_map(|position| batch.note(position));
    notes.fold(false, |ended, note| match note {
        Note::End { .. } => true,
        Note::Resumed => false,
        _ => ended,
    })
}
