//! Data that a forked child takes over from its parent, whose other threads may have been changing it.

use super::cold::{self, Cold, cold};
use super::local::local;
use super::sys::futex;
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

/// Runs cold work at a time when no other thread is forking, as whatever touches an [`Inherited`] must.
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

/// A value that a forked child keeps. Its blocks must be no larger than [`crate::base::sys::heap::LARGEST_INHERITED`],
/// as those of a B-tree are.
pub struct Inherited<T> {
    in_use: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: access needs a `Cold`, and so the lock. As with a mutex, the value passes from thread to thread.
unsafe impl<T: Send> Sync for Inherited<T> {}

impl<T: Default> Inherited<T> {
    pub const fn new() -> Self {
        Self { in_use: AtomicBool::new(false), value: UnsafeCell::new(None) }
    }

    /// Runs `work` on the value. A child that was forked in the middle of a change gets a new, default value.
    ///
    /// # Panics
    /// If it is called from inside `work`, on this value or another. That abandons recording.
    pub fn with<R>(&self, _: &Cold, work: impl FnOnce(&mut T) -> R) -> R {
        // A fork wipes this flag and keeps `in_use`, which tells a nested call from an interrupted one.
        let is_nested = cold::STATE.0.has_inherited.swap(true, Ordering::Relaxed);
        assert!(!is_nested, "an inherited value is already borrowed");
        // SAFETY: this is cold work, and not nested. A value that was left half changed is not read or dropped.
        let value = unsafe {
            if self.in_use.swap(true, Ordering::SeqCst) {
                self.value.get().write(None);
            }
            &mut *self.value.get()
        };
        let result = work(value.get_or_insert_default());
        self.in_use.store(false, Ordering::Release);
        cold::STATE.0.has_inherited.store(false, Ordering::Relaxed);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    #[test]
    fn a_nested_borrow_is_refused_and_an_interrupted_one_starts_afresh() {
        let value = Inherited::<u32>::new();
        let outcome = cold(|cold| {
            let nested_was_refused = value.with(cold, |number| {
                *number = 7;
                catch_unwind(AssertUnwindSafe(|| value.with(cold, |number| *number = 8))).is_err()
            });
            let kept = value.with(cold, |number| *number);
            // This is what a child finds if another thread was in `with` at the fork.
            value.in_use.store(true, Ordering::Relaxed);
            (nested_was_refused, kept, value.with(cold, |number| *number))
        });
        assert_eq!(outcome, Some((true, 7, 0)));
    }
}
