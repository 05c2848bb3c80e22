//! Defers Ctrl-C and SIGTERM, so that `tracker attach` ends in an orderly way.

use crate::process::signals::{change_mask, signal_set, take_signal};
use std::time::Duration;

const SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// A guard that keeps SIGINT and SIGTERM pending until they are polled for or it is dropped.
///
/// `tracker` must have no other thread, which would take the signals.
pub struct BlockedInterrupts {
    original_mask: libc::sigset_t,
}

impl BlockedInterrupts {
    /// Blocks the two signals.
    pub fn hold() -> Self {
        Self { original_mask: change_mask(libc::SIG_BLOCK, &signal_set(SIGNALS)) }
    }

    /// Waits up to `timeout` for one of the signals, and tells whether it came.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        take_signal(&signal_set(SIGNALS), timeout)
    }
}

impl Drop for BlockedInterrupts {
    fn drop(&mut self) {
        while self.wait(Duration::ZERO) {}
        change_mask(libc::SIG_SETMASK, &self.original_mask);
    }
}
