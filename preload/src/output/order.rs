//! StampSource, which put the events of all threads into one order.
//!
//! They come from a shared counter, which a thread writes only when another has since its last event. When many
//! threads are busy at once that line would be fought over, so the writer has them read the processor's clock instead.

use crate::base::arch;
use crate::base::sys::memory::WipedOnFork;
use std::sync::atomic::{AtomicU64, Ordering};

/// The flags in the counter, which make it equal no stamp.
const BY_CLOCK: u64 = 1 << 63;
const ENDING: u64 = 1 << 62;
/// A thread's reading of the clock may come this many cycles after its check that the clock is still in use.
const MARGIN: u64 = 1 << 16;

/// The source of stamps. It has a cache line to itself, and also the next, which processors fetch with it.
#[repr(align(128))]
pub struct Order {
    counter: AtomicU64,
    /// The clock's reading at stamp 0.
    origin: AtomicU64,
}

impl Order {
    pub const fn new() -> Self {
        Self { counter: AtomicU64::new(0), origin: AtomicU64::new(0) }
    }

    /// Reads the counter. While this equals a thread's own last stamp, that stamp is still good.
    #[inline(always)]
    pub fn latest(&self) -> u64 {
        self.counter.load(Ordering::Acquire)
    }

    /// Gives a stamp above that of every event that happened before this call.
    #[inline(never)]
    pub fn next(&self) -> u64 {
        loop {
            let seen = self.latest();
            if seen & BY_CLOCK == 0 {
                let stamp = self.counter.fetch_add(1, Ordering::AcqRel) + 1;
                if stamp & BY_CLOCK == 0 {
                    return stamp;
                }
            } else if seen & ENDING == 0 {
                let stamp = self.clock();
                if self.latest() & (BY_CLOCK | ENDING) == BY_CLOCK {
                    return stamp;
                }
            } else {
                // Read after the flag was seen, so it is later than every stamp that was taken from the clock.
                let stamp = self.clock() + MARGIN;
                if self.counter.compare_exchange(seen, stamp, Ordering::AcqRel, Ordering::Relaxed).is_ok() {
                    return stamp;
                }
            }
        }
    }

    fn clock(&self) -> u64 {
        arch::cycles().saturating_sub(self.origin.load(Ordering::Relaxed))
    }

    /// Takes stamps from the clock from now on. Only the writer calls it, and only if all processors have the same
    /// clock.
    pub fn use_clock(&self) {
        let counted = self.latest();
        if self.origin.load(Ordering::Relaxed) == 0 {
            self.origin.store(arch::cycles().saturating_sub(counted + 2 * MARGIN), Ordering::Relaxed);
        }
        // The counter cannot catch up: each step of it takes many cycles. The upper bound leaves months in a record's
        // bits.
        if counted & BY_CLOCK == 0 && (counted + MARGIN..1 << 55).contains(&self.clock()) {
            self.counter.fetch_or(BY_CLOCK, Ordering::AcqRel);
        }
    }

    /// Takes stamps from the counter from now on. Only the writer calls it.
    pub fn use_counter(&self) {
        if self.latest() & BY_CLOCK != 0 {
            self.counter.fetch_or(ENDING, Ordering::AcqRel);
            self.next();
        }
    }

    /// Moves the counter far past `stamp`. Only the writer calls it, when the clock has gone back, as it may over a
    /// suspend.
    pub fn count_on_from(&self, stamp: u64) {
        self.counter.store(stamp + (1 << 40), Ordering::Release);
    }
}

/// The process's order. A forked child starts again from stamp 0.
pub static ORDER: WipedOnFork<Order> = WipedOnFork::new(Order::new());

#[inline(always)]
pub fn order() -> &'static Order {
    &ORDER.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Mutex;
    use std::sync::atomic::AtomicBool;

    #[test]
    fn stamps_follow_a_lock_from_thread_to_thread_while_their_source_changes() {
        let (order, handed_on, done) = (Order::new(), Mutex::new(0), AtomicBool::new(false));
        let take_turns = || {
            let mut own = 0;
            while !done.load(Ordering::Relaxed) {
                let mut last = handed_on.lock().unwrap();
                let previous = own;
                own = if order.latest() == own { own } else { order.next() };
                assert!(own > *last || own == *last && own == previous, "{own} after {last}");
                *last = own;
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(take_turns);
            }
            for _ in 0..100 {
                while order.latest() & BY_CLOCK == 0 {
                    order.use_clock();
                }
                std::thread::sleep(std::time::Duration::from_micros(100));
                order.use_counter();
            }
            done.store(true, Ordering::Relaxed);
        });
    }
}
