//! The journal files beside a trace, and what is in them.

use super::files::{fill, is_same_file, open_regular};
use super::locks;
use anyhow::{Result, ensure};
use hashbrown::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use track_format::journal::{SLOT_BYTES, chunk, header, split_file_name};
use track_format::member::Header;
use track_format::process::{ProcessId, RunId};

/// A process has a few hundred chunks, and one more for each thread.
const MAX_CHUNKS: usize = 1 << 16;

pub struct Journal {
    pub path: PathBuf,
    pub creator: ProcessId,
    /// The trace that it is named after. If that was renamed or unpacked since, another file or none is there now.
    namesake: PathBuf,
}

pub struct JournalHeader {
    pub run: RunId,
    pub members_written: u64,
    offset: u64,
}

/// Where each process's slots lie.
pub struct JournalContents {
    file: File,
    pub headers: HashMap<ProcessId, JournalHeader>,
    chunks: HashMap<ProcessId, Vec<u64>>,
}

impl Journal {
    /// The journals in the trace's folder, whichever trace they are of.
    pub fn beside(trace: &Path) -> std::io::Result<Vec<Self>> {
        let trace = trace.canonicalize().unwrap_or_else(|_| trace.to_owned());
        let entries = trace.parent().map(fs::read_dir).transpose()?.into_iter().flatten();
        let journal = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let (stem, creator) = split_file_name(name.as_bytes())?;
            Some(Self { path: entry.path(), creator, namesake: trace.with_file_name(OsStr::from_bytes(stem)) })
        };
        entries.filter_map(|entry| entry.map(journal).transpose()).collect()
    }

    pub fn is_named_after(&self, trace: &File) -> bool {
        is_same_file(self.namesake.metadata(), trace.metadata())
    }

    /// Whether the process still records. Locks do not come along when a trace is copied, so a copy must ask the
    /// original.
    pub fn is_recording(&self, process: ProcessId) -> bool {
        open_regular(&self.namesake).is_ok_and(|trace| locks::is_recording(&trace, process))
    }

    /// Whether the file that it is named after may be a trace of this run.
    pub fn namesake_may_be_of(&self, run: RunId) -> bool {
        let mut head = [0; Header::STORED_PREFIX_LEN];
        let _ = open_regular(&self.namesake).map(|trace| fill(&trace, 0, &mut head));
        self.namesake.exists() && Header::peek_stored(&head).is_none_or(|header| header.run == run)
    }

    pub fn open(&self) -> Result<JournalContents> {
        let mut contents =
            JournalContents { file: open_regular(&self.path)?, headers: HashMap::new(), chunks: HashMap::new() };
        let (size, mut offset) = (contents.file.metadata()?.len(), 0);
        while let Some(slot) = next_slot(&contents.file, offset).filter(|&slot| slot < size) {
            let mut head = [0; chunk::RECORDS * 8];
            fill(&contents.file, slot, &mut head)?;
            let word = |position: usize| u64::from_le_bytes(head.as_chunks().0[position]);
            if word(0) == header::MAGIC {
                let found = JournalHeader {
                    run: word(header::RUN),
                    members_written: word(header::MEMBERS_WRITTEN),
                    offset: slot,
                };
                contents.headers.insert(word(header::PROCESS), found);
            } else if word(0) == chunk::MAGIC && word(chunk::COMMITTED) != 0 {
                contents.chunks.entry(word(chunk::PROCESS)).or_default().push(slot);
            }
            offset = slot + SLOT_BYTES as u64;
        }
        Ok(contents)
    }
}

/// Skips holes: each forked child that has borrowed slots and exited leaves one.
fn next_slot(file: &File, offset: u64) -> Option<u64> {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    match unsafe { libc::lseek(file.as_raw_fd(), offset.try_into().ok()?, libc::SEEK_DATA) } {
        data @ 0.. => Some(data as u64 / SLOT_BYTES as u64 * SLOT_BYTES as u64),
        _ => (std::io::Error::last_os_error().raw_os_error() != Some(libc::ENXIO)).then_some(offset),
    }
}

impl JournalContents {
    /// A journal of this process alone. `None` if its parent has just moved its events to the trace, and erased its slots.
    pub fn slots_of(&self, process: ProcessId) -> Result<Option<Vec<u8>>> {
        let chunks = self.chunks.get(&process).map_or(&[][..], Vec::as_slice);
        ensure!(chunks.len() <= MAX_CHUNKS, "a process has more than {MAX_CHUNKS} chunks in it, which is the limit");
        let offsets: Vec<_> =
            self.headers.get(&process).map(|header| &header.offset).into_iter().chain(chunks).collect();
        let mut slots = vec![0; offsets.len() * SLOT_BYTES];
        for (&offset, slot) in offsets.into_iter().zip(slots.chunks_mut(SLOT_BYTES)) {
            ensure!(fill(&self.file, offset, slot)? == SLOT_BYTES, "it is cut short");
        }
        let mut magic = header::MAGIC.to_le_bytes();
        if let Some(header) = self.headers.get(&process) {
            fill(&self.file, header.offset, &mut magic)?;
        }
        Ok((magic == header::MAGIC.to_le_bytes()).then_some(slots))
    }
}
