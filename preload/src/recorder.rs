//! What the threads of one recording process share.

use crate::annotations::Symbols;
use crate::cold::{self, ColdCell};
use crate::config::Config;
use crate::lane::Lanes;
use crate::order::Order;
use crate::sys::memory::Wiped;
use crate::sys::{self, signals, stderr};
use crate::unwind::Code;
use crate::writer::{Link, Place};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

pub struct Recorder {
    pub config: &'static Config,
    pub place: Place,
    pub process: track_format::process::ProcessId,
    pub pid: u32,
    pub link: &'static Link,
    pub lanes: ColdCell<Lanes>,
    pub code: ColdCell<Code>,
    pub symbols: ColdCell<Symbols>,
    pub started_us: u64,
}

impl Recorder {
    /// Since the process's time 0.
    pub fn time_us(&self) -> u64 {
        sys::monotonic_us().saturating_sub(self.started_us)
    }

    /// False in a vfork child, which runs in its parent's memory and must leave the trace to it.
    pub fn is_this_process(&self) -> bool {
        self.pid == sys::pid()
    }

    /// False once recording has stopped, and in a child that a signal handler forked from inside a hook.
    pub fn is_current(&self) -> bool {
        current().is_some_and(|current| std::ptr::eq(current, self))
    }
}

pub struct Root {
    pub order: Order,
    /// Changes whenever every thread must leave the fast path once. Even, from 2; a forked child finds 0.
    epoch: AtomicU64,
    recorder: AtomicPtr<Recorder>,
    /// Starting has been tried in this process, whatever came of it.
    tried: AtomicBool,
    stopped: AtomicBool,
    /// Why recording stopped, until a thread of the program has said so.
    last_words: AtomicPtr<String>,
    fault_reported: AtomicBool,
    /// A word of the journal that tells its reader that events are missing.
    fault_flag: AtomicPtr<AtomicU64>,
}

pub static ROOT: Wiped<Root> = Wiped(Root {
    order: Order::new(),
    epoch: AtomicU64::new(0),
    recorder: AtomicPtr::new(null_mut()),
    tried: AtomicBool::new(false),
    stopped: AtomicBool::new(false),
    last_words: AtomicPtr::new(null_mut()),
    fault_reported: AtomicBool::new(false),
    fault_flag: AtomicPtr::new(null_mut()),
});

#[inline(always)]
pub fn epoch() -> u64 {
    ROOT.0.epoch.load(Ordering::Acquire)
}

pub fn next_epoch() {
    // Counted where a fork does not wipe it, so that no ticket from the parent fits an epoch of the child.
    static LATEST: AtomicU64 = AtomicU64::new(0);
    ROOT.0.epoch.fetch_max(LATEST.fetch_add(2, Ordering::AcqRel) + 2, Ordering::AcqRel);
}

pub fn was_tried() -> bool {
    ROOT.0.tried.load(Ordering::Acquire)
}

pub fn install(recorder: Option<&'static Recorder>) {
    ROOT.0.recorder.store(recorder.map_or(null_mut(), |it| std::ptr::from_ref(it).cast_mut()), Ordering::Release);
    next_epoch();
    ROOT.0.tried.store(true, Ordering::Release);
}

pub fn installed() -> Option<&'static Recorder> {
    // SAFETY: null, or the `&'static` that `install` was given.
    unsafe { ROOT.0.recorder.load(Ordering::Acquire).as_ref() }
}

/// The recorder, if this process has started one and it has not stopped.
pub fn current() -> Option<&'static Recorder> {
    // In this order, since a stop is forgotten only after its recorder.
    if has_stopped() { None } else { installed() }
}

pub fn has_stopped() -> bool {
    ROOT.0.stopped.load(Ordering::Acquire)
}

/// Ends recording for good. The writer has no stderr, so the reason waits for [`report_stop`].
pub fn stop(reason: String) {
    if !has_stopped() {
        // A program that is attached to has not asked for messages.
        if !crate::attach::is_late() {
            ROOT.0.last_words.store(Box::into_raw(Box::new(reason)), Ordering::Release);
        }
        ROOT.0.stopped.store(true, Ordering::Release);
        next_epoch();
    }
}

/// Makes way for another recorder. The link of the one before must be closed.
pub fn forget_stop() {
    install(None);
    ROOT.0.fault_flag.store(null_mut(), Ordering::Release);
    ROOT.0.stopped.store(false, Ordering::Release);
}

pub fn flag_on_fault(flag: &'static AtomicU64) {
    ROOT.0.fault_flag.store(std::ptr::from_ref(flag).cast_mut(), Ordering::Release);
}

/// Ends recording after a panic or a failed allocation in the recorder, which the program must survive.
pub fn abandon() -> ! {
    // SAFETY: null, or the `&'static` that `flag_on_fault` was given.
    unsafe { ROOT.0.fault_flag.load(Ordering::Acquire).as_ref() }.inspect(|flag| flag.store(1, Ordering::Release));
    ROOT.0.stopped.store(true, Ordering::Release);
    next_epoch();
    cold::abandon()
}

/// Says once why recording has stopped, if it has. For threads of the program.
pub fn report_stop() {
    let Root { last_words, fault_reported, .. } = &ROOT.0;
    if !last_words.load(Ordering::Relaxed).is_null() {
        // SAFETY: null, or the box that `stop` leaked.
        if let Some(reason) = unsafe { last_words.swap(null_mut(), Ordering::Acquire).as_ref() } {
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
