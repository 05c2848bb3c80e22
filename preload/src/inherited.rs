//! Data that a forked child takes over from its parent, whose other threads may have been changing it.

use crate::cold::Cold;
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
        // Bounded, since the forking thread may be waiting for a lock of the caller's.
        for _ in (0..1000).take_while(|_| FORKING.load(Ordering::Relaxed) > u32::from(local().forking.get())) {
            futex::sleep(100);
        }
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
