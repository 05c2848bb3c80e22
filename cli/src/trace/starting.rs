//! Notices a run that only seems to be over: during an exec, neither the old program nor the new one holds a lock.

use super::contents::Trace;
use std::path::Path;
use std::time::Duration;
use track_format::note::Note;

/// How long after the last write to the file a new program is waited for.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

impl Trace {
    /// Whether the file was written to within [`PATIENCE`].
    pub(super) fn is_fresh(&self) -> bool {
        let modified = self.file().and_then(|file| file.metadata().ok()?.modified().ok());
        modified.is_some_and(|time| time.elapsed().is_ok_and(|age| age < PATIENCE))
    }

    /// Whether a process's last act was to start a program that runs on this machine, and has not joined.
    pub(super) fn awaits_a_program(&self) -> bool {
        let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let last_offset = |position: &usize| self.processes[*position].events.last().map(|member| member.offset);
        // Decoding every process's last member would take long, and a launch by any other one is older.
        let last_writer = (0..self.processes.len()).max_by_key(last_offset);
        let alive = self.latest_by_pid.iter().filter(|((_, pid), _)| is_alive(*pid)).map(|(_, &position)| position);
        alive
            .chain(last_writer)
            .any(|position| self.processes[position].start.host == host.trim_ascii() && self.has_open_launch(position))
    }

    fn has_open_launch(&self, position: usize) -> bool {
        let process = &self.processes[position];
        let Some(batch) = process.events.last().and_then(|member| self.batch(member)) else { return false };
        let has_joined = |pid| self.latest_by_pid.get(&(process.run, pid)).is_some_and(|&latest| latest > position);
        (0..batch.notes.len() as u32)
            .any(|note| matches!(batch.note(note), Some(Note::Launch { pid, .. }) if !has_joined(pid) && is_alive(pid)))
    }
}

fn is_alive(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}
