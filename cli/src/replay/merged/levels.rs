//! What many processes held over time, added up in a bounded number of slots.

use crate::model::rss_parts::RssShares;
use crate::replay::series::{MAX_POINTS, Point, SlotWidth};
use std::collections::BTreeMap;

/// Each slot may be followed by a point that says that nothing is held.
const MAX_SLOTS: u64 = MAX_POINTS as u64 / 2;

/// What is held during some time.
pub(super) trait Level: Copy + Default {
    /// Adds what another process holds at the same time.
    fn add(&mut self, other: Self);
    /// The level of this time and a later one together.
    fn followed_by(self, later: Self) -> Self;
    /// What is still held after it, until the next reading.
    fn left(self) -> Self;
}

impl Level for Point {
    fn add(&mut self, other: Self) {
        self.most_bytes = self.most_bytes.wrapping_add(other.most_bytes);
        self.rss_bytes = self.rss_bytes.saturating_add(other.rss_bytes);
        self.survivor_bytes = self.survivor_bytes.wrapping_add(other.survivor_bytes);
    }

    fn followed_by(self, later: Self) -> Self {
        Self {
            most_bytes: self.most_bytes.max(later.most_bytes),
            rss_bytes: self.rss_bytes.max(later.rss_bytes),
            survivor_bytes: self.survivor_bytes.wrapping_add(later.survivor_bytes),
            ..later
        }
    }

    fn left(self) -> Self {
        Self { most_bytes: self.last_bytes, survivor_bytes: 0, ..self }
    }
}

impl Level for RssShares {
    fn add(&mut self, other: Self) {
        *self += other;
    }

    fn followed_by(self, later: Self) -> Self {
        std::cmp::max_by_key(self, later, Self::total)
    }

    fn left(self) -> Self {
        self
    }
}

pub(super) struct Levels<T> {
    width: SlotWidth,
    /// The slots in which some process lived.
    slots: BTreeMap<u64, T>,
}

impl<T> Default for Levels<T> {
    fn default() -> Self {
        Self { width: SlotWidth::from_us(1000), slots: BTreeMap::new() }
    }
}

/// Joins the levels that have the same slot. They must be in order.
fn by_slot<T: Level>(levels: impl Iterator<Item = (u64, T)>) -> BTreeMap<u64, T> {
    let mut slots = BTreeMap::<_, T>::new();
    for (slot, level) in levels {
        slots.entry(slot).and_modify(|earlier| *earlier = earlier.followed_by(level)).or_insert(level);
    }
    slots
}

impl<T: Level> Levels<T> {
    pub fn slot_us(&self) -> u64 {
        self.width.us()
    }

    /// Adds the levels of one process, each with its time.
    pub fn add(&mut self, levels: impl DoubleEndedIterator<Item = (u64, T)> + Clone) {
        let Some((last_us, _)) = levels.clone().next_back() else { return };
        let width = self.width.covering(last_us, MAX_SLOTS);
        if width != self.width {
            let joined = width.us() / std::mem::replace(&mut self.width, width).us();
            self.slots = by_slot(self.slots.iter().map(|(slot, &level)| (slot / joined, level)));
        }
        let own = by_slot(levels.map(|(time_us, level)| (width.slot_of(time_us), level)));
        let mut own = own.into_iter().peekable();
        while let Some((slot, level)) = own.next() {
            self.slots.entry(slot).or_default().add(level);
            for later in slot + 1..own.peek().map_or(0, |next| next.0) {
                self.slots.entry(later).or_default().add(level.left());
            }
        }
    }

    /// The levels with their times. A gap begins with an empty one.
    pub fn points(&self) -> Vec<(u64, T)> {
        let (mut points, mut next) = (Vec::new(), None);
        for (&slot, &level) in &self.slots {
            points.extend(next.filter(|&next| next != slot).map(|gap| (gap * self.slot_us(), T::default())));
            points.push((slot * self.slot_us(), level));
            next = Some(slot + 1);
        }
        points
    }
}
