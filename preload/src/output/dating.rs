//! Who reads the clock. Under sampling, events are so few that it costs less for each to do so than for the writer to
//! wake at every interval.

use crate::base::sys;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The events of one thread in one interval whose readings cost more than a tick of the writer's.
const MOST_EVENTS: u32 = 500;
/// The size from which one block makes a notable difference to the RSS.
const LARGE_BYTES: u64 = 16 << 20;
/// How long the writer ticks at every interval after a large allocation, which may be the last before a kill.
const HURRY_US: u64 = 200_000;

/// Whether the hooks date their own events. Once off, it stays off.
pub(super) struct Dating {
    is_on: AtomicBool,
    hurries_until_us: AtomicU64,
    started_us: u64,
    interval_us: u64,
}

/// The interval of a thread's latest event, and how many it has had in that.
#[derive(Default)]
pub struct LatestInterval {
    start_us: u64,
    events: u32,
}

/// What a thread has to do for an event.
pub(super) enum Duty {
    Nothing,
    /// To record that an interval began at this time.
    Record(u64),
    /// To wake the writer, which reads the clock from now on.
    HandBack,
}

impl Dating {
    pub fn new(is_on: bool, started_us: u64, interval_us: u64) -> Self {
        Self {
            is_on: AtomicBool::new(is_on),
            hurries_until_us: AtomicU64::new(0),
            started_us,
            interval_us: interval_us.max(1),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    fn now_us(&self) -> u64 {
        sys::monotonic_us().saturating_sub(self.started_us)
    }

    /// Tells whether the writer may skip ticks at this time.
    pub fn spares_writer(&self, now_us: u64) -> bool {
        self.is_on() && now_us >= self.hurries_until_us.load(Relaxed)
    }

    /// Asks for every tick for a while if a block is large, and tells whether the writer has to be woken for that.
    #[inline]
    pub fn hurry_for(&self, bytes: u64) -> bool {
        if bytes < LARGE_BYTES || !self.is_on() {
            return false;
        }
        let now_us = self.now_us();
        self.hurries_until_us.swap(now_us + HURRY_US, Relaxed) <= now_us
    }

    pub fn date(&self, latest: &mut LatestInterval) -> Duty {
        if !self.is_on() {
            return Duty::Nothing;
        }
        let now_us = self.now_us();
        let start_us = now_us - now_us % self.interval_us;
        if start_us != latest.start_us {
            *latest = LatestInterval { start_us, events: 0 };
            return Duty::Record(start_us);
        }
        latest.events += 1;
        if latest.events > MOST_EVENTS && self.is_on.swap(false, Relaxed) { Duty::HandBack } else { Duty::Nothing }
    }
}
