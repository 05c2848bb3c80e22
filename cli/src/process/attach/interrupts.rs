//! Defers Ctrl-C and SIGTERM, so that `tracker attach` ends in an orderly way.

use crate::process::signals::{change_mask, signal_set, take_signal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// A guard that keeps SIGINT and SIGTERM pending until they are polled for or it is dropped.
///
/// `tracker` must have no other thread, which would take the signals.
pub struct BlockedInterrupts {
    original_mask: libc::sigset_t,
    has_come: AtomicBool,
}

impl BlockedInterrupts {
    /// Blocks the two signals.
    pub fn hold() -> Self {
        Self { original_mask: change_mask(libc::SIG_BLOCK, &signal_set(SIGNALS)), has_come: AtomicBool::new(false) }
    }

    /// Waits up to `timeout` for one of the signals, and tells whether one has come, now or earlier.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        if !self.has_come.load(Ordering::Relaxed) {
            self.has_come.store(take_signal(&signal_set(SIGNALS), timeout), Ordering::Relaxed);
        }
        self.has_come.load(Ordering::Relaxed)
    }
}

impl Drop for BlockedInterrupts {
    fn drop(&mut self) {
        while take_signal(&signal_set(SIGNALS), Duration::ZERO) {}
        change_mask(libc::SIG_SETMASK, &self.original_mask);
    }
}
