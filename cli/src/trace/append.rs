//! Adds members to a trace, to which processes of the run may still be writing.

use super::Trace;
use anyhow::{Context, Result, ensure};
use std::fs::OpenOptions;
use std::io::Write;
use track_format::member::{Effort, Framer, Header, Kind};

impl Trace {
    /// Appends a member of stored symbols for each body.
    pub fn append_symbols(&self, bodies: &[Vec<u8>]) -> Result<()> {
        let append = || {
            ensure!(self.tail.is_none() || self.is_recording(), "its end is damaged");
            let mut file = OpenOptions::new().append(true).open(&self.path)?;
            ensure!(self.source.is_same_file(&file), "another run has replaced it");
            let header =
                Header { kind: Kind::SYMBOLS, run: self.processes[0].run, process: 0, sequence: 0, watermark: 0 };
            let (mut framer, mut member) = (Framer::default(), Vec::new());
            for body in bodies {
                member.clear();
                framer.frame(&header, &[body], Effort::Thorough, &mut member);
                let end = file.metadata()?.len();
                ensure!(end + member.len() as u64 <= file_size_limit(), "it would pass the limit on a file's size");
                // One write: another process's member could land between two.
                let written = file.write(&member)?;
                if written < member.len() && !self.is_recording() {
                    file.set_len(end)?;
                }
                ensure!(written == member.len(), "the disk is full");
            }
            Ok(())
        };
        if bodies.is_empty() {
            Ok(())
        } else {
            append().with_context(|| format!("cannot store names in {}", self.path.display()))
        }
    }
}

/// Writing past it would end `tracker` by SIGXFSZ.
fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
