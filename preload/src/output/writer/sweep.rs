//! Moving what dead processes have left in journals into the trace, so that the journals can go.

use super::Writer;
use crate::base::sys::{self, descriptors::File};
use crate::output::claim;
use crate::output::dead_journal::{self, Slot};
use crate::output::journal::FIRST_SLOTS;
use crate::output::room::Purpose;
use rustix::fs::{self, OFlags};
use std::sync::atomic::Ordering;
use track_format::journal::header;
use track_format::process::{ProcessId, liveness_byte};

crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_unlinkat];

/// The most journals in one round of the writer's work, for which the program's threads may be waiting.
const JOURNALS_PER_ROUND: usize = 4;
/// The age at which a journal without a header is not one that is just being made.
const STILLBORN_AFTER_S: u64 = 2;

impl Writer {
    /// Does a part of the sweep if one is due, and gives the time until it should be called again.
    pub(super) fn advance_sweep(&mut self, now_us: u64) -> u64 {
        if self.channels.has_forked.load(Ordering::Relaxed) && self.channels.has_forked.swap(false, Ordering::Relaxed) {
            self.sweep.note_fork(now_us);
        }
        if self.sweep.found.is_empty() && self.sweep.due_us.take_if(|due_us| now_us >= *due_us).is_some() {
            self.search();
            self.sweep.note_search(now_us);
        }
        self.sweep_found(JOURNALS_PER_ROUND);
        if self.sweep.found.is_empty() {
            self.sweep.due_us.map_or(u64::MAX, |due_us| due_us.saturating_sub(now_us))
        } else {
            0
        }
    }

    /// Sweeps for the last time. A short process that has seen no child killed is spared the search.
    pub(super) fn finish_sweep(&mut self) {
        if !self.sweep.killed.is_empty() || self.sweep.cost_us.is_some() {
            self.search();
            self.sweep_found(usize::MAX);
        }
    }

    fn search(&mut self) {
        let killed = std::mem::take(&mut self.sweep.killed);
        let Some(trace) = self.trace_file.open_to_recovery() else { return };
        let used_us = || sys::clock_us(libc::CLOCK_THREAD_CPUTIME_ID);
        let before_us = used_us();
        self.sweep.found = self.trace_file.location.journals().unwrap_or_default();
        self.sweep.found.retain(|&creator| creator != self.header.process && is_gone(trace, creator));
        self.sweep.cost_us = Some(used_us().saturating_sub(before_us));
        if !killed.is_empty() && self.journal.is_shared() {
            self.outside_peak(|writer| _ = writer.sweep_guests(&killed));
        }
    }

    fn sweep_found(&mut self, most: usize) {
        let creators = self.sweep.found.split_off(self.sweep.found.len().saturating_sub(most));
        if !creators.is_empty() {
            self.outside_peak(|writer| {
                for creator in creators {
                    writer.sweep_journal(creator);
                }
            });
        }
    }

    /// Keeps the memory that a recovery takes between two ticks from passing for a peak of the program's.
    fn outside_peak(&mut self, recover: impl FnOnce(&mut Self)) {
        let before_kib = self.proc_stats.peak_resident_kib();
        recover(self);
        let after_kib = self.proc_stats.peak_resident_kib();
        if after_kib > before_kib {
            self.sweep.note_raised_peak(before_kib, after_kib);
            self.readings.ignore_peaks_up_to(after_kib);
        }
    }

    /// Removes the journal of a process that has lost its lock, once the trace has its events.
    fn sweep_journal(&mut self, creator: ProcessId) -> Option<()> {
        let path = self.trace_file.location.journal_path(creator);
        let journal = File::open(&path, OFlags::NOFOLLOW | OFlags::NONBLOCK).ok()?;
        let slots = dead_journal::slots(&journal)?;
        let headers: Vec<_> = slots.iter().filter(|slot| slot.is_header()).collect();
        match headers[..] {
            [] => {
                let now_s = sys::clock_us(libc::CLOCK_REALTIME) / 1_000_000;
                (now_s >= fs::fstat(&journal).ok()?.st_mtime as u64 + STILLBORN_AFTER_S).then_some(())?;
            }
            [own] if own.words[header::USERS] == 1 && own.words[header::LOCKED_ON] == self.host => {
                let members = self.missing_members(&journal, &slots, own)?;
                self.append_recovered(members)?;
            }
            _ => return None,
        }
        fs::unlink(path).ok()
    }

    /// Sweeps the killed children that used slots in this process's journal. A guest's lock lapses while its writer
    /// restarts, so only waiting for one shows that it is dead.
    fn sweep_guests(&mut self, killed: &[u32]) -> Option<()> {
        let slots = dead_journal::slots(self.journal.file.as_ref()?)?;
        let was_killed = |slot: &&Slot| slot.is_header() && killed.contains(&(slot.words[header::PID] as u32));
        for own in slots.iter().filter(was_killed) {
            let members = self.missing_members(self.journal.file.as_ref()?, &slots, own);
            if members.and_then(|members| self.append_recovered(members)).is_some() {
                dead_journal::erase(self.journal.file.as_ref()?, &slots, own, FIRST_SLOTS);
                self.journal.remove_user();
            }
        }
        Some(())
    }

    fn missing_members(&self, journal: &File, slots: &[Slot], own: &Slot) -> Option<Vec<u8>> {
        let trace = self.trace_file.open_to_recovery()?;
        let has_died = own.words[header::PID] != 0 && is_gone(trace, own.process());
        // One that died in mid-write is looked for by an offset. In a folded trace it is left to `tracker`.
        let can_be_found = own.words[header::APPENDING_AT] == 0 || self.trace_file.keeps_offsets();
        (has_died && can_be_found && own.words[header::RUN] == self.header.run).then_some(())?;
        dead_journal::missing_members(trace, journal, slots, own)
    }

    fn append_recovered(&mut self, members: Vec<u8>) -> Option<()> {
        let own = std::mem::replace(&mut self.trace_file.pending, members);
        let appended = self.trace_file.append(Purpose::Events, |_| {});
        self.trace_file.pending = own;
        appended.ok()
    }
}

fn is_gone(trace: &File, process: ProcessId) -> bool {
    claim::is_unlocked(trace, liveness_byte(process))
}
