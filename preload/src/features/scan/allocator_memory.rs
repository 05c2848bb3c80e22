//! The addresses that a replacement for glibc's `malloc` has mapped for itself.
//!
//! The list only grows, which needs no lock. Whatever else is later known to lie at such an address takes precedence.

use super::ranges::RangeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A mapping that touches no other and finds no slot goes unlisted, and its free pages have no owner.
const SLOTS: usize = 1024;

/// A range. It describes nothing while `end` is 0.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
}

static LIST: [Slot; SLOTS] = [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0) } }; SLOTS];
/// The number of slots that have been asked for.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn range(&self) -> Option<Range<usize>> {
        let end = self.end.load(Ordering::Acquire);
        (end != 0).then(|| self.start.load(Ordering::Relaxed)..end)
    }
}

fn taken() -> impl Iterator<Item = &'static Slot> {
    LIST.iter().take(TAKEN.load(Ordering::Relaxed))
}

/// Lists a range that the allocator has just mapped.
pub fn add(range: Range<usize>) {
    let touches = |slot: &&Slot| slot.range().is_some_and(|it| it.start <= range.end && range.start <= it.end);
    if let Some(slot) = taken().find(touches) {
        slot.start.fetch_min(range.start, Ordering::Relaxed);
        slot.end.fetch_max(range.end, Ordering::Release);
    } else if let Some(slot) = LIST.get(TAKEN.fetch_add(1, Ordering::Relaxed)) {
        slot.start.store(range.start, Ordering::Relaxed);
        slot.end.store(range.end, Ordering::Release);
    }
}

pub fn all() -> RangeSet {
    RangeSet::new(taken().filter_map(Slot::range))
}
