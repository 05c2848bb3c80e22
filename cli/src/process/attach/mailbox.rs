//! Sends commands to a recorder, through its ledger. The journal's mode decides who may.

use super::process::{Mapping, Process, Thread};
use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use track_format::control::{self, Command};
use track_format::journal::ledger;

type Words = [AtomicU64; control::END];

pub struct Mailbox {
    process: Process,
    journal: File,
    ledger: MmapRaw,
}

impl Mailbox {
    pub fn of(process: Process) -> Result<Self> {
        let mut mappings = process.mappings()?;
        let has_library = mappings.iter().any(Mapping::is_library);
        mappings.retain(Mapping::is_journal);
        // A guest maps its host's ledger too, which comes earlier in the file. A failed exec leaves a deleted journal.
        mappings.sort_by_key(|mapping| (mapping.deleted, std::cmp::Reverse(mapping.offset)));
        for mapping in &mappings {
            let journal = open(process, mapping)?;
            let mut head = [0; size_of::<Words>()];
            if journal.read_exact_at(&mut head, mapping.offset).is_ok() && head[..8] == ledger::MAGIC.to_le_bytes() {
                let ledger = MmapOptions::new().offset(mapping.offset).len(head.len()).map_raw(&journal)?;
                return Ok(Self { process, journal, ledger });
            }
        }
        bail!(why_none(process, has_library))
    }

    /// Returns once the command has taken effect and is in the trace.
    pub fn send(&self, command: &Command, patience: Duration) -> Result<()> {
        // SAFETY: the mapping is this long and page-aligned, and the recorder too uses it only as atomics.
        let words = unsafe { &*self.ledger.as_ptr().cast::<Words>() };
        let (asked, answered) = (&words[control::ASKED], &words[control::ANSWERED]);
        let is_empty = || asked.load(Ordering::Acquire) == answered.load(Ordering::Acquire);
        let (pid, deadline) = (self.process.pid, Instant::now().checked_add(patience));

        self.process.ensure_not_stopped()?;
        let is_free = || !matches!(self.journal.try_lock(), Err(TryLockError::WouldBlock)) && is_empty();
        ensure!(self.wait(deadline, is_free)?, "process {pid} has not answered an earlier command");
        for (word, bytes) in words[control::COMMAND..].iter().zip(command.encode().chunks(8)) {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_le_bytes(padded), Ordering::Relaxed);
        }
        asked.fetch_add(1, Ordering::Release);
        ensure!(
            self.wait(deadline, is_empty)?,
            "process {pid} is not answering: it may be frozen or in a debugger, and will obey if it goes on"
        );
        Ok(())
    }

    fn wait(&self, deadline: Option<Instant>, is_done: impl Fn() -> bool) -> Result<bool> {
        loop {
            let alive = self.process.any_thread();
            if is_done() {
                return Ok(true);
            }
            alive?;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The name may mean another file here, or none, so each way to it is checked by its inode.
fn open(process: Process, mapping: &Mapping) -> Result<File> {
    let Mapping { range, path, .. } = mapping;
    let by_address = format!("/proc/{}/map_files/{:x}-{:x}", process.pid, range.start, range.end);
    let ways = [path.clone(), process.any_thread()?.view_of(path), by_address.into()].into_iter();
    let held_open = process.threads().filter(Thread::is_writer).flat_map(|writer| writer.descriptors());
    let is_it = |found: io::Result<std::fs::Metadata>| found.is_ok_and(|it| it.is_file() && it.ino() == mapping.inode);
    let mut failure = io::Error::from(ErrorKind::NotFound);
    for way in ways.chain(held_open).filter(|way: &PathBuf| is_it(way.metadata())) {
        match OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(way) {
            Ok(file) if is_it(file.metadata()) => return Ok(file),
            Ok(_) => {}
            Err(error) => failure = error,
        }
    }
    let (pid, path) = (process.pid, path.display());
    match failure.kind() {
        ErrorKind::PermissionDenied => {
            Err(anyhow!("no permission for process {pid}: only root and the owner of {path} may steer it"))
        }
        _ => Err(failure).with_context(|| format!("cannot open {path}, the journal of process {pid}")),
    }
}

fn why_none(process: Process, has_library: bool) -> String {
    let pid = process.pid;
    if process.threads().any(|thread| thread.is_writer()) {
        return format!(
            "process {pid} has no journal to take commands through: its output is a device, or a full disk"
        );
    }
    let is_recorded = |other: &Process| other.mappings().is_ok_and(|all| all.iter().any(Mapping::is_journal));
    let hint = match process.descendants().into_iter().find(is_recorded) {
        Some(descendant) => format!(", but its descendant {} is", descendant.pid),
        None if has_library => ": it has the library, but recording has ended or never began".to_owned(),
        None => format!("; start it with `tracker run`, or use `tracker attach {pid}`"),
    };
    format!("process {pid} is not being recorded{hint}")
}
