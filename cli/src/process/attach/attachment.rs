//! A recording that lasts while `tracker` holds the attach lock on the trace.

use super::interrupts::BlockedInterrupts;
use super::procfs::TargetProcess;
use super::{inject, preflight};
use crate::trace::{Trace, hold_attach_lock};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::attach::{Reply, Request};

const DETACH_TIMEOUT: Duration = Duration::from_secs(10);

/// A process that is being recorded. The recorder detaches by itself once this is dropped, or `tracker` dies.
pub struct Attachment {
    process: TargetProcess,
    trace: Trace,
    attach_lock: File,
}

impl Attachment {
    /// Loads `library` into the process, and returns once it records.
    pub fn begin(
        process: TargetProcess,
        library: &Path,
        request: Request,
        interrupts: &BlockedInterrupts,
    ) -> Result<Self> {
        let pid = process.pid;
        let wanted = Path::new(OsStr::from_bytes(&request.path)).to_owned();
        preflight::ensure_attachable(process, library, wanted.parent().unwrap_or(&wanted))?;
        let mut taken = None;
        let mut take_lock = |reply: &Reply| {
            if let Reply::Recording(path) = reply {
                // The process may pick another name, but no other folder.
                let path = wanted.with_file_name(Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default());
                taken = Some(hold_attach_lock(&path).and_then(|attach_lock| Ok((attach_lock, Trace::open(&path)?))));
            }
        };
        match inject::call_library(process, library, request, interrupts, &mut take_lock)? {
            Reply::Recording(_) => {
                let (attach_lock, trace) = taken.context("the process did not name its trace")??;
                Ok(Self { process, trace, attach_lock })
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

    /// Waits for `duration`, for an interrupt, or until the process has stopped recording by itself.
    pub fn wait(&mut self, duration: Option<Duration>, interrupts: &BlockedInterrupts) -> Result<()> {
        let start = Instant::now();
        while self.trace.is_recording() {
            let left = duration.map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()));
            if left.is_zero() || interrupts.wait(left.min(Duration::from_millis(50))) {
                break;
            }
            self.trace.refresh()?;
        }
        Ok(())
    }

    /// Detaches, and returns the finished trace.
    pub fn end(self) -> Result<Trace> {
        let Self { process, mut trace, attach_lock } = self;
        drop(attach_lock);
        let start = Instant::now();
        while trace.is_recording() {
            let stopped = process.ensure_not_stopped().is_err() && process.any_thread().is_ok();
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
        Ok(trace)
    }
}
