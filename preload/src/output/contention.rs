//! Choosing where stamps come from, by how many threads are busy at once.

use super::order::order;
use crate::base::config::StampSource;
use crate::base::sys::descriptors::read_file;
use std::sync::atomic::{AtomicBool, Ordering};

/// The thresholds for using the clock. Below either of these the counter costs less than reading the clock does.
const BUSY_BUFFERS: usize = 4;
const WORDS_PER_US: u64 = 4;

/// Whether reading the clock may trap. A forked child keeps it, as it does the trap.
static CLOCK_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// The amount that threads have committed since the writer last looked.
#[derive(Default)]
pub struct Activity {
    pub busy_buffers: usize,
    pub words: u64,
}

/// The state from which the writer chooses the source of stamps.
pub struct Contention {
    wanted: StampSource,
    last_us: u64,
    /// Whether all processors have the same clock. The kernel is asked only once it matters.
    clock_is_common: Option<bool>,
}

/// Tells whether all processors have the same clock. The kernel keeps time by the processor's clock only if it has
/// found it the same on all of them, and goes on checking.
fn kernel_trusts_clock() -> bool {
    let source = read_file(rustix::fs::CWD, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    source.is_ok_and(|name| name.trim_ascii() == crate::base::arch::CLOCK_SOURCE)
}

impl Contention {
    pub fn new(wanted: StampSource) -> Self {
        Self { wanted, last_us: 0, clock_is_common: None }
    }

    pub fn adapt(&mut self, activity: Activity, now_us: u64) {
        let elapsed_us = now_us.saturating_sub(std::mem::replace(&mut self.last_us, now_us));
        let by_clock = match self.wanted {
            StampSource::Auto => activity.busy_buffers >= BUSY_BUFFERS && activity.words >= elapsed_us * WORDS_PER_US,
            StampSource::Clock => true,
            StampSource::Counter => false,
        };
        if by_clock
            && !CLOCK_FORBIDDEN.load(Ordering::Relaxed)
            && *self.clock_is_common.get_or_insert_with(kernel_trusts_clock)
        {
            order().use_clock();
        } else {
            order().use_counter();
        }
    }

    pub fn forbid_clock(&mut self) {
        CLOCK_FORBIDDEN.store(true, Ordering::Relaxed);
        order().use_counter();
    }
}
