//! Waiting and locking with no allocation and no thread-local.

use crate::base::arch;
use rustix::thread::futex::{self, Flags, Timespec};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

super::seccomp::system_calls![SYS_futex, SYS_restart_syscall];

/// The thread pointer of a thread that `tracker attach` has borrowed, or 0.
static BORROWED: AtomicUsize = AtomicUsize::new(0);

fn timespec(microseconds: u64) -> Timespec {
    Timespec { tv_sec: (microseconds / 1_000_000) as _, tv_nsec: (microseconds % 1_000_000 * 1000) as _ }
}

/// Runs `work` on a thread that may be in the middle of a sleep of the program's. The kernel has one note for each
/// thread of how to resume a sleep, which a futex wait with a time-out would overwrite if it were stopped.
pub fn as_borrowed(work: impl FnOnce()) {
    BORROWED.store(arch::thread_pointer(), Ordering::Relaxed);
    work();
    BORROWED.store(0, Ordering::Relaxed);
}

/// Sleeps while `word` holds `expected`, at most this long. It may wake early.
pub fn wait(word: &AtomicU32, expected: u32, microseconds: u64) {
    if BORROWED.load(Ordering::Relaxed) == arch::thread_pointer() {
        let mut time = timespec(microseconds.min(200));
        // SAFETY: with no descriptors and no mask, the kernel only reads and writes the time.
        unsafe { arch::syscall(libc::SYS_ppoll, [0, 0, &raw mut time as usize]) };
        return;
    }
    let _ = futex::wait(word, Flags::PRIVATE, expected, Some(&timespec(microseconds)));
}

pub fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::PRIVATE, 1);
}

pub fn sleep(microseconds: u64) {
    wait(&AtomicU32::new(0), 0, microseconds);
}

/// A mutex made of a futex. All zeroes is unlocked.
pub struct Lock(AtomicU32);

impl Lock {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    const WANTED: u32 = 2;

    pub const fn new() -> Self {
        Self(AtomicU32::new(Self::FREE))
    }

    pub fn acquire(&self) {
        if self.0.compare_exchange(Self::FREE, Self::HELD, Ordering::Acquire, Ordering::Relaxed).is_err() {
            while self.0.swap(Self::WANTED, Ordering::Acquire) != Self::FREE {
                let _ = futex::wait(&self.0, Flags::PRIVATE, Self::WANTED, None);
            }
        }
    }

    pub fn release(&self) {
        if self.0.swap(Self::FREE, Ordering::Release) == Self::WANTED {
            wake(&self.0);
        }
    }
}
