//! Adds members to a trace, to which processes of the run may still be writing. It is never replaced or renamed.

use super::contents::{FILE, Trace};
use super::files::is_same_file;
use super::locks;
use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use track_format::member::{Effort, Framer, Header, Kind, MAGIC};

impl Trace {
    /// Appends what was recovered from journals, and removes those that no process needs any more.
    pub fn fold_journals(&mut self) -> Result<()> {
        if self.recovered().count() > self.folded {
            self.append_recovered().with_context(|| format!("cannot fold journals into {}", self.path.display()))?;
            self.folded = self.recovered().count();
        }
        for journal in self.spent_journals() {
            if let Err(error) = std::fs::remove_file(&journal)
                && error.kind() != ErrorKind::NotFound
            {
                bail!("cannot remove {}: {error}", journal.display());
            }
        }
        Ok(())
    }

    fn append_recovered(&mut self) -> Result<()> {
        let file = self.reopen()?;
        // gzip would stop at a torn member. A tail that cost events stays, as the evidence.
        if let Some(torn) = self.damage.tail.filter(|tail| self.is_harmless(tail))
            && cut(&file, torn.offset + torn.length, torn.offset)
        {
            self.damage.tail = None;
        }
        self.recovered().skip(self.folded).try_for_each(|members| self.append(&file, members))?;
        // The only other copy is about to be removed.
        Ok(file.sync_data()?)
    }

    /// Appends a member of stored symbols for each body.
    pub fn append_symbols(&self, bodies: &[Vec<u8>]) -> Result<()> {
        self.append_members(Kind::SYMBOLS, bodies)
            .with_context(|| format!("cannot store names in {}", self.path.display()))
    }

    /// Makes every reader say that the trace leaves these out.
    pub(crate) fn append_omissions(&self, omissions: &[String]) -> Result<()> {
        self.append_members(Kind::OMISSION, omissions)
            .with_context(|| format!("cannot note in {} what it leaves out", self.path.display()))
    }

    fn append_members(&self, kind: Kind, bodies: &[impl AsRef<[u8]>]) -> Result<()> {
        if bodies.is_empty() {
            return Ok(());
        }
        let run = self.processes.first().context("it has no process")?.run;
        let header = Header { kind, run, process: 0, sequence: 0, watermark: 0 };
        let (mut framer, mut members) = (Framer::default(), Vec::new());
        for body in bodies {
            framer.frame(&header, &[body.as_ref()], Effort::Thorough, &mut members);
        }
        self.append(&self.reopen()?, &members)
    }

    /// The file that was read, though a rerun may have moved it aside since.
    fn reopen(&self) -> Result<File> {
        self.reopen_as(OpenOptions::new().append(true))
    }

    pub(super) fn reopen_as(&self, options: &OpenOptions) -> Result<File> {
        let read = self.file().context("it is not a regular file")?;
        let file = options.open(format!("/proc/self/fd/{}", read.as_raw_fd()));
        let file = file.or_else(|_| options.open(&self.path))?;
        ensure!(is_same_file(read.metadata(), file.metadata()), "another run has replaced it");
        Ok(file)
    }

    fn append(&self, mut file: &File, members: &[u8]) -> Result<()> {
        let (mut head, mut payloads) = (Vec::new(), Vec::new());
        self.sources[FILE].read(0, MAGIC.len(), &mut head)?;
        // A gunzipped trace stays one.
        let members = if head == MAGIC {
            MultiGzDecoder::new(members).read_to_end(&mut payloads)?;
            &payloads
        } else {
            members
        };
        let _no_fold = self.file().map(locks::keep_from_folding);
        let end = file.metadata()?.len();
        ensure!(end + members.len() as u64 <= file_size_limit(), "it would pass the limit on a file's size");
        // One write: another process's member could land between two.
        let written = file.write(members)?;
        if written < members.len() {
            cut(file, end + written as u64, end);
            bail!("the disk is full");
        }
        Ok(())
    }
}

/// Shortens the file, provided that it has this size and that nothing can be appending to it.
fn cut(file: &File, size: u64, new_size: u64) -> bool {
    let work = || file.metadata().is_ok_and(|now| now.len() == size) && file.set_len(new_size).is_ok();
    locks::if_alone(file, work) == Some(true)
}

/// The limit on a file's size. Writing past it would end `tracker` by SIGXFSZ.
pub(super) fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
