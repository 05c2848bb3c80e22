//! Lets a server's worker, which has given up root, open the trace that the server made.

use super::procfs::TargetProcess;
use crate::process::signals::{change_mask, signal_set};
use std::fs::{File, Metadata, Permissions};
use std::io::{PipeWriter, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use track_format::member::Header;
use track_format::process::RunId;
use track_format::shortfall::MODE_BIT;

/// A trace of root's that belongs to another user until this is dropped, or `tracker` dies. Root's processes can use it
/// all the while.
pub struct LentTrace<'a> {
    trace: &'a File,
    before: Metadata,
    /// A child that takes the trace back once `lifeline` is closed.
    guard: libc::pid_t,
    lifeline: Option<PipeWriter>,
}

impl<'a> LentTrace<'a> {
    /// Lends the trace that `server` has made for `run`. Returns `None` if there is no need, or `tracker` may not.
    pub fn to(worker: TargetProcess, server: TargetProcess, trace: &'a File, run: RunId) -> Option<Self> {
        // The last of the ids is the one that counts for files.
        let user_of = |process: TargetProcess| process.any_thread().ok()?.status_number("Uid");
        let user = user_of(worker).filter(|&user| user != 0)?;
        // The server has named the file, and others may write to its folder: no other file of root's may be given away.
        let is_servers = user_of(server)? == 0 && trace.metadata().ok()?.uid() == 0 && is_trace_of(run, trace);
        is_servers.then(|| Self::to_user(user, trace))?
    }

    fn to_user(user: u32, trace: &'a File) -> Option<Self> {
        let before = trace.metadata().ok()?;
        let (mut watched, lifeline) = std::io::pipe().ok()?;
        // The guard must outlive whatever ends `tracker` or its process group.
        let mask = change_mask(libc::SIG_BLOCK, &signal_set(1..libc::SIGRTMIN()));
        // SAFETY: the child makes only system calls, and leaves by `_exit`.
        let guard = unsafe { libc::fork() };
        if guard == 0 {
            drop(lifeline);
            let _ = watched.read(&mut [0]);
            take_back(trace, &before);
            // SAFETY: it runs nothing of the parent's.
            unsafe { libc::_exit(0) }
        }
        change_mask(libc::SIG_SETMASK, &mask);
        let lent = (guard > 0).then(|| Self { trace, before, guard, lifeline: Some(lifeline) })?;
        // SAFETY: it only moves this process's own child.
        unsafe { libc::setpgid(guard, guard) };
        fchown(trace, Some(user), None).ok().map(|()| lent)
    }

    fn dismiss_guard(&mut self) {
        if self.lifeline.take().is_some() {
            // SAFETY: the guard is this process's child, and no status is asked for.
            unsafe { libc::waitpid(self.guard, std::ptr::null_mut(), 0) };
        }
    }
}

impl Drop for LentTrace<'_> {
    fn drop(&mut self) {
        self.dismiss_guard();
        // The guard may have been killed.
        take_back(self.trace, &self.before);
    }
}

fn is_trace_of(run: RunId, file: &File) -> bool {
    let mut head = [0; Header::STORED_PREFIX_LEN];
    file.read_exact_at(&mut head, 0).is_ok() && Header::peek_stored(&head).is_some_and(|header| header.run == run)
}

/// Restores owner, group and mode, but keeps a mark that says that events are missing. It is async-signal-safe.
fn take_back(trace: &File, before: &Metadata) {
    let _ = fchown(trace, Some(before.uid()), Some(before.gid()));
    if let Ok(now) = trace.metadata()
        && now.mode() & !MODE_BIT != before.mode() & !MODE_BIT
    {
        let _ = trace.set_permissions(Permissions::from_mode(before.mode() | now.mode() & MODE_BIT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use track_format::member::{Effort, Framer, Kind};

    fn nameless_file(name: &str) -> File {
        let path = std::env::temp_dir().join(format!("tracker-{name}-{}", std::process::id()));
        let file = File::create_new(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        file
    }

    #[test]
    fn the_guard_alone_takes_the_trace_back_and_keeps_its_mark() {
        let trace = nameless_file("lent");
        trace.set_permissions(Permissions::from_mode(0o600)).unwrap();
        let owner = trace.metadata().unwrap().uid();
        let borrower = if owner == 0 { 65534 } else { owner };
        let state = || trace.metadata().map(|now| (now.uid(), now.mode() & 0o7777)).unwrap();
        let mut lent = LentTrace::to_user(borrower, &trace).unwrap();
        assert_eq!(state(), (borrower, 0o600));
        trace.set_permissions(Permissions::from_mode(0o666 | MODE_BIT)).unwrap();
        // This is all that the guard sees of `tracker`'s death.
        lent.dismiss_guard();
        assert_eq!(state(), (owner, 0o600 | MODE_BIT));
    }

    #[test]
    fn only_the_file_that_begins_with_the_run_is_its_trace() {
        let mut file = nameless_file("other");
        assert!(!is_trace_of(1, &file));
        let header = Header { kind: Kind::START, run: 1, process: 2, sequence: 0, watermark: 0 };
        let mut member = Vec::new();
        Framer::default().frame(&header, &[b"body"], Effort::Store, &mut member);
        file.write_all(&member).unwrap();
        assert!(is_trace_of(1, &file) && !is_trace_of(2, &file));
    }
}
