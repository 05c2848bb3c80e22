//! Waiting and locking with no allocation and no thread-local.

use rustix::thread::futex::{self, Flags, Timespec};
use std::sync::atomic::{AtomicU32, Ordering};

fn timespec(microseconds: u64) -> Timespec {
    Timespec { tv_sec: (microseconds / 1_000_000) as _, tv_nsec: (microseconds % 1_000_000 * 1000) as _ }
}

/// Sleeps while `word` holds `expected`, at most this long. It may wake early.
pub fn wait(word: &AtomicU32, expected: u32, microseconds: u64) {
    let _ = futex::wait(word, Flags::PRIVATE, expected, Some(&timespec(microseconds)));
}

pub fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::PRIVATE, 1);
}

pub fn sleep(microseconds: u64) {
    wait(&AtomicU32::new(0), 0, microseconds);
}

/// All zeroes is unlocked.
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
