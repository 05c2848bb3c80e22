//! Appending members to the trace, whole or not at all.

use super::claim::{self, LockMapping, TraceLocation, within_size_limit};
use super::room::{self, AT_CAP, LOW_DISK, Need, Purpose, Room};
use super::{lost_children, shortfall};
use crate::base::sys;
use crate::base::sys::descriptors::File;
use rustix::fs::{self, FileType, SeekFrom, Stat};
use rustix::io::{Errno, Result};
use track_format::member::{Header, Kind};
use track_format::process::ProcessId;
use track_format::settings::diverted_output;

crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_ftruncate, SYS_lseek, SYS_pread64, SYS_write];

const MOST_HELD: usize = 8 << 20;
/// The longest that members wait for a nearly full disk to get room again.
const LOW_DISK_PATIENCE_US: u64 = 60_000_000;
/// The error for a trace that no longer has what was written to it.
const TRUNCATED: Errno = Errno::NODATA;

/// Tells whether waiting cannot cure this error of [`TraceFile::append`].
pub fn is_final(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::STALE | TRUNCATED | AT_CAP)
}

pub fn describe(error: Errno) -> String {
    match error {
        TRUNCATED | Errno::STALE => "it was truncated or overwritten".to_owned(),
        AT_CAP => "it has reached the cap of TRACK_MAX_SIZE or --max-size".to_owned(),
        LOW_DISK => "its disk is nearly full, and the rest is left to the program (see TRACK_KEEP_FREE)".to_owned(),
        _ => sys::describe(error),
    }
}

/// The open trace, and the members that wait to be appended to it.
pub struct TraceFile {
    pub file: Option<File>,
    pub location: TraceLocation,
    /// The members that are not in the file yet.
    pub pending: Vec<u8>,
    pub room: Room,
    /// The monotonic time since which appending would take the last of the disk.
    low_since_us: Option<u64>,
    process: ProcessId,
    /// A mapping that keeps the lock which shows the process as running, so that the lock does not depend on `file`.
    pub lock_mapping: Option<LockMapping>,
    /// The reason why there is no `file`.
    trouble: Errno,
    /// The header of the file's first member, once this process has written.
    first_header: Option<Header>,
    /// The size that the file has at least, unless it is truncated.
    least_size: u64,
    /// Whether the descriptor's position is shared with other processes.
    is_lent: bool,
    /// Whether this process is in the file's count of those that lack events.
    is_counted: bool,
}

impl TraceFile {
    fn new(file: File, location: TraceLocation, process: ProcessId, lock_mapping: Option<LockMapping>) -> Self {
        let mut trace_file = Self {
            file: None,
            location,
            pending: Vec::new(),
            room: Room::default(),
            low_since_us: None,
            process,
            lock_mapping,
            trouble: Errno::BADF,
            first_header: None,
            least_size: 0,
            is_lent: false,
            is_counted: false,
        };
        trace_file.adopt(Some(file));
        trace_file
    }

    fn by_name(file: File, location: TraceLocation, process: ProcessId) -> Self {
        let lock_mapping = claim::hold_for_life(&location.path, &file, process);
        Self::new(file, location, process, lock_mapping)
    }

    /// Starts a run, beside `wanted` if another is using that.
    pub fn create(wanted: &TraceLocation, process: ProcessId) -> Result<Self> {
        let mut path = wanted.path.clone();
        for _ in 0..16 {
            let Some(file) = claim::create(&path)? else {
                path = diverted_output(&path, sys::pid());
                continue;
            };
            let trace_file = Self::by_name(file, TraceLocation { run: wanted.run, path: path.clone() }, process);
            // Another run may have removed the file before it was locked.
            if trace_file.file.as_ref().is_some_and(|file| claim::is_same(fs::lstat(path.as_slice()), file)) {
                return Ok(trace_file);
            }
        }
        Err(Errno::STALE)
    }

    pub fn join(location: &TraceLocation, process: ProcessId) -> Result<Self> {
        let (file, path) = claim::join(location)?;
        Ok(Self::by_name(file, TraceLocation { run: location.run, path }, process))
    }

    pub fn lent(file: File, location: TraceLocation, process: ProcessId) -> Self {
        Self { is_lent: true, ..Self::new(file, location, process, None) }
    }

    /// Takes this descriptor, or else opens the trace again.
    pub fn adopt(&mut self, file: Option<File>) {
        self.file = file;
        if self.file.is_none() {
            match claim::join(&self.location) {
                Ok((file, _)) => self.file = Some(file),
                Err(error) => self.trouble = error,
            }
        }
        if let Some(file) = self.file.as_ref().filter(|_| self.lock_mapping.is_none()) {
            claim::hold_while_open(file, self.process);
        }
    }

    /// Gives the trace that a journal belongs beside. A device has no journal.
    pub fn journal_location(&self) -> Option<&TraceLocation> {
        let stat = fs::fstat(self.file.as_ref()?).ok()?;
        (claim::file_type(&stat) == FileType::RegularFile).then_some(&self.location)
    }

    pub fn holds_too_much(&self) -> bool {
        self.pending.len() > MOST_HELD
            || self.low_since_us.is_some_and(|since_us| sys::monotonic_us() > since_us + LOW_DISK_PATIENCE_US)
    }

    /// Calls `grow`, if there is room for `journal` to grow by so many bytes.
    pub fn grow_journal<T>(
        &self,
        journal: &File,
        bytes: u64,
        need: Need,
        grow: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        self.room.grow_journal((self.file.as_ref()?, &self.location), journal, (bytes, need), grow)
    }

    /// Gives the file, if the members of dead processes may be added to it.
    pub fn open_to_recovery(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| first_header(file).is_some())
    }

    /// Tells whether members stay at their offsets, which a fold would change.
    pub fn keeps_offsets(&self) -> bool {
        let is_plain = |file| first_header(file).is_some_and(|header| header.kind == Kind::START);
        self.file.as_ref().is_some_and(|file| !room::has_folder(file) && is_plain(file))
    }

    /// Appends all that is pending with one write, so that other processes' members fall before or after it.
    /// `before` is given the file's size just ahead of that write.
    pub fn append(&mut self, purpose: Purpose, before: impl FnOnce(u64)) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let file = self.file.as_ref().ok_or(self.trouble)?;
        let bytes = self.pending.len() as u64;
        let _turn = self.room.take_turn(file, bytes, purpose)?;
        let stat = fs::fstat(file)?;
        let (size, is_regular) = (stat.st_size as u64, claim::file_type(&stat) == FileType::RegularFile);
        if stat.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        self.first_header = self.check_intact(file, &stat)?;
        within_size_limit(size + bytes)?;
        let room = if is_regular { self.room.check_append(file, size, bytes, purpose) } else { Ok(()) };
        self.low_since_us = (room == Err(LOW_DISK)).then(|| self.low_since_us.unwrap_or_else(sys::monotonic_us));
        room?;
        before(size);
        let written = rustix::io::retry_on_intr(|| rustix::io::write(file, &self.pending))?;
        if written < self.pending.len() {
            take_back(file, written as u64)?;
            return Err(Errno::NOSPC);
        }
        self.pending.clear();
        if is_regular {
            self.first_header = self.first_header.or_else(|| first_header(file));
            if !self.is_lent {
                self.least_size = fs::seek(file, SeekFrom::Current(0)).unwrap_or(0);
            }
        }
        Ok(())
    }

    /// Checks that the file still begins as it did, and has not shrunk. What follows a hole could not be read.
    /// Gives the first header, unless nothing has been written yet.
    fn check_intact(&self, file: &File, stat: &Stat) -> Result<Option<Header>> {
        let Some(known) = self.first_header else { return Ok(None) };
        let may_be_folded = || self.room.cap.is_some() || known.kind == Kind::JUMP || room::has_folder(file);
        let intact = first_header(file).filter(|header| match header.kind {
            // A fold replaces the first member and shrinks the file.
            Kind::JUMP if may_be_folded() => header.run == known.run,
            _ => *header == known && stat.st_size as u64 >= self.least_size,
        });
        intact.map(Some).ok_or(TRUNCATED)
    }

    /// Makes the trace say that it lacks events of this process, or no longer, and tells whether it does so now.
    pub fn set_counted(&mut self, counted: bool) -> bool {
        if let Some(file) = self.file.as_ref().filter(|_| counted != self.is_counted)
            && shortfall::change_count(file, &self.location.path, self.location.run, if counted { 1 } else { -1 })
        {
            self.is_counted = counted;
        }
        self.is_counted
    }

    /// Leaves word in the trace that this process has failed to write. Tells whether it is the first of the run to do
    /// so, if that can be known.
    pub fn mark_failure(&mut self) -> Option<bool> {
        if !self.set_counted(true) {
            lost_children::report();
        }
        let file = self.file.as_ref()?;
        let is_empty = fs::fstat(file).is_ok_and(|stat| stat.st_size == 0);
        // Whatever else has been copied over the trace is not this run's to mark.
        let is_ours = is_empty || first_header(file).is_some_and(|header| header.run == self.location.run);
        if is_ours { shortfall::mark(file) } else { None }
    }

    /// Tells whether a process of the run has called [`Self::mark_failure`].
    pub fn is_marked(&self) -> bool {
        self.file.as_ref().is_some_and(shortfall::is_marked)
    }
}

fn first_header(file: &File) -> Option<Header> {
    let mut head = [0; Header::STORED_PREFIX_LEN];
    let length = rustix::io::pread(file, &mut head, 0).ok()?;
    Header::peek_stored(&head[..length])
}

/// Removes the part of a write that fitted, unless another process has already appended after it.
fn take_back(file: &File, written: u64) -> Result<()> {
    let end = fs::seek(file, SeekFrom::Current(0))?;
    if fs::fstat(file)?.st_size as u64 == end { fs::ftruncate(file, end.saturating_sub(written)) } else { Ok(()) }
}
