//! What the callbacks and the paging thread share.

use super::cupti::{self, Cupti};
use super::memory::GpuBlocks;
use crate::base::cold::ColdCell;
use crate::base::sys;
use crate::core::recorder::Recorder;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// The state of GPU recording, which begins when the driver starts.
pub struct Session {
    pub recorder: &'static Recorder,
    pub cupti: Cupti,
    /// The code of CUPTI and of the driver, which lies between the program's call and a callback.
    pub between: [Range<usize>; 2],
    /// CUPTI's clock at the process's time 0.
    pub zero_ns: u64,
    /// The lead of CUPTI's clock over the wall clock. It wraps, and is 0 unless the program has given CUPTI another
    /// clock.
    pub ahead_of_wall_ns: u64,
    pub memory: ColdCell<GpuBlocks>,
    /// Whether the process has begun to exit, and the runtime may destroy contexts on its own account.
    pub exiting: AtomicBool,
}

static SESSION: OnceLock<Session> = OnceLock::new();

/// Gives the session. A forked child has none: CUDA is of no use there, and CUPTI's locks may be held for ever.
pub fn session() -> Option<&'static Session> {
    SESSION.get().filter(|session| session.recorder.is_current())
}

impl Session {
    /// Starts the process's one session.
    pub fn start(recorder: &'static Recorder, cupti: Cupti) -> &'static Self {
        SESSION.get_or_init(|| Self {
            recorder,
            between: [cupti.code.clone(), cupti::driver_code().unwrap_or_default()],
            zero_ns: clock_at_zero(recorder, &cupti),
            ahead_of_wall_ns: ahead_of_wall(&cupti),
            cupti,
            memory: ColdCell::new(GpuBlocks::default()),
            exiting: AtomicBool::new(false),
        })
    }

    /// Gives the time since the process's time 0, on CUPTI's clock.
    pub fn now_ns(&self) -> u64 {
        // CUPTI's own function may allocate, and this may be a signal handler or the allocator.
        sys::clock_ns(libc::CLOCK_REALTIME).wrapping_add(self.ahead_of_wall_ns).saturating_sub(self.zero_ns)
    }
}

fn ahead_of_wall(cupti: &Cupti) -> u64 {
    let wall = || sys::clock_ns(libc::CLOCK_REALTIME);
    let (before, now_ns, after) = (wall(), cupti.timestamp(), wall());
    if (before..=after).contains(&now_ns) { 0 } else { now_ns.wrapping_sub(before.midpoint(after)) }
}

/// Gives CUPTI's clock at the process's time 0, from the least disturbed of a few readings.
fn clock_at_zero(recorder: &Recorder, cupti: &Cupti) -> u64 {
    let readings = [(); 5].map(|()| (recorder.time_us(), cupti.timestamp(), recorder.time_us()));
    let best = readings.into_iter().min_by_key(|(before, _, after)| after.saturating_sub(*before));
    best.map_or(0, |(before, now_ns, after)| now_ns.saturating_sub((before + after + 1) * 500))
}
