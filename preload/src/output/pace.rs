//! How much the program has worked, which is what the writer's optional work is measured against.
//!
//! The wall clock would not do: on a busy machine it runs on while the program waits for a core.

use crate::base::local::{Role, local};
use crate::base::sys;

/// The share of the wall clock that counts as work, so that a program which mostly waits still earns some.
const IDLE_SHARE: u64 = 8;
/// The share of a core below which a program is resting, and not just waiting its turn.
const MOST_IDLE_SHARE: u64 = 32;

/// A reading of two clocks.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub wall_us: u64,
    /// The processor time of the program's threads.
    pub processor_us: u64,
}

impl Pace {
    /// Reads the processor time. That takes longer the more threads there are.
    pub fn at(wall_us: u64) -> Self {
        let has_own_thread = local().role.get() == Role::Writer;
        let own_us = if has_own_thread { sys::clock_us(libc::CLOCK_THREAD_CPUTIME_ID) } else { 0 };
        Self { wall_us, processor_us: sys::clock_us(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(own_us) }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            wall_us: self.wall_us.saturating_sub(earlier.wall_us),
            processor_us: self.processor_us.saturating_sub(earlier.processor_us),
        }
    }

    pub fn work_us(self) -> u64 {
        self.processor_us + self.wall_us / IDLE_SHARE
    }

    /// Tells whether the program hardly ran.
    pub fn is_idle(self) -> bool {
        self.processor_us <= self.wall_us / MOST_IDLE_SHARE
    }
}
