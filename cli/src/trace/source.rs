//! Where a trace's bytes come from.

use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use track_format::process::{ProcessId, liveness_byte};

pub enum Source {
    /// Read piece by piece and never mapped: it may be huge, and may shrink while it is read.
    File(File),
    /// What came through a pipe.
    Memory(Vec<u8>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            bail!("{} is a directory, not a trace", path.display());
        }
        if kind.is_file() {
            return Ok(Self::File(file));
        }
        // The first bytes decide, so that an endless device is not read to its end.
        let mut bytes = Vec::new();
        let unreadable = || format!("cannot read {}", path.display());
        file.by_ref().take(2).read_to_end(&mut bytes).with_context(unreadable)?;
        if bytes == [0x1f, 0x8b] {
            file.read_to_end(&mut bytes).with_context(unreadable)?;
        }
        Ok(Self::Memory(bytes))
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Replaces the contents of `buffer` with `length` bytes from `offset`.
    pub fn read(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.resize(length, 0);
        match self {
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Memory(bytes) => bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer),
        }
    }

    pub fn is_same_file(&self, other: &File) -> bool {
        let identity = |file: &File| file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        matches!(self, Self::File(file) if identity(file) == identity(other))
    }

    /// Whether the process still holds the lock that it keeps while it records.
    pub fn is_recording(&self, process: ProcessId) -> bool {
        let Self::File(file) = self else { return false };
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: liveness_byte(process) as _,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and the call writes only to `lock`.
        let answered = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) } == 0;
        answered && i32::from(lock.l_type) != libc::F_UNLCK
    }
}
