//! Taking the loader's locks, whose addresses `tracker attach` has found.

use std::sync::atomic::{AtomicU32, Ordering};

/// One of the loader's locks, held until this is dropped.
pub struct LoaderLock(*mut libc::pthread_mutex_t);

impl LoaderLock {
    /// Tells whether no thread holds the lock. It is recursive, so trying would not show that the caller does.
    ///
    /// # Safety
    /// `lock` is the address of a mutex of the loader's.
    pub unsafe fn is_free(lock: u64) -> bool {
        // SAFETY: the mutex starts with its futex.
        unsafe { AtomicU32::from_ptr(lock as *mut u32) }.load(Ordering::Relaxed) == 0
    }

    /// # Safety
    /// `lock` is the address of a mutex of the loader's.
    pub unsafe fn try_lock(lock: u64) -> Option<Self> {
        // SAFETY: the loader takes it through the same functions.
        (unsafe { libc::pthread_mutex_trylock(lock as _) } == 0).then(|| Self(lock as _))
    }
}

impl Drop for LoaderLock {
    fn drop(&mut self) {
        // SAFETY: this thread holds it.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}
