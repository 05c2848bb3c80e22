//! Finding, creating and taking over the trace file, with other runs possibly doing the same.
//!
//! Each recording process holds a read lock on a byte of its own. So a write lock on all such bytes shows that a
//! run is over, and keeps a straggler out while the file is moved aside.

use crate::base::arch::{self, PAGE};
use crate::base::sys::descriptors::{File, for_each_name};
use crate::base::sys::futex;
use rustix::fs::{self, Access, AtFlags, FileType, OFlags, Stat};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use track_format::journal;
use track_format::member::Header;
use track_format::process::{ProcessId, RunId, liveness_byte};
use track_format::shortfall;

crate::base::sys::seccomp::system_calls![
    SYS_faccessat2,
    SYS_faccessat,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_fcntl,
    SYS_fstat,
    SYS_madvise,
    SYS_mmap,
    SYS_munmap,
    SYS_newfstatat,
    SYS_pread64,
    SYS_prlimit64
];

const APPEND: OFlags = OFlags::RDWR.union(OFlags::APPEND).union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK);
const OLD: &[u8] = b".old";
/// How often a lock is tried. Its holder may be stopped, and the program must not wait for that.
const LOCK_TRIES: usize = 200;

/// A run's trace file.
#[derive(Clone)]
pub struct TraceLocation {
    pub run: RunId,
    /// The absolute path.
    pub path: Vec<u8>,
}

impl TraceLocation {
    /// Tells whether a new process with the caller's user and root could open it.
    pub fn is_reachable(&self) -> bool {
        let access = Access::READ_OK | Access::WRITE_OK;
        fs::accessat(fs::CWD, self.path.as_slice(), access, AtFlags::EACCESS).is_ok()
    }

    pub fn journal_path(&self, creator: ProcessId) -> Vec<u8> {
        [&self.path, journal::file_suffix(creator).as_bytes()].concat()
    }

    /// Lists the creators of the journals beside the trace.
    pub fn journals(&self) -> Result<Vec<ProcessId>> {
        let (directory, name) = split_path(&self.path);
        let mut creators = Vec::new();
        for_each_name(directory, |entry| {
            let found = entry.starts_with(name).then(|| journal::split_file_name(entry)).flatten();
            creators.extend(found.filter(|&(trace, _)| trace == name).map(|(_, creator)| creator));
        })?;
        Ok(creators)
    }
}

/// Gives a path's directory, with its slash, and its last name.
fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

pub fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Checks a file size against `RLIMIT_FSIZE`. Past the limit the kernel would write a part, and raise a signal that
/// kills by default.
pub fn within_size_limit(size: u64) -> Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| size > limit) { Err(Errno::FBIG) } else { Ok(()) }
}

/// Gives the kind of lock that the kernel answers with.
fn lock(file: &File, command: libc::c_int, kind: libc::c_int, start: u64, length: i64) -> Result<libc::c_int> {
    let mut range = libc::flock { l_type: kind as _, l_whence: 0, l_start: start as i64, l_len: length, l_pid: 0 };
    // SAFETY: the kernel reads one flock, and may write it.
    match unsafe { arch::syscall(libc::SYS_fcntl, [file.raw() as usize, command as usize, &raw mut range as usize]) } {
        0 => Ok(range.l_type.into()),
        error => Err(Errno::from_raw_os_error(-error as i32)),
    }
}

pub fn is_locked(file: &File, byte: u64) -> bool {
    lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, byte, 1) == Ok(libc::F_RDLCK)
}

/// Tells whether nobody locks the byte. That is not so where the file system has no locks.
pub fn is_unlocked(file: &File, byte: u64) -> bool {
    lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, byte, 1) == Ok(libc::F_UNLCK)
}

pub fn is_write_locked(file: &File, byte: u64) -> bool {
    lock(file, libc::F_GETLK, libc::F_WRLCK, byte, 1) == Ok(libc::F_WRLCK)
}

/// Takes a write lock on one byte if it is free. `command` chooses what owns the lock.
pub fn try_lock(file: &File, command: libc::c_int, byte: u64) -> bool {
    lock(file, command, libc::F_WRLCK, byte, 1).is_ok()
}

/// Does as [`try_lock`], and waits a moment for a byte that is taken.
pub fn lock_soon(file: &File, command: libc::c_int, byte: u64) -> bool {
    for _ in 0..LOCK_TRIES {
        match lock(file, command, libc::F_WRLCK, byte, 1) {
            Err(Errno::AGAIN | Errno::ACCESS) => futex::sleep(500),
            outcome => return outcome.is_ok(),
        }
    }
    false
}

/// A lock on one byte, until this is dropped. It belongs to the descriptor table, since processes share a lent file.
pub struct HeldLock<'a>(&'a File, u64);

impl<'a> HeldLock<'a> {
    pub fn shared(file: &'a File, byte: u64) -> Result<Self> {
        lock(file, libc::F_SETLK, libc::F_RDLCK, byte, 1).map(|_| Self(file, byte))
    }

    pub fn exclusive_soon(file: &'a File, byte: u64) -> Option<Self> {
        lock_soon(file, libc::F_SETLK, byte).then(|| Self(file, byte))
    }
}

impl Drop for HeldLock<'_> {
    fn drop(&mut self) {
        let _ = lock(self.0, libc::F_SETLK, libc::F_UNLCK, self.1, 1);
    }
}

/// A mapping that keeps a lock.
pub struct LockMapping(std::ptr::NonNull<u8>);

impl LockMapping {
    pub fn release(self) {
        // SAFETY: the page is this mapping's, and is never accessed.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), PAGE) };
    }
}

/// Shows the process as running until this descriptor table closes the file.
pub fn hold_while_open(file: &File, process: ProcessId) {
    let _ = lock(file, libc::F_SETLK, libc::F_RDLCK, liveness_byte(process), 1);
}

/// Shows the process as running until it exits or execs, if it can. A mapping keeps the lock's open
/// file alive, so the lock needs no descriptor.
pub fn hold_for_life(path: &[u8], file: &File, process: ProcessId) -> Option<LockMapping> {
    let own = File::open(path, OFlags::NOFOLLOW | OFlags::NONBLOCK).ok()?;
    if !is_same(fs::fstat(&own), file)
        || lock(&own, libc::F_OFD_SETLKW, libc::F_RDLCK, liveness_byte(process), 1).is_err()
    {
        return None;
    }
    // SAFETY: the kernel picks an unused range, which is never accessed.
    unsafe {
        let lock_mapping = rustix::mm::mmap(std::ptr::null_mut(), PAGE, ProtFlags::empty(), MapFlags::PRIVATE, &own, 0);
        let start = std::ptr::NonNull::new(lock_mapping.ok()?.cast::<u8>())?;
        // A child that got the mapping would show this process as running for as long as it lived itself.
        if rustix::mm::madvise(start.as_ptr().cast(), PAGE, rustix::mm::Advice::LinuxDontFork).is_err() {
            LockMapping(start).release();
            return None;
        }
        Some(LockMapping(start))
    }
}

pub fn is_same(stat: Result<Stat>, file: &File) -> bool {
    matches!((stat, fs::fstat(file)), (Ok(a), Ok(b)) if (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino))
}

/// Gives a new, empty file at `path`, or the device there. The result is `None` if the file there may still be in use.
pub fn create(path: &[u8]) -> Result<Option<File>> {
    loop {
        match File::open(path, APPEND | OFlags::CREATE | OFlags::EXCL) {
            Err(Errno::EXIST) => {}
            created => return created.map(Some),
        }
        match fs::lstat(path).as_ref().map(file_type) {
            Ok(FileType::RegularFile) => {}
            Ok(FileType::CharacterDevice) => return File::open(path, APPEND).map(Some),
            Ok(FileType::Symlink) => return Err(Errno::LOOP),
            Ok(FileType::Directory) => return Err(Errno::ISDIR),
            Ok(_) => return Err(Errno::SPIPE),
            Err(&Errno::NOENT) => continue,
            Err(&error) => return Err(error),
        }
        let previous = match File::open(path, APPEND) {
            Err(Errno::NOENT) => continue,
            Err(Errno::ACCESS) => return Ok(None),
            opened => opened?,
        };
        if matches!(
            lock(&previous, libc::F_OFD_SETLK, libc::F_WRLCK, liveness_byte(0), 0),
            Err(Errno::AGAIN | Errno::ACCESS)
        ) {
            return Ok(None);
        }
        if is_same(fs::lstat(path), &previous) {
            // An empty one is not worth the last real trace.
            if fs::fstat(&previous)?.st_size == 0 { fs::unlink(path)? } else { move_aside(path)? }
        }
    }
}

/// Renames a trace, and the journals that belong to it, over the one before.
fn move_aside(path: &[u8]) -> Result<()> {
    let old = [path, OLD].concat();
    fs::rename(path, old.as_slice())?;
    let (directory, name) = split_path(path);
    let is_suffix =
        |rest: &[u8]| rest.len() == journal::file_suffix(0).len() && rest.ends_with(journal::EXTENSION.as_bytes());
    let (mut outdated, mut kept) = (Vec::new(), Vec::new());
    let _ = for_each_name(directory, |entry| match entry.strip_prefix(name) {
        Some(rest) if is_suffix(rest) => kept.push(rest.to_vec()),
        Some(rest) if rest.strip_prefix(OLD).is_some_and(is_suffix) => outdated.push([path, rest].concat()),
        _ => {}
    });
    for journal in outdated {
        let _ = fs::unlink(journal);
    }
    for suffix in kept {
        let _ = fs::rename([path, &suffix].concat(), [old.as_slice(), &suffix].concat());
    }
    Ok(())
}

/// Opens the run's trace and gives its path. A rerun may have moved it aside while none of the run's processes held a
/// lock.
pub fn join(location: &TraceLocation) -> Result<(File, Vec<u8>)> {
    let open = |path: Vec<u8>| {
        let file = File::open(&path, APPEND)?;
        let stat = fs::fstat(&file)?;
        let mut start = [0; Header::STORED_PREFIX_LEN];
        let is_ours = match file_type(&stat) {
            FileType::CharacterDevice => true,
            // The first process may be holding its members back, unless the file is marked as given up.
            FileType::RegularFile if stat.st_size == 0 => !shortfall::is_marked(stat.st_mode),
            FileType::RegularFile => {
                rustix::io::pread(&file, &mut start, 0)?;
                Header::peek_stored(&start).is_some_and(|header| header.run == location.run)
            }
            _ => false,
        };
        if is_ours { Ok((file, path)) } else { Err(Errno::STALE) }
    };
    open(location.path.clone()).or_else(|error| open([location.path.as_slice(), OLD].concat()).map_err(|_| error))
}
