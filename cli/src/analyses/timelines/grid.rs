//! Each account's live bytes and each process's RSS, on one grid of time for all processes.

use super::merged_series::MergedSeries;
use super::peak_series::PeakSeries;
use super::segment_flows::RunFlows;
use crate::replay::{Ended, ProcessFacts, Snapshot};
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// A change of some bytes, from one point of the grid on.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub point: u32,
    pub bytes: i64,
}

pub struct TimeGrid {
    slot_us: u64,
    pub times_us: Vec<u64>,
    /// The changes of live bytes with their accounts, in no order.
    pub steps: Vec<(u32, Step)>,
    /// The changes of each process's RSS.
    pub rss: Vec<Vec<Step>>,
    /// What happened between the cuts of each process. It is empty unless they were planned.
    pub(crate) flows: RunFlows,
}

impl TimeGrid {
    /// The grid has a point for each slot in which some process read its clock.
    pub(crate) fn new(snapshot: &Snapshot, duration_us: u64) -> Self {
        let (slot_us, mut slots) = (PeakSeries::slot_us(duration_us), BTreeMap::new());
        let timelines = || snapshot.processes.iter().map(|process| process.heaps[0].timeline.points());
        for point in timelines().flatten() {
            let first = slots.entry(point.time_us / slot_us).or_insert(point.time_us);
            *first = point.time_us.min(*first);
        }
        let (steps, rss, flows) = Default::default();
        let mut layers = Self { slot_us, times_us: slots.into_values().collect(), steps, rss, flows };
        for (process, points) in snapshot.processes.iter().zip(timelines()) {
            let mut highest = BTreeMap::new();
            for point in points.iter().filter(|point| point.rss_bytes != 0 || process.facts.is_merged()) {
                let bytes = highest.entry(layers.point(point.time_us)).or_insert(0);
                *bytes = (point.rss_bytes as i64).max(*bytes);
            }
            highest.extend(layers.point_after(&process.facts).map(|point| (point, 0)));
            let steps = highest.into_iter().scan(0, |before, (point, bytes): (u32, i64)| {
                Some(Step { point, bytes: bytes.wrapping_sub(std::mem::replace(before, bytes)) })
            });
            layers.rss.push(steps.filter(|step| step.bytes != 0).collect());
        }
        layers
    }

    /// The point of this time's slot, or else the one before.
    fn point(&self, time_us: u64) -> u32 {
        self.times_us.partition_point(|&other| other / self.slot_us <= time_us / self.slot_us).saturating_sub(1) as u32
    }

    /// The first at which a process is gone.
    fn point_after(&self, process: &ProcessFacts) -> Option<u32> {
        let point = self.point(process.end_us) + 1;
        (process.ended != Ended::Running && (point as usize) < self.times_us.len()).then_some(point)
    }

    /// Like [`Self::add`], for merged processes. Their last change may come after the last point.
    pub(crate) fn add_merged(&mut self, levels: &MergedSeries, number: impl Fn(u32) -> Option<u32>) {
        for (time_us, own, bytes) in levels.changes(self.slot_us) {
            let point = self.times_us.partition_point(|&other| other < time_us);
            let account = number(own).filter(|_| point < self.times_us.len());
            self.steps.extend(account.map(|account| (account, Step { point: point as u32, bytes })));
        }
    }

    /// Adds a process's accounts, under new numbers or not at all.
    pub(crate) fn add(&mut self, process: &ProcessFacts, levels: &PeakSeries, number: impl Fn(u32) -> Option<u32>) {
        let (end, mut held) = (self.point_after(process), HashMap::<u32, i64>::new());
        for reading in levels.readings(self.slot_us) {
            let point = self.point(reading.time_us);
            for (account, bytes) in reading.changes.into_iter().filter_map(|(own, bytes)| Some((number(own)?, bytes))) {
                self.steps.push((account, Step { point, bytes }));
                if end.is_some() {
                    let held = held.entry(account).or_default();
                    *held = held.wrapping_sub(bytes);
                }
            }
        }
        self.steps.extend(held.into_iter().filter_map(|(account, bytes)| Some((account, Step { point: end?, bytes }))));
    }
}
