//! A profile together with the findings of its analyses, and the value of every metric for its sites and stacks.

use super::findings::{Findings, Part};
use super::grouping::GroupBy;
use super::heap_profile::Profile;
use super::ranking::split_off_others;
use super::site::Site;
use super::warnings::{Notice, StrippedModules};
use super::wrappers::Wrapper;
use crate::model::figures::{Figures, Variances};
use crate::model::ids::NodeId;
use crate::model::metrics::{Metric, Metrics};
use anyhow::{Result, bail};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::ops::Deref;

/// What the pipeline gives, and what views and summaries are made of.
#[derive(Debug, Clone)]
pub(crate) struct Report {
    pub profile: Profile,
    pub findings: Findings,
}

/// A site, with the value of every metric.
#[derive(Clone, Copy)]
pub(crate) struct MeasuredSite<'a> {
    pub site: &'a Site,
    /// Its position in the profile's sites.
    pub position: u32,
    pub metrics: Metrics,
}

/// A stack, with the value of every metric.
#[derive(Clone)]
pub(crate) struct MeasuredStack {
    pub node: NodeId,
    pub metrics: Metrics,
    pub errors: Variances,
}

/// The first items of an order, and the sum of the others.
pub(crate) struct Leaders<T> {
    pub top: Vec<T>,
    pub others: usize,
    /// The sum of a metric that does not add up means nothing, and must not be shown.
    pub other_metrics: Metrics,
    pub other_errors: Variances,
}

impl Deref for Report {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl From<Profile> for Report {
    fn from(profile: Profile) -> Self {
        Self { profile, findings: Findings::default() }
    }
}

impl Report {
    /// The profile's warnings, and then those of the findings.
    pub fn all_warnings(&self) -> Vec<Notice> {
        self.findings.all_warnings(&self.profile)
    }

    /// The warnings for a view of only these sites. It is not told of stripped modules that matter only to others.
    pub fn warnings_for<'a>(&self, shown: impl Iterator<Item = &'a Site>) -> Vec<Notice> {
        let mut warnings = self.all_warnings();
        if let Some(at) = warnings.iter().position(|warning| StrippedModules::is_warning(&warning.message)) {
            let stacks = shown.flat_map(|site| &site.stacks).map(|stack| stack.node);
            let narrowed = self.findings.stripped.warning(&self.tree, stacks);
            warnings.splice(at..=at, narrowed.as_ref().map(Notice::from));
        }
        warnings
    }

    /// Why the trace cannot give a metric and what to do about it, or `None` if it can.
    pub fn why_unknown(&self, metric: Metric) -> Option<&str> {
        match metric.figure() {
            Some(figure) if self.profile.knows(figure) => None,
            Some(_) => Some("a sample cannot tell it; record without --sample"),
            None => self.findings.metrics.why_unknown(metric),
        }
    }

    /// Whether a metric means anything. One that does not is 0, and must not be shown.
    pub fn knows(&self, metric: impl Into<Metric>) -> bool {
        self.why_unknown(metric.into()).is_none()
    }

    /// Fails with the reason if the trace cannot give a metric that the user has asked for.
    pub fn require(&self, metric: Metric) -> Result<()> {
        match self.why_unknown(metric) {
            Some(_) if metric.figure().is_some() => bail!("a sample cannot tell {metric}; record without --sample"),
            Some(why) => bail!("{metric} is unknown: {why}"),
            None => Ok(()),
        }
    }

    fn metrics(&self, part: Part, figures: Figures) -> Metrics {
        let mut metrics = self.findings.metrics.of(part);
        metrics += figures.into();
        metrics
    }

    /// How to skip a site, if it only passes on sizes that its callers choose.
    pub fn wrapper(&self, site: &Site) -> Option<Wrapper> {
        let is_of_code =
            matches!(self.group_by, GroupBy::Site | GroupBy::Function) && site.label.is_none() && !self.findings.by_own;
        self.findings.wrappers.as_ref().filter(|_| is_of_code)?.judge(&self.tree, site)
    }

    pub fn total_metrics(&self) -> Metrics {
        self.metrics(Part::Total, self.totals)
    }

    pub fn measured_sites(&self) -> impl Iterator<Item = MeasuredSite<'_>> {
        self.sites.iter().zip(0..).map(|(site, position)| MeasuredSite {
            site,
            position,
            metrics: self.metrics(Part::Site(position), site.figures),
        })
    }

    pub fn stacks_of<'a>(&'a self, site: &MeasuredSite<'a>) -> impl Iterator<Item = MeasuredStack> + use<'a> {
        let site_position = site.position;
        site.site.stacks.iter().zip(0..).map(move |(stack, position)| MeasuredStack {
            node: stack.node,
            metrics: self.metrics(Part::Stack(site_position, position), stack.figures),
            errors: stack.errors.clone(),
        })
    }

    /// The stacks of all sites.
    pub fn measured_stacks(&self) -> impl Iterator<Item = MeasuredStack> {
        self.measured_sites().flat_map(|site| self.stacks_of(&site))
    }

    /// A site's stacks, with those joined that differ only in their allocator frames. One node stands for them all.
    pub fn joined_stacks_of(&self, site: &MeasuredSite) -> Vec<MeasuredStack> {
        let mut stacks = Vec::<MeasuredStack>::new();
        let mut positions = HashMap::new();
        for stack in self.stacks_of(site) {
            let position = *positions.entry(self.tree.without_plumbing(stack.node)).or_insert(stacks.len());
            match stacks.get_mut(position) {
                Some(joined) => {
                    joined.metrics += stack.metrics;
                    joined.errors += &stack.errors;
                }
                None => stacks.push(stack),
            }
        }
        stacks
    }
}

impl Findings {
    /// The warnings of the profile that these findings belong to, and then their own.
    pub fn all_warnings(&self, profile: &Profile) -> Vec<Notice> {
        profile.warnings.iter().map(Notice::from).chain(self.warnings.iter().cloned()).collect()
    }
}

impl<'a> Leaders<MeasuredSite<'a>> {
    /// The `count` sites with the most of a metric; all if `count` is 0.
    pub fn of_sites(sites: impl IntoIterator<Item = MeasuredSite<'a>>, by: Metric, count: usize) -> Self {
        let key = |site: &MeasuredSite<'a>| (rank(&site.metrics, by), &site.site.id);
        Self::new(sites.into_iter().collect(), count, key, |site| (site.metrics, &site.site.errors))
    }
}

impl Leaders<MeasuredStack> {
    /// The `count` stacks with the most of a metric; all if `count` is 0.
    pub fn of_stacks(stacks: impl IntoIterator<Item = MeasuredStack>, by: Metric, count: usize) -> Self {
        let key = |stack: &MeasuredStack| (rank(&stack.metrics, by), stack.node);
        Self::new(stacks.into_iter().collect(), count, key, |stack| (stack.metrics, &stack.errors))
    }
}

impl<T> Leaders<T> {
    fn new<K: Ord>(
        mut top: Vec<T>,
        count: usize,
        key: impl Fn(&T) -> K,
        measure: impl Fn(&T) -> (Metrics, &Variances),
    ) -> Self {
        let others = split_off_others(&mut top, count, key);
        Self {
            top,
            others: others.len(),
            other_metrics: others.iter().map(|item| measure(item).0).sum(),
            other_errors: others.iter().map(|item| measure(item).1).sum(),
        }
    }
}

fn rank(metrics: &Metrics, by: Metric) -> Reverse<[i64; 3]> {
    Reverse([by, Metric::AllocatedBytes, Metric::Allocations].map(|metric| metrics[metric]))
}
