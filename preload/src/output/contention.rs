//! Choosing where stamps come from, by how many threads are busy at once.

use super::order::order;
use super::pace::Pace;
use crate::base::config::StampSource;
use crate::base::sys::descriptors::read_file;
use std::sync::atomic::{AtomicBool, Ordering};

/// The thresholds for using the clock. Below either of these the counter costs less than reading the clock does.
const BUSY_BUFFERS: usize = 4;
const WORDS_PER_US: u64 = 4;
/// The time over which a program's use of cores is measured. The kernel adds running threads' time only now and then.
const PARALLEL_OVER_US: u64 = 30_000;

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
    /// Whether the program has been seen on more than two cores at once, and until then when that was last asked.
    is_parallel: bool,
    last_pace: Pace,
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
        Self { wanted, last_us: 0, is_parallel: false, last_pace: Pace::default(), clock_is_common: None }
    }

    pub fn adapt(&mut self, activity: Activity, now_us: u64) {
        let elapsed_us = now_us.saturating_sub(std::mem::replace(&mut self.last_us, now_us));
        let by_clock = match self.wanted {
            StampSource::Auto => {
                activity.busy_buffers >= BUSY_BUFFERS
                    && activity.words >= elapsed_us * WORDS_PER_US
                    && self.has_run_in_parallel(now_us, || Pace::at(now_us))
            }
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

    /// Tells threads that fight over the counter from those that take turns on a core or two.
    fn has_run_in_parallel(&mut self, now_us: u64, read_pace: impl FnOnce() -> Pace) -> bool {
        if !self.is_parallel && now_us >= self.last_pace.wall_us + PARALLEL_OVER_US {
            let now = read_pace();
            let lately = now.since(std::mem::replace(&mut self.last_pace, now));
            self.is_parallel = 2 * lately.processor_us > 5 * lately.wall_us;
        }
        self.is_parallel
    }

    pub fn forbid_clock(&mut self) {
        CLOCK_FORBIDDEN.store(true, Ordering::Relaxed);
        order().use_counter();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_counts_as_parallel_once_it_has_used_three_cores() {
        let (mut contention, mut now) = (Contention::new(StampSource::Auto), Pace::default());
        let answers = [1, 2, 3, 0].map(|cores| {
            now = Pace { wall_us: now.wall_us + 50_000, processor_us: now.processor_us + cores * 50_000 };
            contention.has_run_in_parallel(now.wall_us, || now)
        });
        assert_eq!(answers, [false, false, true, true]);
    }
}
