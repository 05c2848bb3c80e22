//! Stopping for a seccomp filter that would kill the process for the recorder's system calls.

use crate::base::config::Run;
use crate::base::environment;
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
        close_run_to_descendants();
    }
}

/// Marks the run in the environment as one that cannot be recorded. The filter outlasts an exec, and the new program
/// could not read it.
pub fn close_run_to_descendants() {
    // SAFETY: the variable is on the first stack, in the recorder's memory or in a copy that the program has made, all
    // of them writable. It keeps its length, so a reader is not misled.
    unsafe {
        let Some(value) = environment::find(environment::current(), Run::VARIABLE) else { return };
        let digits = value.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        let start = std::ptr::with_exposed_provenance_mut::<u8>(value.as_ptr().expose_provenance());
        for at in 0..digits {
            start.add(at).write_volatile(b'0');
        }
    }
}
