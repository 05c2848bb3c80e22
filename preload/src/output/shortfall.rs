//! Marking a trace that cannot be appended to as lacking events. [`track_format::shortfall`] describes the marks.

use super::claim::{self, file_type, within_size_limit};
use crate::base::sys::descriptors::File;
use rustix::fs::{self, FileType, Mode, OFlags};
use track_format::member::Header;
use track_format::process::RunId;
use track_format::shortfall::{self, COUNT_OFFSET, MAX_COUNT, MODE_BIT};

crate::base::sys::seccomp::system_calls![SYS_fchmod, SYS_fstat, SYS_pread64, SYS_pwrite64];

/// The bytes of the trace that a process locks while it changes the count, and the mode.
const COUNT_LOCK_BYTE: u64 = 0;
const MODE_LOCK_BYTE: u64 = 1;

/// Adds `step` to the trace's count of processes that lack events, and tells whether it could.
pub fn change_count(trace: &File, path: &[u8], run: RunId, step: i8) -> bool {
    // The trace's own descriptor can only append.
    let Ok(file) = File::open(path, OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK) else { return false };
    if !claim::is_same(fs::fstat(&file), trace) || within_size_limit(COUNT_OFFSET as u64 + 1).is_err() {
        return false;
    }
    // Closing the file releases the lock.
    if !claim::lock_soon(&file, libc::F_OFD_SETLK, COUNT_LOCK_BYTE) {
        return false;
    }
    let mut head = [0; Header::STORED_PREFIX_LEN];
    let _ = rustix::io::pread(&file, &mut head, 0);
    let is_ours = Header::peek_stored(&head).is_some_and(|header| header.run == run);
    match shortfall::count(&head).filter(|_| is_ours) {
        None => false,
        Some(MAX_COUNT) => true,
        Some(count) => {
            let byte = shortfall::with_count(head[COUNT_OFFSET], count.saturating_add_signed(step));
            rustix::io::pwrite(&file, &[byte], COUNT_OFFSET as u64) == Ok(1)
        }
    }
}

pub fn is_marked(trace: &File) -> bool {
    fs::fstat(trace).is_ok_and(|stat| shortfall::is_marked(stat.st_mode))
}

/// Marks the trace's mode, and tells whether the caller is the first to. The result is `None` if it cannot be marked:
/// it is a device or another user's, or its file system keeps no such bit.
pub fn mark(trace: &File) -> Option<bool> {
    // Whoever has the lock is marking it at this moment. It is released with the descriptor.
    let is_alone = claim::try_lock(trace, libc::F_SETLK, MODE_LOCK_BYTE);
    let stat = fs::fstat(trace).ok().filter(|stat| file_type(stat) == FileType::RegularFile)?;
    if shortfall::is_marked(stat.st_mode) || !is_alone && claim::is_write_locked(trace, MODE_LOCK_BYTE) {
        return Some(false);
    }
    fs::fchmod(trace, Mode::from_raw_mode(stat.st_mode | MODE_BIT)).ok()?;
    is_marked(trace).then_some(true)
}
