//! Stopping for a seccomp filter that would kill the process for the recorder's system calls.

use crate::core::recorder::{self, Recorder, with_recorder};
use std::sync::atomic::{AtomicBool, Ordering};

/// A filter forbids the recorder's system calls, here and in every forked child.
static SANDBOXED: AtomicBool = AtomicBool::new(false);

pub fn is_sandboxed() -> bool {
    SANDBOXED.load(Ordering::Relaxed)
}

/// Stops for good, so that no hook makes a system call of its own from here on.
pub fn enter_sandbox() {
    let reason = "the program has installed a seccomp filter that forbids the recorder's system calls";
    if recorder::current().is_none_or(Recorder::is_this_process) {
        with_recorder(|recorder, cold| recorder.writer.shut_down(cold, reason));
        SANDBOXED.store(true, Ordering::Relaxed);
    }
}
