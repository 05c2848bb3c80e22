//! What happened over time, as a page has it: the live bytes of each site, and RSS.

use super::owners::BlockOwners;
use super::pruning::PrunedStacks;
use crate::analyses::timelines::{Breakdown, Step};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most sites that have a series of their own. The lower ones are summed for each thread.
const SERIES: usize = 1000;

#[derive(Serialize)]
pub struct TimelineData {
    times_us: Vec<u64>,
    sites: Vec<SiteSeries>,
    rss: Vec<StepSeries>,
}

#[derive(Serialize)]
struct SiteSeries {
    frame: Option<u32>,
    thread: u32,
    #[serde(flatten)]
    series: StepSeries,
}

/// A value over time, as the points at which it changes and the change at each.
#[derive(Serialize)]
struct StepSeries {
    at: Vec<u32>,
    change: Vec<i64>,
}

impl FromIterator<(u32, i64)> for StepSeries {
    fn from_iter<I: IntoIterator<Item = (u32, i64)>>(steps: I) -> Self {
        let (at, change) = steps.into_iter().filter(|&(_, bytes)| bytes != 0).unzip();
        Self { at, change }
    }
}

pub fn levels(
    Breakdown { accounts, layers, .. }: &Breakdown,
    owners: &BlockOwners,
    pruned: &mut PrunedStacks,
) -> TimelineData {
    type Changes = BTreeMap<u32, i64>;
    let add = |changes: &mut Changes, point, bytes| {
        let change = changes.entry(point).or_default();
        *change = change.wrapping_add(bytes);
    };
    let keys: Vec<_> =
        accounts.iter().map(|&(node, thread)| (Some(pruned.site(node)), owners.thread(thread))).collect();
    let mut by_site = BTreeMap::<_, Changes>::new();
    for &(account, Step { point, bytes }) in &layers.steps {
        add(by_site.entry(keys[account as usize]).or_default(), point, bytes);
    }
    let highest = |changes: &Changes| {
        let mut level = 0_i64;
        let mut most = 0;
        for &bytes in changes.values() {
            level = level.wrapping_add(bytes);
            most = most.max(level);
        }
        most
    };
    let mut sites = Vec::from_iter(by_site);
    sites.sort_by_cached_key(|(_, changes)| Reverse(highest(changes)));
    let mut others = BTreeMap::<_, Changes>::new();
    for ((_, thread), changes) in sites.split_off(SERIES.min(sites.len())) {
        for (point, bytes) in changes {
            add(others.entry((None, thread)).or_default(), point, bytes);
        }
    }
    let series =
        |((frame, thread), changes): (_, Changes)| SiteSeries { frame, thread, series: changes.into_iter().collect() };
    TimelineData {
        times_us: layers.times_us.clone(),
        sites: sites.into_iter().chain(others).map(series).collect(),
        rss: layers.rss.iter().map(|steps| steps.iter().map(|step| (step.point, step.bytes)).collect()).collect(),
    }
}
