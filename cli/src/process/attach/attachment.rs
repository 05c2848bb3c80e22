//! A recording that lasts while `tracker` holds the attach lock on the trace.

use super::descendants::{self, UnrecordedDescendants};
use super::interrupts::BlockedInterrupts;
use super::lent_trace::LentTrace;
use super::mapped_files::MappedFiles;
use super::procfs::TargetProcess;
use super::strays::Strays;
use super::{inject, preflight};
use crate::trace::{Trace, hold_attach_lock};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use track_format::attach::{Extras, Reply, Request};

const DETACH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a forked child, or a program that is being started, may take to show in the trace.
const FORK_TIME: Duration = Duration::from_millis(100);
const EXEC_TIME: Duration = Duration::from_secs(2);
/// How often the descendants are listed anew. Each may have started more before it was attached to.
const DESCENDANT_ROUNDS: usize = 8;

/// A process and those that it starts, being recorded. They detach by themselves once this is dropped, or `tracker`
/// dies.
pub struct Attachment {
    process: TargetProcess,
    library: PathBuf,
    request: (Request, Extras),
    trace: Trace,
    attach_lock: File,
    unrecorded: UnrecordedDescendants,
    strays: Strays,
    binaries: MappedFiles,
}

impl Attachment {
    /// Loads `library` into the process, and returns once it records.
    pub fn begin(
        process: TargetProcess,
        library: &Path,
        (request, extras): (Request, Extras),
        interrupts: &BlockedInterrupts,
    ) -> Result<Self> {
        let pid = process.pid;
        let wanted = Path::new(OsStr::from_bytes(&request.path)).to_owned();
        preflight::ensure_attachable(process, library, wanted.parent().unwrap_or(&wanted))?;
        let unrecorded = UnrecordedDescendants::of(process);
        let mut binaries = MappedFiles::default();
        binaries.add(process);
        let mut taken = None;
        let mut take_lock = |reply: &Reply| {
            if let Reply::Recording(path) = reply {
                // The process may pick another name, but no other folder.
                let path = wanted.with_file_name(Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default());
                taken = Some(hold_attach_lock(&path).and_then(|attach_lock| Ok((attach_lock, Trace::open(&path)?))));
            }
        };
        match inject::call_library(process, library, (request.clone(), extras), None, interrupts, &mut take_lock)? {
            Reply::Recording(_) => {
                let (attach_lock, trace) = taken.context("the process did not name its trace")??;
                let request = (Request { path: trace.path().as_os_str().as_bytes().to_vec(), ..request }, extras);
                let (library, strays) = (library.into(), Strays::default());
                Ok(Self { process, library, request, trace, attach_lock, unrecorded, strays, binaries })
            }
            Reply::CannotWrite(reason) => {
                bail!("process {pid} {reason}; it writes the trace itself, so give -o a file that its user can create")
            }
            Reply::Refused(reason) => bail!("cannot attach to process {pid}: {reason}"),
        }
    }

    /// The trace's path, which may differ from the one requested.
    pub fn path(&self) -> &Path {
        self.trace.path()
    }

    /// Says which descendants exist already, if any do, for [`Self::note_omissions`].
    pub fn leave_out_descendants(&mut self) -> Result<Vec<String>> {
        let found = self.unrecorded.find_more(&mut self.trace)?;
        if found.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![format!("{}; attach with --descendants to record them", descendants::left_out(&found))])
    }

    /// Attaches to the descendants that exist already. Returns how many that were, and for each that had to be left
    /// out the reason.
    pub fn add_descendants(
        &mut self,
        despite_seccomp: bool,
        interrupts: &BlockedInterrupts,
    ) -> Result<(usize, Vec<String>)> {
        let mut added = 0;
        let mut omissions = Vec::new();
        for round in 0.. {
            let found = self.unrecorded.find_more(&mut self.trace)?;
            if found.is_empty() {
                break;
            }
            if round == DESCENDANT_ROUNDS {
                omissions.push(descendants::left_out(&found));
                break;
            }
            for process in found {
                let outcome = self.add(process, despite_seccomp, interrupts);
                self.trace.refresh()?;
                match outcome {
                    Ok(()) => added += 1,
                    Err(error) if descendants::is_unrecorded(process, &self.trace) => {
                        omissions.push(format!("descendant {}: {error:#}", process.pid));
                    }
                    // It has ended, or has joined by itself.
                    Err(_) => {}
                }
            }
        }
        Ok((added, omissions))
    }

    fn add(&mut self, process: TargetProcess, despite_seccomp: bool, interrupts: &BlockedInterrupts) -> Result<()> {
        ensure!(!interrupts.wait(Duration::ZERO), "interrupted before attaching");
        if !despite_seccomp {
            preflight::ensure_no_foreign_filter(process)?;
        }
        preflight::ensure_attachable(process, &self.library, self.trace.path())?;
        self.binaries.add(process);
        let run = self.trace.processes().first().map(|first| first.run);
        let _lent = run.and_then(|run| LentTrace::to(process, self.process, &self.attach_lock, run));
        match inject::call_library(process, &self.library, self.request.clone(), run, interrupts, &mut |_| {})? {
            Reply::Recording(_) => Ok(()),
            Reply::CannotWrite(reason) => bail!("it {reason}"),
            Reply::Refused(reason) => bail!(reason),
        }
    }

    /// Makes every report of the trace say that it leaves these out.
    pub fn note_omissions(&self, omissions: &[String]) -> Result<()> {
        self.trace.append_omissions(omissions)
    }

    /// Waits for `duration`, for an interrupt, or until every process has stopped recording by itself.
    pub fn wait(&mut self, duration: Option<Duration>, interrupts: &BlockedInterrupts) -> Result<()> {
        let start = Instant::now();
        let mut last_recording = start;
        loop {
            if self.trace.is_recording() {
                last_recording = Instant::now();
            } else if last_recording.elapsed() > if self.has_survivor() { EXEC_TIME } else { FORK_TIME } {
                return Ok(());
            }
            let left = duration.map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()));
            if left.is_zero() || interrupts.wait(left.min(Duration::from_millis(50))) {
                return Ok(());
            }
            self.trace.refresh()?;
            self.strays.look_if_due(&self.unrecorded, &self.trace);
        }
    }

    /// Whether a process of the trace lives. One that is not recording may be between two programs.
    fn has_survivor(&self) -> bool {
        let pids = self.trace.processes().iter().map(|traced| traced.start.pid);
        pids.chain([self.process.pid]).any(|pid| TargetProcess { pid }.any_thread().is_ok())
    }

    /// Detaches, and returns the finished trace and the files from which its names can be read.
    pub fn end(self) -> Result<(Trace, MappedFiles)> {
        let Self { process, mut trace, attach_lock, mut binaries, unrecorded, mut strays, .. } = self;
        strays.look(&unrecorded, &trace);
        for recording in still_recording(&trace, process) {
            binaries.add(recording);
        }
        drop(attach_lock);
        await_detach(&mut trace, process)?;
        // A child that was being started joins, and detaches at once.
        let mut known = 1;
        while trace.processes().len() > known {
            known = trace.processes().len();
            std::thread::sleep(FORK_TIME);
            trace.refresh()?;
            await_detach(&mut trace, process)?;
        }
        if let Some(omission) = strays.left_out(&mut trace)? {
            trace.append_omissions(&[omission])?;
            trace.refresh()?;
        }
        Ok((trace, binaries))
    }
}

/// The processes that are recording. `first` stands for the trace's first, which may know itself by another pid.
fn still_recording(trace: &Trace, first: TargetProcess) -> Vec<TargetProcess> {
    let own_pid = trace.processes().first().map(|traced| traced.start.pid);
    let pids = trace.processes().iter().filter(|traced| traced.recording).map(|traced| traced.start.pid);
    pids.map(|pid| if Some(pid) == own_pid { first } else { TargetProcess { pid } }).collect()
}

fn await_detach(trace: &mut Trace, first: TargetProcess) -> Result<()> {
    let start = Instant::now();
    let is_stopped = |process: &TargetProcess| process.ensure_not_stopped().is_err() && process.any_thread().is_ok();
    while let recording @ [process, ..] = still_recording(trace, first).as_slice() {
        let stopped = recording.iter().all(is_stopped);
        ensure!(
            !stopped && start.elapsed() < DETACH_TIMEOUT,
            "process {} is {}, and will detach when it goes on; then run `tracker symbolize {}`",
            process.pid,
            if stopped { "stopped" } else { "not answering" },
            trace.path().display()
        );
        std::thread::sleep(Duration::from_millis(2));
        trace.refresh()?;
    }
    Ok(())
}
