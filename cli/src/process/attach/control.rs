//! Sends commands to a recorder, through its header in the journal. The journal's mode decides who may.

use super::procfs::{Mapping, TargetProcess, TargetThread};
use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use track_format::control::{self, Command};
use track_format::journal::header;
use track_format::process::ProcessId;

/// The start of the header, up to the end of the words that carry commands.
type HeaderWords = [AtomicU64; control::END];

/// A way to send commands to the recorder in one process.
pub struct ControlChannel {
    process: TargetProcess,
    journal: File,
    header: MmapRaw,
    id: ProcessId,
}

impl ControlChannel {
    /// Finds the process's journal and maps its header. The error says why there is none.
    pub fn of(process: TargetProcess) -> Result<Self> {
        let mut mappings = process.mappings()?;
        let has_library = mappings.iter().any(Mapping::is_recorder);
        mappings.retain(Mapping::is_journal);
        // A process that shares another's journal maps that one's header too, which comes earlier in the file.
        // A failed exec leaves a deleted journal.
        mappings.sort_by_key(|mapping| (mapping.deleted, std::cmp::Reverse(mapping.offset)));
        for mapping in &mappings {
            let journal = open_journal(process, mapping)?;
            let mut head = [0; size_of::<HeaderWords>()];
            if journal.read_exact_at(&mut head, mapping.offset).is_ok() && head[..8] == header::MAGIC.to_le_bytes() {
                let header = MmapOptions::new().offset(mapping.offset).len(head.len()).map_raw(&journal)?;
                let id = ProcessId::from_le_bytes(head.as_chunks().0[header::PROCESS]);
                return Ok(Self { process, journal, header, id });
            }
        }
        bail!(why_no_journal(process, has_library))
    }

    /// The id that the process has in its trace.
    pub fn process_id(&self) -> ProcessId {
        self.id
    }

    /// Sends a command, and returns once it has taken effect and is in the trace.
    pub fn send(&self, command: &Command, timeout: Duration) -> Result<()> {
        self.exchange(&command.encode(), timeout).map(drop)
    }

    /// Asks for a scan, and returns once it is in the trace.
    pub fn scan(&self, label: &[u8], timeout: Duration) -> Result<()> {
        let pid = self.process.pid;
        match control::decode_scan_outcome(self.exchange(&control::encode_scan(label), timeout)?) {
            Some(Ok(())) => Ok(()),
            Some(Err(why)) => bail!("process {pid} was not scanned, because {}", why.describe()),
            None => bail!("process {pid} has an older libtrack.so, which cannot scan"),
        }
    }

    /// Sends an encoded command, and gives the word that is in the place of its kind once it is answered.
    fn exchange(&self, command: &[u8], timeout: Duration) -> Result<u64> {
        // SAFETY: the mapping is this long and page-aligned, and the recorder too uses it only as atomics.
        let words = unsafe { &*self.header.as_ptr().cast::<HeaderWords>() };
        let asked = &words[control::ASKED];
        let answered = &words[control::ANSWERED];
        let is_empty = || asked.load(Ordering::Acquire) == answered.load(Ordering::Acquire);
        let pid = self.process.pid;
        let deadline = Instant::now().checked_add(timeout);

        self.process.ensure_not_stopped()?;
        let is_free = || !matches!(self.journal.try_lock(), Err(TryLockError::WouldBlock)) && is_empty();
        ensure!(self.wait(deadline, is_free)?, "process {pid} has not answered an earlier command");
        for (word, bytes) in words[control::COMMAND..].iter().zip(command.chunks(8)) {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_le_bytes(padded), Ordering::Relaxed);
        }
        asked.fetch_add(1, Ordering::Release);
        ensure!(
            self.wait(deadline, is_empty)?,
            "process {pid} is not answering: it may be frozen or in a debugger, and will obey if it goes on"
        );
        Ok(words[control::COMMAND].load(Ordering::Relaxed))
    }

    /// Polls `is_done` until the deadline, and tells whether it became true. Fails if the process ends first.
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

/// Opens the file behind a mapping. Its path may mean another file here, or none, so each candidate is checked by its
/// inode.
fn open_journal(process: TargetProcess, mapping: &Mapping) -> Result<File> {
    let Mapping { range, path, .. } = mapping;
    let by_address = format!("/proc/{}/map_files/{:x}-{:x}", process.pid, range.start, range.end);
    let candidates = [path.clone(), process.any_thread()?.resolve_path(path), by_address.into()].into_iter();
    let held_open = process.threads().filter(TargetThread::is_writer).flat_map(|writer| writer.descriptors());
    let is_mapped_file = |metadata: io::Result<std::fs::Metadata>| {
        metadata.is_ok_and(|metadata| metadata.is_file() && metadata.ino() == mapping.inode)
    };
    let mut failure = io::Error::from(ErrorKind::NotFound);
    for candidate in candidates.chain(held_open).filter(|candidate: &PathBuf| is_mapped_file(candidate.metadata())) {
        match OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(candidate) {
            Ok(file) if is_mapped_file(file.metadata()) => return Ok(file),
            Ok(_) => {}
            Err(error) => failure = error,
        }
    }
    let pid = process.pid;
    let path = path.display();
    match failure.kind() {
        ErrorKind::PermissionDenied => {
            Err(anyhow!("no permission for process {pid}: only root and the owner of {path} may steer it"))
        }
        _ => Err(failure).with_context(|| format!("cannot open {path}, the journal of process {pid}")),
    }
}

/// The error message for a process that has no journal.
pub(super) fn why_no_journal(process: TargetProcess, has_library: bool) -> String {
    let pid = process.pid;
    if process.threads().any(|thread| thread.is_writer()) {
        return format!(
            "process {pid} has no journal to take commands through: its output is a device, or a full disk"
        );
    }
    let is_recorded = |other: &TargetProcess| other.mappings().is_ok_and(|all| all.iter().any(Mapping::is_journal));
    let hint = match process.descendants().into_iter().find(is_recorded) {
        Some(descendant) => format!(", but its descendant {} is", descendant.pid),
        None if has_library => ": it has the library, but recording has ended or never began".to_owned(),
        None => format!("; start it with `tracker run`, or use `tracker attach {pid}`"),
    };
    format!("process {pid} is not being recorded{hint}")
}
