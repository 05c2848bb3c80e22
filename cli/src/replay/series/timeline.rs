//! Live bytes over time, in a bounded number of points.

use super::rss_history::RssHistory;
use super::slots::SlotWidth;
use crate::folded;
use crate::model::ids::Birth;
use crate::replay::blocks::Block;
use crate::replay::clock::Clock;
use std::sync::Arc;

pub const MAX_POINTS: usize = 2000;

/// What happened from `time_us` until the next point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Point {
    pub time_us: u64,
    pub most_bytes: i64,
    /// Live at the end of the interval.
    pub last_bytes: i64,
    /// The highest reading; 0 if there is none.
    pub rss_bytes: u64,
    /// Allocated in the interval and inside the window, and still live when the window closed.
    pub survivor_bytes: i64,
    pub last_birth: Birth,
}

/// A heap's live bytes over time, with at most one point for each slot of time. When there are too many, the slots
/// double in width.
#[derive(Debug, Clone)]
pub struct Timeline {
    points: Vec<Point>,
    width: SlotWidth,
    /// The parts of the process's RSS, in the summary of its malloc heap. A `ProcessSummary` can gain no field for them.
    pub(crate) resident: Option<Arc<RssHistory>>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { points: Vec::new(), width: SlotWidth::from_us(1000), resident: None }
    }
}

impl Timeline {
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The width of a slot: a millisecond times a power of two. Slots start at multiples of it.
    pub fn slot_us(&self) -> u64 {
        self.width.us()
    }

    /// Times must not decrease.
    pub(crate) fn push(&mut self, point: Point) {
        match self.points.last_mut() {
            Some(last) if self.width.is_same_slot(last.time_us, point.time_us) => {
                *last = Point {
                    time_us: last.time_us,
                    most_bytes: last.most_bytes.max(point.most_bytes),
                    rss_bytes: last.rss_bytes.max(point.rss_bytes),
                    survivor_bytes: last.survivor_bytes.wrapping_add(point.survivor_bytes),
                    ..point
                }
            }
            _ => self.points.push(point),
        }
        if self.points.len() > MAX_POINTS {
            *self = self.coarsened(self.width.doubled().us());
        }
    }

    /// This timeline in slots of at least this width.
    pub fn coarsened(&self, slot_us: u64) -> Self {
        let mut coarse = Self { width: self.width.at_least(slot_us), ..Self::default() };
        for &point in &self.points {
            coarse.push(point);
        }
        coarse
    }

    pub(crate) fn clear_survivors(&mut self) {
        for point in &mut self.points {
            point.survivor_bytes = 0;
        }
    }

    /// Adds each block to the point in which it was born, which must be there.
    pub(crate) fn add_survivors(&mut self, blocks: impl Iterator<Item = Block>) {
        let Some(last) = self.points.last() else { return };
        let position_in = |points: &[Point], birth| points.partition_point(|point| point.last_birth < birth);
        // There may be many millions of blocks, so a table narrows each search to a point or two.
        let shift = (last.last_birth / self.points.len() as u64).max(1).ilog2();
        let cells = 0..=(last.last_birth >> shift) + 1;
        let firsts: Vec<_> = cells.map(|cell| position_in(&self.points, cell << shift)).collect();
        blocks.for_each(|block| {
            let cell = (block.birth >> shift) as usize;
            let position = firsts[cell] + position_in(&self.points[firsts[cell]..firsts[cell + 1]], block.birth);
            let bytes = &mut self.points[position].survivor_bytes;
            *bytes = bytes.wrapping_add(block.size as i64);
        });
    }
}

impl Timeline {
    pub(crate) fn fold(&self) -> Vec<folded::Point> {
        let point = |&Point { time_us, most_bytes, last_bytes, rss_bytes, last_birth, .. }: &Point| folded::Point {
            time_us,
            most_bytes,
            last_bytes,
            rss_bytes,
            last_birth,
        };
        self.points.iter().map(point).collect()
    }

    pub(crate) fn unfold(slot_us: u64, points: &[folded::Point], clock: &Clock) -> Option<Self> {
        let mut timeline = Self { width: SlotWidth::unfold(slot_us)?, ..Self::default() };
        let mut earlier = (0, 0);
        for &folded::Point { time_us, most_bytes, last_bytes, rss_bytes, last_birth } in points {
            if !(earlier.0..=clock.time_us).contains(&time_us) || !(earlier.1..=clock.birth).contains(&last_birth) {
                return None;
            }
            earlier = (time_us, last_birth);
            timeline.push(Point { time_us, most_bytes, last_bytes, rss_bytes, survivor_bytes: 0, last_birth });
        }
        Some(timeline)
    }
}
