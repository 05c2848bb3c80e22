//! What is kept of one or more runs in order to compare them.

use super::names::{SiteKey, SourceLine};
use super::paths::{self, CallerPaths};
use super::peak_rss;
use super::tolerance::Measurement;
use crate::model::metrics::{Metric, Metrics};
use crate::profile::{Notice, Warning, Window};
use crate::symbols::SiteRules;
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The figures of one or more runs, by names that hold across builds.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Summary {
    pub runs: usize,
    /// The rules that chose its sites.
    pub rules: SiteRules,
    /// The mean bytes between samples; `None` if exact.
    pub sample_bytes: Option<u64>,
    /// The flags that decided what was counted and where, as they are typed.
    pub options: Vec<String>,
    /// The fingerprint of the user's suppressions.
    pub suppressions: Option<u32>,
    pub spans: Vec<SpanSummary>,
}

/// A part of a run: some of its processes, between two moments.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct RunSpan {
    pub process: Option<String>,
    pub window: Window,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct SpanSummary {
    pub span: RunSpan,
    /// The test harness whose own blocks are left out.
    pub harness: Option<String>,
    pub flaws: Vec<Flaw>,
    /// The other warnings. They depend on the machine, and are not kept in a baseline.
    pub warnings: Vec<Warning>,
    /// The warnings of analyses, and the scan of each process that has one. A baseline keeps neither.
    pub notices: Vec<Notice>,
    pub scans: Vec<ScanTaken>,
    /// The peak RSS, if it is known. It belongs to no heap.
    pub peak_rss: Option<Measurement>,
    /// The heaps that were used, by name.
    pub heaps: BTreeMap<String, HeapSites>,
}

/// When and how the scan was taken that a process's figures are of.
#[derive(Debug, Clone, PartialEq)]
pub struct ScanTaken {
    pub process: String,
    pub time_us: u64,
    pub at_exit: bool,
    /// Whether new blocks were cleared, so that no stale pointer in them hides a loss.
    pub cleared: bool,
    /// Whether its graph was too tangled to tell all that several blocks retain together.
    pub retained_is_lower_bound: bool,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct HeapSites {
    pub totals: Measurement,
    pub sites: BTreeMap<SiteKey, SiteSummary>,
    /// Those of [`Metric::FOUND`] that are known. The others are 0 throughout.
    pub found: BTreeSet<Metric>,
    /// Why each of the others is unknown, and what to do. A baseline does not keep it.
    pub why_unknown: BTreeMap<Metric, String>,
    /// The reachable bytes that each root holds.
    pub roots: BTreeMap<String, i64>,
}

impl HeapSites {
    pub fn knows(&self, metric: Metric) -> bool {
        metric.figure().is_some() || self.found.contains(&metric)
    }

    /// Forgets each metric of [`Metric::FOUND`] that is not among these.
    pub fn keep_only(&mut self, found: &BTreeSet<Metric>) {
        let is_kept = |metric: Metric| metric.figure().is_some() || found.contains(&metric);
        self.found.retain(|metric| found.contains(metric));
        self.totals = self.totals.only(is_kept);
        for site in self.sites.values_mut() {
            site.measure = site.measure.only(is_kept);
            let calls = site.calls.iter_mut().map(|call| &mut call.figures);
            for figures in calls.chain(site.paths.values_mut().map(|flow| &mut flow.figures)) {
                *figures = figures.only(is_kept);
            }
        }
        if !is_kept(Metric::ReachableBytes) {
            self.roots.clear();
        }
    }
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct SiteSummary {
    pub measure: Measurement,
    /// The figures of each line of the function that allocates, in the order of the lines.
    pub calls: Vec<LineFigures>,
    pub paths: CallerPaths,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LineFigures {
    pub figures: Metrics,
    pub spot: Option<SourceLine>,
}

/// Something that a run's figures or names lack.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaw {
    pub kind: FlawKind,
    /// The flaw in words. They may have pids and paths, so a baseline keeps only the kind.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlawKind {
    Incomplete,
    Killed,
    Running,
    HiddenAllocator,
    TooShort,
    ChangedBinary,
    MissingSymbols,
    Partial,
}

impl FlawKind {
    /// Each kind, with its code in baselines and JSON, and the words for a flaw that has no detail.
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::Incomplete, "incomplete", "events are missing"),
        (Self::Killed, "killed", "a process was killed"),
        (Self::Running, "running", "a process was still running"),
        (Self::HiddenAllocator, "hidden_allocator", "a program has a malloc of its own, which cannot be recorded"),
        (Self::TooShort, "too_short", "it did not last until the moment asked for"),
        (Self::ChangedBinary, "changed_binary", "a binary had changed since the run, so its frames have no names"),
        (Self::MissingSymbols, "missing_symbols", "a binary was stripped or gone, so its frames have no names"),
        (
            Self::Partial,
            "partial",
            "recording was paused or began late, and what was allocated meanwhile is not counted",
        ),
    ];

    pub fn code(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether figures are missing that nobody chose to leave out, and not only names.
    pub fn loses_figures(self) -> bool {
        !matches!(self, Self::ChangedBinary | Self::MissingSymbols | Self::Partial)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.detail.as_deref().unwrap_or(FlawKind::ALL[self.kind as usize].2))
    }
}

impl fmt::Display for RunSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.window {
            window if window.is_whole_run() => f.write_str("the whole run")?,
            Window { since, at } => write!(f, "{since} to {at}")?,
        }
        if let Some(process) = &self.process {
            write!(f, " of the process {process}")?;
        }
        Ok(())
    }
}

impl Summary {
    pub fn span(&self, span: &RunSpan) -> Option<&SpanSummary> {
        self.spans.iter().find(|summary| summary.span == *span)
    }

    /// Keeps only the main caller paths of each site, as a baseline does.
    pub fn abridge(&mut self) {
        for heap in self.spans.iter_mut().flat_map(|span| span.heaps.values_mut()) {
            for site in heap.sites.values_mut() {
                paths::abridge(&mut site.paths, &heap.totals.value);
            }
        }
    }

    /// Keeps of a small RSS only that it was small, as a baseline does.
    pub fn blur_small_rss(&mut self) {
        for span in &mut self.spans {
            span.peak_rss = span.peak_rss.map(peak_rss::as_base);
        }
    }

    /// One summary of several runs with the same spans, whatever their order.
    pub fn of_runs(runs: Vec<Self>) -> Result<Self> {
        let first = runs.first().cloned().unwrap_or_default();
        let alike = runs.iter().all(|run| run.sample_bytes == first.sample_bytes);
        ensure!(alike, "the runs were not all exact, or not all sampled at the same interval");
        let merged = |SpanSummary { span, .. }: &SpanSummary| {
            let parts: Vec<_> = runs.iter().filter_map(|run| run.span(span)).collect();
            let flaws: BTreeSet<_> = parts.iter().flat_map(|part| part.flaws.iter().cloned()).collect();
            let names: BTreeSet<_> = parts.iter().flat_map(|part| part.heaps.keys()).collect();
            let heap = |name| spread(parts.iter().map(|part| part.heaps.get(name)).collect());
            SpanSummary {
                span: span.clone(),
                harness: parts.iter().find_map(|part| part.harness.clone()),
                flaws: flaws.into_iter().collect(),
                warnings: parts.iter().flat_map(|part| part.warnings.iter().cloned()).collect(),
                notices: parts.iter().flat_map(|part| part.notices.iter().cloned()).collect(),
                scans: parts.iter().flat_map(|part| part.scans.iter().cloned()).collect(),
                peak_rss: peak_rss::of_runs(parts.iter().map(|part| part.peak_rss)),
                heaps: names.into_iter().map(|name| (name.clone(), heap(name))).collect(),
            }
        };
        Ok(Self { runs: runs.len(), spans: first.spans.iter().map(merged).collect(), ..first })
    }
}

/// The run with the median peak, widened to cover the others. It knows what all know that used the heap.
fn spread(runs: Vec<Option<&HeapSites>>) -> HeapSites {
    let is_known = |&metric: &Metric| runs.iter().flatten().all(|run| run.knows(metric));
    let found: BTreeSet<_> = Metric::FOUND.iter().copied().filter(is_known).collect();
    let unused = HeapSites { found: found.clone(), ..HeapSites::default() };
    let mut runs: Vec<_> = runs.iter().map(|run| run.unwrap_or(&unused)).collect();
    runs.sort_by_cached_key(|run| {
        let measures = std::iter::once(&run.totals).chain(run.sites.values().map(|site| &site.measure));
        let values = measures.flat_map(|measure| Metric::ALL.iter().map(|&metric| measure.value[metric]));
        (run.totals.value[Metric::PeakBytes], values.collect::<Vec<_>>(), run.roots.clone())
    });
    let mut typical = runs[runs.len() / 2].clone();
    for key in runs.iter().flat_map(|run| run.sites.keys()) {
        typical.sites.entry(key.clone()).or_default();
    }
    for run in runs {
        typical.totals.widen(&run.totals);
        for (key, site) in &mut typical.sites {
            site.measure.widen(&run.sites.get(key).map(|site| site.measure).unwrap_or_default());
        }
    }
    typical.keep_only(&found);
    typical
}
