//! Lays the timelines of several processes over each other.

use super::heap_profile::TimelinePoint;
use crate::replay::{MAX_POINTS, SlotWidth, Timeline};
use std::collections::BTreeMap;

pub(crate) fn sum_timelines(timelines: &[&Timeline]) -> Vec<TimelinePoint> {
    let mut width = SlotWidth::from_us(timelines.iter().map(|timeline| timeline.slot_us()).max().unwrap_or(1));
    let mut slots = BTreeMap::new();
    loop {
        let times = timelines.iter().flat_map(|timeline| timeline.points()).map(|point| point.time_us);
        for time_us in times {
            let empty = TimelinePoint { time_us, ..TimelinePoint::default() };
            let first = &mut slots.entry(width.slot_of(time_us)).or_insert(empty).time_us;
            *first = time_us.min(*first);
        }
        if slots.len() <= MAX_POINTS {
            break;
        }
        slots.clear();
        width = width.doubled();
    }
    for timeline in timelines.iter().map(|timeline| timeline.coarsened(width.us())) {
        let points = timeline.points();
        for (position, point) in points.iter().enumerate() {
            let own = width.slot_of(point.time_us);
            let next = points.get(position + 1).map_or(own + 1, |next| width.slot_of(next.time_us));
            // Between its own points a process holds what it last held.
            for (&slot, total) in slots.range_mut(own..next) {
                let (live, survivors) =
                    if slot == own { (point.most_bytes, point.survivor_bytes) } else { (point.last_bytes, 0) };
                total.live_bytes = total.live_bytes.wrapping_add(live);
                total.survivor_bytes = total.survivor_bytes.wrapping_add(survivors);
                total.rss_bytes =
                    Some(total.rss_bytes.unwrap_or(0).saturating_add(point.rss_bytes)).filter(|&rss| rss != 0);
            }
        }
    }
    slots.into_values().collect()
}
