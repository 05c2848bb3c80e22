//! What analyses find that a [`Profile`](super::Profile) has no field for.

use super::growth::ProcessRise;
use super::reachability::Reachability;
use super::resident_memory::ResidentMemory;
use super::resident_parts::ResidentParts;
use super::warnings::{Notice, StrippedModules};
use super::wrappers::WrapperSearch;
use crate::model::figures::Figures;
use crate::model::metrics::{Metric, Metrics};
use crate::model::rss_parts::RssShares;
use crate::symbols::SiteRules;
use hashbrown::HashMap;
use std::collections::BTreeMap;

/// The findings of all analyses. An analysis with a new kind of finding adds a field.
#[derive(Debug, Clone, Default)]
pub(crate) struct Findings {
    /// The rules that chose the frames and the sites.
    pub rules: SiteRules,
    /// Whether the sites are the innermost frames in the user's own code.
    pub by_own: bool,
    pub metrics: FoundMetrics,
    pub stripped: StrippedModules,
    /// The means to tell whether a site is a wrapper, unless no frame may be skipped.
    pub wrappers: Option<WrapperSearch>,
    pub resident: ResidentParts,
    pub rises: Vec<ProcessRise>,
    /// An entry for each process, if the profile is for a page.
    pub process_heaps: Vec<ProcessHeaps>,
    /// The warnings whose codes are not [`WarningCode`](super::WarningCode)s.
    pub warnings: Vec<Notice>,
    /// The reachable bytes that each root holds, by a name that is the same in every scan and every run.
    pub bytes_by_root: BTreeMap<String, i64>,
    /// What the scans show, if any was ever due.
    pub reachability: Option<Reachability>,
    /// The resident memory of each process whose last scan lists it.
    pub resident_memory: Vec<ResidentMemory>,
    pub details: ScanDetails,
}

/// The totals of each heap of one process.
#[derive(Debug, Clone)]
pub(crate) struct ProcessHeaps {
    /// The process's name in every edition of a growing trace.
    pub lasting_name: String,
    pub heaps: Vec<(String, Figures)>,
}

/// The blocks that a value is of. The numbers are positions in the profile's sites, and in that site's stacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Total,
    Site(u32),
    Stack(u32, u32),
    /// The position of a process, and one of its accounts. Only the details of scans have values for these.
    Row(u32, u32),
}

/// What scans show beyond a report's lists. Only the web page asks for it.
#[derive(Debug, Clone, Default)]
pub(crate) struct ScanDetails {
    /// The row that each part of a breakdown is made of.
    pub rows: Vec<Part>,
    /// If there are several processes, the findings of some by themselves, each with its position.
    pub alone: Vec<(usize, Reachability)>,
    /// Likewise the parts of their RSS over time.
    pub rss_alone: Vec<(usize, Vec<(u64, RssShares)>)>,
}

/// The values of [`Metric::FOUND`]. A metric is unknown until it is declared known, and then 0 where it was not set.
#[derive(Debug, Clone, Default)]
pub(crate) struct FoundMetrics {
    states: BTreeMap<Metric, Result<(), String>>,
    values: HashMap<Part, Metrics>,
    /// The metrics that most stacks have, for which a row of all metrics would take too much memory.
    counts: Vec<(Metric, StackCounts)>,
}

/// The values of one metric that adds up.
#[derive(Debug, Clone, Default)]
pub(crate) struct StackCounts {
    total: i64,
    /// For each site, its own value and those of its stacks.
    sites: Vec<(i64, Vec<i64>)>,
}

impl StackCounts {
    pub fn add(&mut self, site: u32, stack: u32, count: i64) {
        if count == 0 {
            return;
        }
        self.sites.resize(self.sites.len().max(site as usize + 1), Default::default());
        let (of_site, stacks) = &mut self.sites[site as usize];
        stacks.resize(stacks.len().max(stack as usize + 1), 0);
        for sum in [&mut stacks[stack as usize], of_site, &mut self.total] {
            *sum += count;
        }
    }

    fn of(&self, part: Part) -> Option<i64> {
        match part {
            Part::Total => Some(self.total),
            Part::Site(site) => Some(self.sites.get(site as usize)?.0),
            Part::Stack(site, stack) => self.sites.get(site as usize)?.1.get(stack as usize).copied(),
            Part::Row(..) => None,
        }
    }
}

impl FoundMetrics {
    pub fn set_known(&mut self, metric: Metric) {
        self.states.insert(metric, Ok(()));
    }

    /// Says why the trace cannot give a metric and what to do, in words that can follow `lost_bytes is unknown: `.
    pub fn set_unknown(&mut self, metric: Metric, why: String) {
        self.states.insert(metric, Err(why));
    }

    /// Adds to a metric that adds up: in a stack, in its site and in the total.
    pub fn add(&mut self, site: u32, stack: u32, metric: Metric, amount: i64) {
        for part in [Part::Stack(site, stack), Part::Site(site), Part::Total] {
            self.add_to(part, metric, amount);
        }
    }

    /// Adds to one value alone.
    pub fn add_to(&mut self, part: Part, metric: Metric, amount: i64) {
        let sum = &mut self.values.entry(part).or_default()[metric];
        *sum = sum.wrapping_add(amount);
    }

    /// Makes a metric known, with all its values.
    pub fn set_counts(&mut self, metric: Metric, counts: StackCounts) {
        self.set_known(metric);
        self.counts.push((metric, counts));
    }

    /// Sets one value of a metric that does not add up.
    pub fn set(&mut self, part: Part, metric: Metric, value: i64) {
        self.values.entry(part).or_default()[metric] = value;
    }

    pub fn why_unknown(&self, metric: Metric) -> Option<&str> {
        match self.states.get(&metric) {
            Some(Ok(())) => None,
            Some(Err(why)) => Some(why),
            None => Some(metric.why_missing()),
        }
    }

    /// The values of a part, with 0 for the metrics that are unknown.
    pub fn of(&self, part: Part) -> Metrics {
        let mut known = Metrics::default();
        if let Some(values) = self.values.get(&part) {
            for (&metric, _) in self.states.iter().filter(|(_, state)| state.is_ok()) {
                known[metric] = values[metric];
            }
        }
        for (metric, counts) in &self.counts {
            known[*metric] = counts.of(part).unwrap_or(0);
        }
        known
    }
}
