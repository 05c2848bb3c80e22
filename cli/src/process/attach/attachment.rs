//! A recording that lasts while `tracker` holds its leash, a lock on the trace.

use super::process::Process;
use super::{inject, obstacles};
use crate::process::launch::{change_mask, signal_set, take_signal};
use crate::trace::{Trace, hold_leash};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::attach::{Reply, Request};

const PATIENCE: Duration = Duration::from_secs(10);

/// While it lasts, Ctrl-C and SIGTERM wait to be asked for. `tracker` must have no other thread.
pub struct Interrupts {
    original_mask: libc::sigset_t,
}

impl Interrupts {
    const SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

    pub fn hold() -> Self {
        Self { original_mask: change_mask(libc::SIG_BLOCK, &signal_set(Self::SIGNALS)) }
    }

    pub(super) fn come_within(&self, time: Duration) -> bool {
        take_signal(&signal_set(Self::SIGNALS), time)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        while self.come_within(Duration::ZERO) {}
        change_mask(libc::SIG_SETMASK, &self.original_mask);
    }
}

pub struct Attachment {
    process: Process,
    trace: Trace,
    leash: File,
}

impl Attachment {
    pub fn begin(process: Process, library: &Path, request: Request, interrupts: &Interrupts) -> Result<Self> {
        let (pid, wanted) = (process.pid, Path::new(OsStr::from_bytes(&request.path)).to_owned());
        obstacles::ensure_none(process, [library, wanted.parent().unwrap_or(&wanted)])?;
        let mut taken = None;
        let mut take_leash = |reply: &Reply| {
            if let Reply::Recording(path) = reply {
                // The process may pick another name, but no other folder.
                let path = wanted.with_file_name(Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default());
                taken = Some(hold_leash(&path).and_then(|leash| Ok((leash, Trace::open(&path)?))));
            }
        };
        match inject::call_library(process, library, request, interrupts, &mut take_leash)? {
            Reply::Recording(_) => {
                let (leash, trace) = taken.context("the process did not name its trace")??;
                Ok(Self { process, trace, leash })
            }
            Reply::CannotWrite(reason) => {
                bail!("process {pid} {reason}; it writes the trace itself, so give -o a file that its user can create")
            }
            Reply::Refused(reason) => bail!("cannot attach to process {pid}: {reason}"),
        }
    }

    pub fn path(&self) -> &Path {
        self.trace.path()
    }

    /// Returns after this long, at an interrupt, or when the process has stopped recording by itself.
    pub fn wait(&mut self, duration: Option<Duration>, interrupts: &Interrupts) -> Result<()> {
        let start = Instant::now();
        while self.trace.is_recording() {
            let left = duration.map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()));
            if left.is_zero() || interrupts.come_within(left.min(Duration::from_millis(50))) {
                break;
            }
            self.trace.refresh()?;
        }
        Ok(())
    }

    /// Gives the finished trace.
    pub fn end(self) -> Result<Trace> {
        let Self { process, mut trace, leash } = self;
        drop(leash);
        let start = Instant::now();
        while trace.is_recording() {
            let stopped = process.ensure_not_stopped().is_err() && process.any_thread().is_ok();
            ensure!(
                !stopped && start.elapsed() < PATIENCE,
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
