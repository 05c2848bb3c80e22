//! The word by which the first event after a quiet time wakes a writer that has stopped ticking at each interval.
//!
//! The writer begins a new epoch as it starts to doze. So each thread looks here on the slow path, and ordinary events
//! never do.

use crate::base::{status, sys};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const AWAKE: u64 = 0;
const DOZING: u64 = u64::MAX;

/// `AWAKE`, `DOZING`, or the monotonic time at which a thread has roused the writer, until the writer takes that.
#[derive(Default)]
pub(super) struct Doze(AtomicU64);

impl Doze {
    fn change(&self, from: u64, to: u64) -> bool {
        self.0.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    pub fn begin(&self) {
        if self.change(AWAKE, DOZING) {
            status::next_epoch();
        }
    }

    /// Ends a doze for the writer's own reasons, and tells whether there was one.
    pub fn end(&self) -> bool {
        self.change(DOZING, AWAKE)
    }

    /// Ends a doze for a thread that is about to record, and tells whether it has to wake the writer.
    pub fn rouse(&self) -> bool {
        self.0.load(SeqCst) == DOZING && self.change(DOZING, sys::monotonic_us().max(1))
    }

    /// Gives the time of a rousing, once.
    pub fn take_rousing(&self) -> Option<u64> {
        let roused_us = self.0.load(SeqCst);
        (roused_us != AWAKE && roused_us != DOZING && self.change(roused_us, AWAKE)).then_some(roused_us)
    }
}
