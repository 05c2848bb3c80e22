//! Data that a forked child takes over from its parent, whose other threads may have been changing it.

use crate::cold::{Cold, cold};
use crate::local::local;
use crate::sys::futex;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// How many threads are between the fork handlers.
static FORKING: AtomicU32 = AtomicU32::new(0);

/// Holds back other threads' changes until [`release`].
pub fn hold_for_fork(_: &Cold) {
    if !local().forking.replace(true) {
        FORKING.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn release() {
    if local().forking.replace(false) {
        FORKING.fetch_sub(1, Ordering::Relaxed);
    }
}

pub fn release_in_child() {
    local().forking.set(false);
    FORKING.store(0, Ordering::Relaxed);
}

/// Cold work at a time when no other thread is forking, for whatever touches an [`Inherited`].
pub fn cold_between_forks<T>(work: impl FnOnce(&Cold) -> T) -> Option<T> {
    // Bounded, since the forking thread may be waiting for a lock of the caller's.
    const MOST_WAITS: usize = 1000;
    let mut work = Some(work);
    for waits in 0.. {
        let may_run = || waits == MOST_WAITS || FORKING.load(Ordering::Relaxed) <= u32::from(local().forking.get());
        if let Some(result) = cold(|cold| work.take_if(|_| may_run()).map(|work| work(cold)))? {
            return Some(result);
        }
        futex::sleep(100);
    }
    None
}

/// Its blocks must be no larger than [`crate::sys::heap::LARGEST_INHERITED`], as those of a B-tree are.
pub struct Inherited<T> {
    in_use: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: access needs a `Cold`, and so the lock.
unsafe impl<T> Sync for Inherited<T> {}

impl<T: Default> Inherited<T> {
    pub const fn new() -> Self {
        Self { in_use: AtomicBool::new(false), value: UnsafeCell::new(None) }
    }

    /// A child that was forked in the middle of a change, past the fork handlers, starts afresh.
    ///
    /// `work` must not call this again.
    pub fn with<R>(&self, _: &Cold, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: this is cold work, and not nested. A value that was left half changed is not read or dropped.
        let value = unsafe {
            if self.in_use.swap(true, Ordering::SeqCst) {
                self.value.get().write(None);
            }
            &mut *self.value.get()
        };
        let result = work(value.get_or_insert_default());
        self.in_use.store(false, Ordering::Release);
        result
    }
}
