//! Whether this process is recording, and why it stopped. A forked child finds all of it reset.

use super::callbacks::Callbacks;
use super::cold;
use super::sys::memory::WipedOnFork;
use super::sys::{signals, stderr};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use track_format::process::ProcessId;

/// The process-wide state that every layer may need to ask about.
pub struct Status {
    /// A number that changes whenever every thread must leave the fast path once. It is even, and 0 after a fork.
    epoch: AtomicU64,
    /// The id under which the installed recorder writes, or 0 if there is none.
    process: AtomicU64,
    /// Whether starting has been tried in this process, whatever came of it.
    tried: AtomicBool,
    stopped: AtomicBool,
    /// The reason why recording stopped, until a thread of the program has printed it.
    stop_reason: AtomicPtr<String>,
    abandoning: AtomicBool,
    fault_reported: AtomicBool,
    /// A word of the journal that tells its reader that events are missing.
    fault_flag: AtomicPtr<AtomicU64>,
}

pub static STATUS: WipedOnFork<Status> = WipedOnFork::new(Status {
    epoch: AtomicU64::new(0),
    process: AtomicU64::new(0),
    tried: AtomicBool::new(false),
    stopped: AtomicBool::new(false),
    stop_reason: AtomicPtr::new(null_mut()),
    abandoning: AtomicBool::new(false),
    fault_reported: AtomicBool::new(false),
    fault_flag: AtomicPtr::new(null_mut()),
});

#[inline(always)]
pub fn epoch() -> u64 {
    STATUS.0.epoch.load(Ordering::Acquire)
}

/// Sends every thread through the slow path at its next hook.
pub fn next_epoch() {
    // Counted where a fork does not wipe it, so that no ticket from the parent fits an epoch of the child.
    static LATEST: AtomicU64 = AtomicU64::new(0);
    STATUS.0.epoch.fetch_max(LATEST.fetch_add(2, Ordering::AcqRel) + 2, Ordering::AcqRel);
}

/// Tells whether this process has tried to start recording.
pub fn was_tried() -> bool {
    STATUS.0.tried.load(Ordering::Acquire)
}

/// Publishes the outcome of starting: the id of the recorder that is now installed, if any.
pub fn set_process(process: Option<ProcessId>) {
    STATUS.0.process.store(process.unwrap_or(0), Ordering::Release);
    next_epoch();
    STATUS.0.tried.store(true, Ordering::Release);
}

/// Gives the id of the installed recorder, even if that has stopped.
pub fn process() -> Option<ProcessId> {
    Some(STATUS.0.process.load(Ordering::Acquire)).filter(|&process| process != 0)
}

/// Tells whether the recorder with this id is installed and has not stopped.
///
/// A parent's is not, in a child that a signal handler forked from inside a hook.
pub fn is_recording(id: ProcessId) -> bool {
    // In this order, since a stop is forgotten only after its recorder.
    !has_stopped() && process() == Some(id)
}

pub fn has_stopped() -> bool {
    STATUS.0.stopped.load(Ordering::Acquire)
}

/// Ends recording for good. The writer has no stderr, so the reason waits for [`report_stop`]. An empty one is not
/// printed.
pub fn stop(reason: String) {
    if !has_stopped() {
        if stderr::is_enabled() && !reason.is_empty() {
            STATUS.0.stop_reason.store(Box::into_raw(Box::new(reason)), Ordering::Release);
        }
        STATUS.0.stopped.store(true, Ordering::Release);
        next_epoch();
    }
}

/// Makes way for another recorder. The writer of the previous one must be closed.
pub fn forget_stop() {
    set_process(None);
    STATUS.0.fault_flag.store(null_mut(), Ordering::Release);
    STATUS.0.stopped.store(false, Ordering::Release);
}

/// Names the word that [`abandon`] sets.
pub fn flag_on_fault(flag: &'static AtomicU64) {
    STATUS.0.fault_flag.store(std::ptr::from_ref(flag).cast_mut(), Ordering::Release);
}

/// The functions that give memory back as recording is abandoned. They may neither allocate nor wait for cold work.
// SAFETY: the type is a function pointer.
pub static BEFORE_ABANDONING: Callbacks<unsafe fn()> = unsafe { Callbacks::new() };

/// Ends recording after a panic or a failed allocation in the recorder, which the program must survive.
pub fn abandon() -> ! {
    // SAFETY: null, or the `&'static` that `flag_on_fault` was given.
    if let Some(flag) = unsafe { STATUS.0.fault_flag.load(Ordering::Acquire).as_ref() } {
        flag.store(1, Ordering::Release);
    }
    // Before the stop, which lets waiting threads go on to their next allocation.
    if !STATUS.0.abandoning.swap(true, Ordering::AcqRel) {
        for callback in BEFORE_ABANDONING.iter() {
            // SAFETY: the caller's work never resumes.
            unsafe { callback() };
        }
    }
    STATUS.0.stopped.store(true, Ordering::Release);
    next_epoch();
    cold::abandon()
}

/// Prints once why recording has stopped, if it has. Only a thread of the program may call it.
pub fn report_stop() {
    let Status { stop_reason, fault_reported, .. } = &STATUS.0;
    if !stop_reason.load(Ordering::Relaxed).is_null() {
        // SAFETY: null, or the box that `stop` leaked.
        if let Some(reason) = unsafe { stop_reason.swap(null_mut(), Ordering::Acquire).as_ref() } {
            let _blocked = signals::Blocked::most();
            stderr::say(reason);
        }
    } else if cold::was_abandoned()
        && !fault_reported.load(Ordering::Relaxed)
        && !fault_reported.swap(true, Ordering::Relaxed)
    {
        let _blocked = signals::Blocked::most();
        stderr::say("recording has stopped: the recorder ran out of memory or met a fault of its own");
    }
}
