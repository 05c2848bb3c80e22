//! How much of the disk a recording may take: never its last, and no more than the user's cap.

use super::claim::{self, HeldLock, TraceLocation};
use super::shortfall;
use crate::base::sys::descriptors::File;
use crate::base::sys::{self, futex, seccomp};
use rustix::fs::{self, Stat};
use rustix::io::{Errno, Result};
use track_format::size_cap::{APPEND_LOCK_BYTE, FOLDER_LOCK_BYTE, append_limit, journals_limit, trace_limit};

// `fstatfs` is not among them, since recording can go on without it.
crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_newfstatat];

/// The errors for a write that would pass the cap, and for one that would take the last of the disk.
pub const AT_CAP: Errno = Errno::OVERFLOW;
pub const LOW_DISK: Errno = Errno::NOBUFS;

/// The bytes of the trace that a process locks from counting what the trace, or the journals, take until it has added
/// its own part.
const TRACE_TURN_BYTE: u64 = 2;
const JOURNALS_TURN_BYTE: u64 = 3;
/// The longest wait for a folder, which may be stopped.
const FOLD_PATIENCE_US: u64 = 60_000_000;
/// The part of the cap that is left for the file system's rounding.
const ROUNDING_BYTES: u64 = 8 << 10;
const LEAST_FREE_BYTES: u64 = 16 << 20;
const MOST_FREE_BYTES: u64 = 256 << 20;
/// An inherited seccomp filter cannot be read, so under a filter a smaller trace does not risk asking about the disk.
const ASKED_UNDER_FILTER_FROM: u64 = 1 << 20;

/// The user's bounds on disk space.
#[derive(Clone, Copy, Default)]
pub struct Room {
    /// The most that the trace and its journals take together.
    pub cap: Option<u64>,
    /// The space to leave on the disk, in place of the default.
    pub keep_free: Option<u64>,
}

/// What an append is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Events,
    /// The note that says why recording stops, for which a little room is kept.
    LastWords,
}

/// How much a journal's growth matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// A thread would have no chunk without it.
    Vital,
    /// It only makes recording faster.
    Optional,
}

/// The locks that an append holds under a cap.
#[derive(Default)]
pub struct Turn<'a> {
    _against_folder: Option<HeldLock<'a>>,
    _against_recorders: Option<HeldLock<'a>>,
}

pub fn has_folder(trace: &File) -> bool {
    claim::is_locked(trace, FOLDER_LOCK_BYTE)
}

fn size_of(file: &File) -> u64 {
    fs::fstat(file).map_or(0, |stat| stat.st_size as u64)
}

/// Gives the size at which a trace takes no more events.
fn events_limit(cap: u64) -> u64 {
    trace_limit(cap) - ROUNDING_BYTES - cap / 64
}

/// Gives the space to leave by default. It grows with the trace, so that a small one still fits on a crowded disk.
fn default_keep_free(disk_bytes: u64, trace_bytes: u64) -> u64 {
    (LEAST_FREE_BYTES + trace_bytes).min(MOST_FREE_BYTES).min(disk_bytes / 4)
}

impl Room {
    /// Waits until so many bytes may be appended. If a folder is there, that is once it has made room.
    pub fn take_turn(self, trace: &File, bytes: u64, purpose: Purpose) -> Result<Turn<'_>> {
        // A process that has lost the cap's variable must still keep out of a fold's way.
        if self.cap.is_none() && !has_folder(trace) {
            return Ok(Turn::default());
        }
        let deadline_us = sys::monotonic_us() + FOLD_PATIENCE_US;
        loop {
            // Where the file system has no locks, no folder has one either.
            let against_folder = HeldLock::shared(trace, APPEND_LOCK_BYTE);
            let is_rewritten = matches!(against_folder, Err(Errno::AGAIN | Errno::ACCESS));
            let is_late = sys::monotonic_us() >= deadline_us;
            let awaits_fold = |size| {
                let is_full = self.cap.is_some_and(|cap| {
                    size > append_limit(cap) || size + bytes > events_limit(cap) && bytes <= append_limit(cap)
                });
                // Once a process has given up, the others do not each wait as long.
                is_full && purpose == Purpose::Events && has_folder(trace) && !shortfall::is_marked(trace)
            };
            if !is_rewritten && !awaits_fold(size_of(trace)) {
                return Ok(Turn {
                    _against_folder: against_folder.ok(),
                    _against_recorders: HeldLock::exclusive_soon(trace, TRACE_TURN_BYTE),
                });
            }
            drop(against_folder);
            if is_late || is_rewritten && shortfall::is_marked(trace) {
                return Err(AT_CAP);
            }
            futex::sleep(2000);
        }
    }

    /// Checks that a trace of this size may grow by so many bytes.
    pub fn check_append(self, trace: &File, size: u64, bytes: u64, purpose: Purpose) -> Result<()> {
        let limit =
            |cap| if purpose == Purpose::Events { events_limit(cap) } else { trace_limit(cap) - ROUNDING_BYTES };
        if self.cap.is_some_and(|cap| size + bytes > limit(cap)) {
            return Err(AT_CAP);
        }
        // A trace can say why it has stopped only if it has begun.
        if purpose == Purpose::LastWords || size == 0 { Ok(()) } else { self.check_disk(trace, size, bytes) }
    }

    /// Tells whether the cap has room for a part of a scan, and then still for events.
    pub fn fits_scan_part(self, trace: &File, bytes: u64) -> bool {
        self.cap.is_none_or(|cap| has_folder(trace) || size_of(trace) + bytes + cap / 8 <= events_limit(cap))
    }

    fn check_disk(self, trace: &File, size: u64, bytes: u64) -> Result<()> {
        let is_risky = || size < ASKED_UNDER_FILTER_FROM && seccomp::may_be_filtered();
        if self.keep_free == Some(0) || seccomp::forbids_fstatfs() || is_risky() {
            return Ok(());
        }
        // A file system that has no size counts no blocks.
        let Some(disk) = fs::fstatfs(trace).ok().filter(|disk| disk.f_blocks != 0) else { return Ok(()) };
        let in_bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize as u64);
        let keep_free = self.keep_free.unwrap_or_else(|| default_keep_free(in_bytes(disk.f_blocks), size));
        if in_bytes(disk.f_bavail) < keep_free.saturating_add(bytes) { Err(LOW_DISK) } else { Ok(()) }
    }

    /// Calls `grow`, if a journal of the trace at `location` may grow by so many bytes.
    pub fn grow_journal<T>(
        self,
        (trace, location): (&File, &TraceLocation),
        journal: &File,
        (bytes, need): (u64, Need),
        grow: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        self.check_disk(trace, size_of(trace), bytes).ok()?;
        let Some(cap) = self.cap else { return grow() };
        let _turn = HeldLock::exclusive_soon(trace, JOURNALS_TURN_BYTE);
        let on_disk = |stat: Result<Stat>| stat.map_or(0, |stat| stat.st_blocks as u64 * 512);
        let all = location.journals().map(|creators| {
            creators.into_iter().map(|creator| on_disk(fs::lstat(location.journal_path(creator)))).sum::<u64>()
        });
        // Half is kept for the first chunks of processes to come, or for the journals that this one cannot see.
        let share = if need == Need::Vital && all.is_ok() { 1 } else { 2 };
        let taken = all.unwrap_or(0).max(on_disk(fs::fstat(journal)));
        if taken + bytes <= journals_limit(cap) / share { grow() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_space_left_follows_the_trace_within_what_the_disk_has() {
        let mib = |disk: u64, trace: u64| default_keep_free(disk << 20, trace << 20) >> 20;
        assert_eq!([mib(32, 20), mib(100_000, 0), mib(100_000, 100), mib(100_000, 5000)], [8, 16, 116, 256]);
    }
}
