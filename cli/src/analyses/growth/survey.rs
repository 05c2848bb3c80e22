//! Finds the stacks whose live bytes keep rising. `docs/guide/servers.md` says what counts.

use super::detector::GrowthDetector;
use super::series::{StackSeries, series_of};
use super::trend;
use super::trend::LEAST_SLOTS;
use crate::model::figures::Figures;
use crate::profile::{Analysis, GrowthSurvey, PlacedRow, ProcessRise, Report, Site};
use crate::replay::{HeapSummary, ProcessFacts};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The fewest slots that show a trend: about a second, at the finest width.
const SLOTS_TO_JUDGE: usize = 2 * LEAST_SLOTS - 1;

#[derive(Default)]
pub(crate) struct GrowthSearch {
    survey: GrowthSurvey,
    rises: Vec<ProcessRise>,
}

impl Analysis for GrowthSearch {
    fn add_process(&mut self, facts: &ProcessFacts, heap: &HeapSummary, rows: &[PlacedRow], sites: &mut [Site]) {
        if heap.history.slots.len() < SLOTS_TO_JUDGE {
            return;
        }
        self.survey.judged = true;
        let (own, mut rests) = series_of(&heap.history, rows, sites);
        let detector = GrowthDetector::new(facts, heap);
        let (mut rising, mut unexplained_frees) = (Vec::new(), heap.history.older_frees as f64);
        for series in &own {
            match detector.rise(series) {
                Some(rise) => rising.push((series, rise)),
                None => {
                    unexplained_frees -= series.settled_replacements();
                    rests.entry(series.site).or_default().absorb(series);
                }
            }
        }
        rising.extend(rests.values().filter_map(|rest| Some((rest, detector.rise(rest)?))));
        rising.sort_by_key(|(series, _)| Reverse(series.figures.live_bytes));
        rising.retain(|&(series, rise)| {
            // A leak may fill the holes too. But it frees nothing, and the older frees are too few to account for it.
            let Figures { allocations, live_allocations, live_bytes, growth_bytes, .. } = series.figures;
            let blocks = if !heap.sampled && live_bytes == growth_bytes { live_allocations as f64 } else { 0.0 };
            let is_leak = blocks > 0.9 * allocations as f64 && blocks > 2.0 * unexplained_frees;
            let replaces = detector.seems_to_replace(series, rise) && !is_leak;
            if replaces {
                self.survey.replacing_stacks += series.stacks;
                unexplained_frees -= blocks;
            }
            !replaces
        });
        rising.sort_by(|(_, one), (_, other)| other.per_slot.total_cmp(&one.per_slot));

        let mut declines = HashMap::new();
        for (series, rise) in rising {
            let declines = declines.entry(rise.until).or_insert_with(|| Declines::of(&own, rise.until));
            if !declines.offset(series.site, trend::pace(&series.levels[..rise.until])) {
                self.rises.push(detector.record(&mut sites[series.site as usize].growth, series, rise));
            }
        }
    }

    fn finish(&mut self, report: &mut Report) {
        report.profile.growth = self.survey;
        report.findings.rises = std::mem::take(&mut self.rises);
    }
}

/// What each site keeps losing. A working set that one path loaded and another replaces moves between their stacks.
struct Declines(BTreeMap<u32, f64>);

impl Declines {
    fn of(all: &[StackSeries], until: usize) -> Self {
        let mut sites = BTreeMap::new();
        for series in all {
            if let Some(pace) = trend::decline(&series.levels[..until]) {
                *sites.entry(series.site).or_default() += pace;
            }
        }
        Self(sites)
    }

    /// Whether a rise is made up for, by its own site or by one that loses just as much. Each loss serves once.
    fn offset(&mut self, site: u32, pace: f64) -> bool {
        let covers =
            |(&other, &mut loss): (&u32, &mut f64)| loss >= pace * 0.8 && (other == site || loss <= pace * 1.25);
        let mut losses = self.0.iter_mut().filter(|_| pace > 0.0);
        losses.find_map(|(other, loss)| covers((other, loss)).then(|| *loss -= pace)).is_some()
    }
}
