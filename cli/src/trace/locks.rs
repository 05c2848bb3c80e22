//! The locks on a trace file, by which its processes show that they are alive.

use super::files::open_regular;
use anyhow::{Context, Result};
use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, c_int};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::attach::ATTACH_LOCK_BYTE;
use track_format::process::{ProcessId, liveness_byte};
use track_format::size_cap::{APPEND_LOCK_BYTE, FOLDER_LOCK_BYTE};

/// Gives the kind of lock that the kernel answers with. A length of 0 has no end.
fn lock(file: &File, command: c_int, kind: c_int, start: u64, length: i64) -> Option<c_int> {
    let mut range = libc::flock { l_type: kind as _, l_whence: 0, l_start: start as _, l_len: length, l_pid: 0 };
    // SAFETY: the descriptor is open, and the call writes only to `range`.
    let answered = unsafe { libc::fcntl(file.as_raw_fd(), command, &mut range) } == 0;
    answered.then_some(range.l_type.into())
}

/// Whether the process still holds the lock that it keeps while it records.
pub fn is_recording(file: &File, process: ProcessId) -> bool {
    lock(file, F_OFD_GETLK, F_WRLCK, liveness_byte(process), 1) == Some(F_RDLCK)
}

/// Keeps an attached process recording to this trace, until the file is closed.
pub fn hold_attach_lock(trace: &Path) -> Result<File> {
    let file = open_regular(trace).with_context(|| format!("cannot open {}", trace.display()))?;
    lock(&file, F_OFD_SETLK, F_RDLCK, ATTACH_LOCK_BYTE, 1)
        .with_context(|| format!("cannot lock {}", trace.display()))?;
    Ok(file)
}

/// Does `work` if no process records to the file, and lets none join meanwhile.
pub fn if_alone<T>(writable: &File, work: impl FnOnce() -> T) -> Option<T> {
    lock(writable, F_OFD_SETLK, F_WRLCK, liveness_byte(0), 0)?;
    let result = work();
    lock(writable, F_OFD_SETLK, F_UNLCK, liveness_byte(0), 0);
    Some(result)
}

/// Whether another open file than this one has [`announce_folder`]'s lock.
pub fn has_folder(file: &File) -> bool {
    lock(file, F_OFD_GETLK, F_WRLCK, FOLDER_LOCK_BYTE, 1) == Some(F_RDLCK)
}

/// Tells recorders and readers that the trace will be folded, until the file is closed.
pub fn announce_folder(file: &File) -> Option<()> {
    lock(file, F_OFD_SETLK, F_RDLCK, FOLDER_LOCK_BYTE, 1).map(drop)
}

/// A lock on one byte, until it is dropped.
pub struct Held<'a>(&'a File, u64);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        lock(self.0, F_OFD_SETLK, F_UNLCK, self.1, 1);
    }
}

/// Waits for a lock, but not for ever, since its holder may be stopped.
fn hold(file: &File, kind: c_int, byte: u64, patience: Duration) -> Option<Held<'_>> {
    let deadline = Instant::now() + patience;
    while lock(file, F_OFD_SETLK, kind, byte, 1).is_none() {
        let is_taken = matches!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EAGAIN | libc::EACCES));
        if !is_taken || Instant::now() > deadline {
            return None;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    Some(Held(file, byte))
}

/// A fold that is stopped has left a whole trace, so the caller can go on without this.
pub fn keep_from_folding(file: &File) -> Option<Held<'_>> {
    hold(file, F_RDLCK, APPEND_LOCK_BYTE, Duration::from_secs(30))
}

pub fn keep_from_appending(file: &File) -> Option<Held<'_>> {
    hold(file, F_WRLCK, APPEND_LOCK_BYTE, Duration::from_secs(60))
}

/// Keeps recorders from changing the count in the file's first member.
pub fn hold_count(file: &File) -> Option<Held<'_>> {
    hold(file, F_WRLCK, 0, Duration::from_secs(1))
}
