//! Where a trace's bytes come from.

use super::files::fill;
use super::locks;
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use track_format::member::MAGIC;
use track_format::process::ProcessId;

pub const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];

pub enum Source {
    /// Read piece by piece and never mapped: it may be huge, and may shrink while it is read.
    File(File),
    /// A file that may be folded at any time, and the copy of it that is read.
    Mirrored { file: File, copy: File },
    /// A nameless file with what came through a pipe, or out of a recompressed stream.
    Spool(File),
    /// Members that were made of a journal.
    Recovered(Vec<u8>),
}

pub fn new_spool() -> Result<File> {
    tempfile::tempfile().with_context(|| format!("cannot make a temporary file in {}", std::env::temp_dir().display()))
}

pub fn may_begin_with(head: &[u8]) -> bool {
    head.starts_with(&GZIP_MAGIC) || head.starts_with(&MAGIC)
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
        let (mut spool, mut head) = (new_spool()?, Vec::new());
        let mut copy = || {
            // The first bytes decide, so that an endless device is not read to its end.
            (&file).take(MAGIC.len() as u64).read_to_end(&mut head)?;
            spool.write_all(&head)?;
            if may_begin_with(&head) { io::copy(&mut file, &mut spool) } else { Ok(0) }
        };
        copy().with_context(|| format!("cannot copy {} to a temporary file", path.display()))?;
        Ok(Self::Spool(spool))
    }

    /// The file; `None` unless this is a trace file with a name.
    pub fn file(&self) -> Option<&File> {
        if let Self::File(file) | Self::Mirrored { file, .. } = self { Some(file) } else { None }
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) | Self::Mirrored { copy: file, .. } | Self::Spool(file) => Ok(file.metadata()?.len()),
            Self::Recovered(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Replaces the contents of `buffer` with `length` bytes from `offset`, or as many as there are.
    pub fn read(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.resize(length, 0);
        let filled = match self {
            Self::File(file) | Self::Mirrored { copy: file, .. } | Self::Spool(file) => fill(file, offset, buffer)?,
            Self::Recovered(bytes) => bytes.get(offset as usize..).unwrap_or_default().read(buffer)?,
        };
        buffer.truncate(filled);
        Ok(())
    }

    pub fn is_recording(&self, process: ProcessId) -> bool {
        self.file().is_some_and(|file| locks::is_recording(file, process))
    }
}
