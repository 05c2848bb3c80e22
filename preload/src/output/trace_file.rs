//! Appending members to the trace, whole or not at all.

use super::claim::{self, LockMapping, TraceLocation};
use crate::base::sys;
use crate::base::sys::descriptors::File;
use rustix::fs::{self, FileType, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};
use track_format::process::ProcessId;
use track_format::settings::diverted_output;

const MOST_HELD: usize = 8 << 20;

/// The open trace, and the members that wait to be appended to it.
pub struct TraceFile {
    pub file: Option<File>,
    pub location: TraceLocation,
    /// The members that are not in the file yet.
    pub pending: Vec<u8>,
    process: ProcessId,
    /// A mapping that keeps the lock which shows the process as running, so that the lock does not depend on `file`.
    pub lock_mapping: Option<LockMapping>,
    /// The reason why there is no `file`.
    trouble: Errno,
}

impl TraceFile {
    fn new(file: File, location: TraceLocation, process: ProcessId, lock_mapping: Option<LockMapping>) -> Self {
        let mut trace_file =
            Self { file: None, location, pending: Vec::new(), process, lock_mapping, trouble: Errno::BADF };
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
        Self::new(file, location, process, None)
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
    }

    /// Appends all that is pending with one write, so that other processes' members fall before or after it.
    pub fn append(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let file = self.file.as_ref().ok_or(self.trouble)?;
        let stat = fs::fstat(file)?;
        if stat.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        within_size_limit(stat.st_size as u64 + self.pending.len() as u64)?;
        let written = rustix::io::retry_on_intr(|| rustix::io::write(file, &self.pending))?;
        if written < self.pending.len() {
            take_back(file, written as u64)?;
            return Err(Errno::NOSPC);
        }
        self.pending.clear();
        Ok(())
    }
}

/// Checks a file size against `RLIMIT_FSIZE`. Past the limit the kernel would write a part, and raise a signal that
/// kills by default.
pub fn within_size_limit(size: u64) -> Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| size > limit) { Err(Errno::FBIG) } else { Ok(()) }
}

/// Removes the part of a write that fitted, unless another process has already appended after it.
fn take_back(file: &File, written: u64) -> Result<()> {
    let end = fs::seek(file, SeekFrom::Current(0))?;
    if fs::fstat(file)?.st_size as u64 == end { fs::ftruncate(file, end.saturating_sub(written)) } else { Ok(()) }
}
