//! Reading resident memory at a mark, so that a range that ends there does not depend on when the last tick came.

use crate::core::recorder::{Recorder, with_recorder};
use std::sync::atomic::{AtomicU64, Ordering};

/// The caller waits for the writer, so marks in a loop get one tick in this time, once a burst is used up.
const SPACING_US: u64 = 20_000;
const BURST: u64 = 32;

/// The time at which the ticks so far would have been spaced out.
static SPACED_AT_US: AtomicU64 = AtomicU64::new(0);

pub fn tick_before_mark(recorder: &Recorder) {
    let now_us = recorder.time_us();
    // A forked child's clock starts again.
    let spaced_at_us = Some(SPACED_AT_US.load(Ordering::Relaxed)).filter(|&us| us <= now_us + (BURST + 1) * SPACING_US);
    let spaced_at_us = spaced_at_us.unwrap_or(0).max(now_us);
    if spaced_at_us < now_us + BURST * SPACING_US {
        SPACED_AT_US.store(spaced_at_us + SPACING_US, Ordering::Relaxed);
        with_recorder(|recorder, cold| recorder.writer.call(cold, |writer| writer.tick_now()));
    }
}
