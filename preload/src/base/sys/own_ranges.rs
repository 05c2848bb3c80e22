//! A list of the recorder's own mappings, which a scan must not take for the program's.

use crate::base::arch::PAGE;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A mapping that finds no slot goes unlisted.
const SLOTS: usize = 16 << 10;
/// The flag, in a length, of a mapping that a forked child does not get.
const NOT_INHERITED: usize = 1 << 63;

/// A mapping. The slot is free while `start` is 0, and describes nothing while `length` is.
struct Slot {
    start: AtomicUsize,
    length: AtomicUsize,
}

static LIST: [Slot; SLOTS] = [const { Slot { start: AtomicUsize::new(0), length: AtomicUsize::new(0) } }; SLOTS];
/// The number of slots that have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    fn range(&self) -> Range<usize> {
        let start = self.start.load(Ordering::Acquire);
        start..start + (self.length.load(Ordering::Acquire) & !NOT_INHERITED)
    }

    fn clear(&self) {
        self.length.store(0, Ordering::Release);
        self.start.store(0, Ordering::Release);
    }
}

fn used() -> &'static [Slot] {
    &LIST[..USED.load(Ordering::Acquire)]
}

fn slot_of(address: usize) -> Option<&'static Slot> {
    used().iter().find(|slot| slot.range().contains(&address))
}

/// Lists a range. Call it after mapping it.
pub(super) fn add(start: usize, length: usize) {
    for (position, slot) in LIST.iter().enumerate() {
        if slot.start.load(Ordering::Relaxed) == 0
            && slot.start.compare_exchange(0, start, Ordering::AcqRel, Ordering::Relaxed).is_ok()
        {
            slot.length.store(length, Ordering::Release);
            USED.fetch_max(position + 1, Ordering::AcqRel);
            return;
        }
    }
}

/// Lists a range that a forked child does not get.
pub(super) fn add_uninherited(start: usize, length: usize) {
    add(start, length | NOT_INHERITED);
}

/// Forgets the range that holds `address`, and tells whether it was inherited. Call it before unmapping the range.
pub(super) fn remove(address: usize) -> bool {
    let Some(slot) = slot_of(address) else { return true };
    let is_inherited = slot.length.load(Ordering::Acquire) & NOT_INHERITED == 0;
    slot.clear();
    is_inherited
}

/// Notes that a forked child does not get the range that holds `address`.
pub(super) fn keep_from_children(address: usize) {
    if let Some(slot) = slot_of(address) {
        slot.length.fetch_or(NOT_INHERITED, Ordering::AcqRel);
    }
}

/// Forgets, in a forked child, the ranges that it has not got. The program may map something there.
pub(super) fn forget_uninherited() {
    for slot in used() {
        if slot.length.load(Ordering::Acquire) & NOT_INHERITED != 0 {
            slot.clear();
        }
    }
}

/// Gives the ranges, in no order. They are exact only while no other thread maps or unmaps one.
pub fn all() -> impl Iterator<Item = Range<usize>> {
    let ranges = used().iter().map(Slot::range).filter(|range| range.start != 0 && !range.is_empty());
    ranges.map(|range| range.start..range.end.next_multiple_of(PAGE))
}
