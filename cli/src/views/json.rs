//! The report for programs. Stacks are expanded one at a time, as they are written.

use super::escape::shell_command;
use super::holders;
use super::listing::Listing;
use super::own_code::{main_stack_by, main_stack_of, own_frame};
use super::report::growth;
use super::resident_json::{ResidentEntry, resident_entries};
use super::scan_json::{PathEntry, ReachabilityEntry, path_entries, reachability_entry};
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::metrics::{Metric, Metrics};
use crate::model::rss_parts::RssShares;
use crate::profile::Wrapper;
use crate::profile::{
    Ended, Frame, Fullness, Growth, HeapKind, HeapTotals, Leaders, MeasuredSite, MeasuredStack, Module, Notice,
    Reallocs, Report, Site, Traffic, Transfers, Truncation, UnwinderComparison, language_name,
};
use crate::replay::{HistogramBin, RssBasis};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::json::*;

pub(super) const SCHEMA: u32 = 1;
const DEFAULT_STACKS: usize = 5;

/// An array whose elements are made while it is written.
struct LazyArray<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for LazyArray<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// The values of some metrics, with `null` for those that are not known.
pub(super) struct NullableFigures {
    metrics: &'static [Metric],
    values: [Option<i64>; Metric::ALL.len()],
}

impl NullableFigures {
    pub fn counted(value: impl Fn(Figure) -> Option<i64>) -> Self {
        Self::new(Metric::COUNTED, |metric| value(metric.figure()?))
    }

    pub fn new(metrics: &'static [Metric], value: impl Fn(Metric) -> Option<i64>) -> Self {
        Self { metrics, values: std::array::from_fn(|position| value(*metrics.get(position)?)) }
    }
}

impl Serialize for NullableFigures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.metrics.iter().map(|metric| metric.name()).zip(self.values))
    }
}

#[derive(Serialize)]
struct FiguresEntry {
    #[serde(flatten)]
    figures: NullableFigures,
    #[serde(skip_serializing_if = "Option::is_none")]
    standard_errors: Option<NullableFigures>,
}

impl FiguresEntry {
    fn new(listed: &'static [Metric], values: &Metrics, errors: &Variances, knows: impl Fn(Metric) -> bool) -> Self {
        let error = |metric: Metric| metric.standard_error(errors).filter(|_| knows(metric));
        Self {
            figures: NullableFigures::new(listed, |metric| knows(metric).then_some(values[metric])),
            standard_errors: errors.is_estimate().then(|| NullableFigures::new(Metric::COUNTED, error)),
        }
    }
}

/// Every metric of a site or a stack.
fn metrics_entry(report: &Report, metrics: &Metrics, errors: &Variances) -> FiguresEntry {
    FiguresEntry::new(Metric::ALL, metrics, errors, |metric| {
        knows(report, metric, errors) && holders::sites_have(report, metric)
    })
}

/// What the replay counted in a process or a heap.
fn figures_entry(report: &Report, figures: Figures, errors: &Variances) -> FiguresEntry {
    FiguresEntry::new(Metric::COUNTED, &figures.into(), errors, |metric| knows(report, metric, errors))
}

fn knows(report: &Report, metric: Metric, errors: &Variances) -> bool {
    match metric.figure() {
        Some(figure) => report.knows_with(figure, errors),
        None => report.knows(metric),
    }
}

#[derive(Serialize)]
struct ReportEntry<'a, Sites> {
    schema: u32,
    complete: bool,
    sample_bytes: Option<u64>,
    warnings: Vec<Notice>,
    unwinders_compared: Option<UnwinderComparison>,
    heap: &'a str,
    since: String,
    at: String,
    group_by: &'static str,
    duration_ms: u64,
    peak_time_ms: u64,
    processes: Vec<ProcessEntry<'a>>,
    heaps: Vec<HeapEntry<'a>>,
    totals: FiguresEntry,
    reachability: Option<ReachabilityEntry<'a>>,
    resident_memory: Option<Vec<ResidentEntry<'a>>>,
    transfers: Transfers,
    traffic: Vec<TrafficEntry<'a>>,
    timeline: Vec<PointEntry>,
    marks: Vec<MarkEntry<'a>>,
    growing: Option<Vec<GrowingEntry<'a>>>,
    replacing_stacks: usize,
    sites: Sites,
    other_sites: Option<OthersEntry>,
}

#[derive(Serialize)]
struct HeapEntry<'a> {
    name: &'a str,
    kind: HeapKind,
    peak_fullness: Option<Fullness>,
    live_fullness: Option<Fullness>,
    #[serde(flatten)]
    figures: FiguresEntry,
}

#[derive(Serialize)]
struct GrowingEntry<'a> {
    #[serde(flatten)]
    name: SiteName<'a>,
    own: Option<FrameEntry<'a>>,
    bytes_per_second: f64,
    standard_error: Option<f64>,
    bytes: i64,
    from_ms: u64,
    until_ms: u64,
    until_idle: bool,
    lost_bytes: Option<i64>,
    held_by: Option<Vec<PathEntry<'a>>>,
    stacks: Vec<GrowingStackEntry<'a>>,
}

#[derive(Serialize)]
struct GrowingStackEntry<'a> {
    bytes_per_second: f64,
    with_others: bool,
    truncated: Option<Truncation>,
    frames: Vec<FrameEntry<'a>>,
}

#[derive(Serialize)]
struct SizeEntry {
    min_bytes: u64,
    max_bytes: Option<u64>,
    allocations: i64,
}

#[derive(Serialize)]
struct LifetimeEntry {
    min_ms: u64,
    below_ms: Option<u64>,
    allocations: i64,
}

#[derive(Serialize)]
struct ProcessEntry<'a> {
    pid: u32,
    parent: u32,
    command: String,
    arguments: &'a [String],
    host: &'a str,
    ended: Ended,
    detached: bool,
    start_ms: u64,
    end_ms: u64,
    peak_rss_bytes: Option<u64>,
    peak_rss_parts: Option<RssShares>,
    peak_rss_basis: Option<RssBasis>,
    peak_rss_free_bytes: Option<u64>,
    started_by: Option<usize>,
    attached: bool,
    paused_ms: Option<u64>,
    #[serde(flatten)]
    figures: FiguresEntry,
}

#[derive(Serialize)]
struct PointEntry {
    time_ms: u64,
    live_bytes: i64,
    rss_bytes: Option<u64>,
    rss_parts: Option<RssShares>,
    survivor_bytes: i64,
}

#[derive(Serialize)]
struct MarkEntry<'a> {
    label: &'a str,
    time_ms: u64,
}

/// What a list leaves out.
#[derive(Serialize)]
struct OthersEntry {
    count: usize,
    #[serde(flatten)]
    figures: FiguresEntry,
}

#[derive(Serialize)]
struct SiteName<'a> {
    id: &'a str,
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<Cow<'a, str>>,
    language: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
}

#[derive(Serialize)]
struct SiteEntry<'a, Stacks> {
    #[serde(flatten)]
    name: SiteName<'a>,
    own: Option<FrameEntry<'a>>,
    #[serde(flatten)]
    figures: FiguresEntry,
    sizes: Vec<SizeEntry>,
    lifetimes: Vec<LifetimeEntry>,
    reallocs: Option<Reallocs>,
    copies: Option<Reallocs>,
    wrapper: Option<Wrapper>,
    held_by: Option<Vec<PathEntry<'a>>>,
    stacks: Stacks,
    other_stacks: Option<OthersEntry>,
}

#[derive(Serialize)]
struct StackEntry<Frames> {
    #[serde(flatten)]
    figures: FiguresEntry,
    truncated: Option<Truncation>,
    frames: Frames,
}

#[derive(Serialize)]
pub(super) struct FrameEntry<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<Cow<'a, str>>,
    language: Option<&'static str>,
    inlined: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    guessed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
}

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, listing: &Listing) -> io::Result<()> {
    let by = listing.order_of(report);
    let stacks = listing.stacks.unwrap_or(DEFAULT_STACKS);
    let sites = Leaders::of_sites(report.measured_sites(), by, listing.top.unwrap_or(0));
    let points = report.timeline.iter().enumerate().map(|(position, point)| PointEntry {
        time_ms: point.time_us / 1000,
        live_bytes: point.live_bytes,
        rss_bytes: point.rss_bytes,
        rss_parts: report.findings.resident.timeline.get(position).copied().flatten(),
        survivor_bytes: point.survivor_bytes,
    });
    let entry = ReportEntry {
        schema: SCHEMA,
        complete: report.complete,
        sample_bytes: report.sample_bytes,
        warnings: report.warnings_for(sites.top.iter().map(|measured| measured.site)),
        unwinders_compared: report.unwinders,
        heap: &report.heap,
        since: report.window.since.to_string(),
        at: report.window.at.to_string(),
        group_by: if report.findings.by_own { "own" } else { holders::noun(report) },
        duration_ms: report.duration_us / 1000,
        peak_time_ms: report.peak_time_us / 1000,
        processes: (0..report.processes.len()).map(|position| process_entry(report, position)).collect(),
        heaps: report.heaps.iter().map(|heap| heap_entry(report, heap)).collect(),
        totals: FiguresEntry::new(Metric::ALL, &report.total_metrics(), &report.errors, |metric| {
            knows(report, metric, &report.errors)
        }),
        reachability: report.findings.reachability.as_ref().map(|it| reachability_entry(it, listing.top.unwrap_or(0))),
        resident_memory: resident_entries(report),
        transfers: report.transfers,
        traffic: report.traffic.iter().map(|row| traffic_entry(report, row)).collect(),
        timeline: points.collect(),
        marks: report.marks.iter().map(|mark| MarkEntry { label: &mark.label, time_ms: mark.time_us / 1000 }).collect(),
        growing: report.growth.judged.then(|| {
            report.growing().into_iter().map(|(site, growth)| growing_entry(report, site, growth, stacks)).collect()
        }),
        replacing_stacks: report.growth.replacing_stacks,
        sites: LazyArray(|| sites.top.iter().map(|site| site_entry(report, site, by, stacks))),
        other_sites: others(report, &sites),
    };
    // serde_json writes a few bytes at a time, which a buffer of a known type takes without a virtual call.
    let mut out = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &entry)?;
    writeln!(out)?;
    out.flush()
}

fn others<T>(report: &Report, ranked: &Leaders<T>) -> Option<OthersEntry> {
    let has_sum = |metric: Metric| {
        metric.info().adds_up && holders::sites_have(report, metric) && knows(report, metric, &ranked.other_errors)
    };
    let figures = FiguresEntry::new(Metric::ALL, &ranked.other_metrics, &ranked.other_errors, has_sum);
    (ranked.others != 0).then_some(OthersEntry { count: ranked.others, figures })
}

fn path(module: Option<&Module>) -> Option<Cow<'_, str>> {
    module.map(|module| module.path.to_string_lossy())
}

fn hexadecimal(offset: Option<u64>) -> Option<String> {
    offset.map(|offset| format!("{offset:#x}"))
}

fn heap_entry<'a>(report: &'a Report, heap: &'a HeapTotals) -> HeapEntry<'a> {
    let &HeapTotals { kind, peak_fullness, live_fullness, figures, .. } = heap;
    let figures = figures_entry(report, figures, &heap.errors);
    HeapEntry { name: &heap.name, kind, peak_fullness, live_fullness, figures }
}

fn process_entry(report: &Report, position: usize) -> ProcessEntry<'_> {
    let process = &report.processes[position];
    let peak = report.findings.resident.peak_of(report, position);
    ProcessEntry {
        pid: process.pid,
        parent: process.parent,
        command: shell_command(&process.command),
        arguments: &process.command,
        host: &process.host,
        ended: process.ended,
        detached: process.detached,
        start_ms: process.start_us / 1000,
        end_ms: process.end_us / 1000,
        peak_rss_bytes: process.peak_rss_bytes,
        peak_rss_parts: peak.map(|peak| peak.shares),
        peak_rss_basis: peak.map(|peak| peak.basis),
        peak_rss_free_bytes: peak.and_then(|peak| peak.free_bytes),
        started_by: process.started_by,
        attached: process.attached,
        paused_ms: process.paused_us.map(|time_us| time_us / 1000),
        figures: figures_entry(report, process.figures, &process.errors),
    }
}

fn site_name(site: &Site) -> SiteName<'_> {
    SiteName {
        id: &site.id,
        function: site.function.as_deref(),
        file: site.file.as_deref(),
        line: site.line,
        module: path(site.module.as_deref()),
        language: site.module.as_ref().and_then(|module| language_name(module.language()?)),
        offset: hexadecimal(site.offset),
        label: site.label.as_deref(),
    }
}

fn growing_entry<'a>(report: &'a Report, site: &'a Site, growth: &Growth, count: usize) -> GrowingEntry<'a> {
    let stacks = growth.stacks.iter().take(if count == 0 { usize::MAX } else { count });
    let stacks = stacks.map(|stack| GrowingStackEntry {
        bytes_per_second: stack.bytes_per_second,
        with_others: stack.with_others,
        truncated: report.tree.truncation(stack.node),
        frames: report.tree.frames_with_guesses(stack.node).map(stack_frame_entry).collect(),
    });
    GrowingEntry {
        name: site_name(site),
        own: own_frame(report, site, growth::main_stack(&report.tree, growth)).map(frame_entry),
        bytes_per_second: growth.bytes_per_second,
        standard_error: growth.error,
        bytes: growth.bytes,
        from_ms: growth.from_us / 1000,
        until_ms: growth.until_us / 1000,
        until_idle: growth.until_idle,
        lost_bytes: holders::verdict(report)
            .filter(|found| found.why_no_verdict.is_none())
            .map(|found| found.lost_by_site.get(&site.id).copied().unwrap_or(0)),
        held_by: holders::held_by(report, site).map(path_entries),
        stacks: stacks.collect(),
    }
}

fn site_entry<'a>(report: &'a Report, measured: &MeasuredSite<'a>, by: Metric, count: usize) -> impl Serialize {
    let site = measured.site;
    let stacks = Leaders::of_stacks(report.stacks_of(measured), by, count);
    let size =
        |HistogramBin { least, most, blocks }| SizeEntry { min_bytes: least, max_bytes: most, allocations: blocks };
    let lifetime = |HistogramBin { least, most, blocks }| LifetimeEntry {
        min_ms: least / 1000,
        below_ms: most.map(|most| (most + 1) / 1000),
        allocations: blocks,
    };
    let has_chains = !site.errors.is_estimate() && holders::grouping(report).is_none();
    SiteEntry {
        name: site_name(site),
        own: own_frame(report, site, main_stack_of(report, measured, by)).map(frame_entry),
        figures: metrics_entry(report, &measured.metrics, &site.errors),
        sizes: site.shape.sizes().into_iter().map(size).collect(),
        lifetimes: site.shape.lifetimes().into_iter().map(lifetime).collect(),
        reallocs: has_chains.then_some(site.shape.reallocs),
        copies: has_chains.then_some(site.shape.copies),
        wrapper: report.wrapper(site),
        held_by: holders::held_by(report, site).map(path_entries),
        other_stacks: others(report, &stacks),
        stacks: LazyArray(move || stacks.top.clone().into_iter().map(move |stack| stack_entry(report, stack))),
    }
}

fn stack_entry(report: &Report, stack: MeasuredStack) -> impl Serialize {
    StackEntry {
        figures: metrics_entry(report, &stack.metrics, &stack.errors),
        truncated: report.tree.truncation(stack.node),
        frames: LazyArray(move || report.tree.frames_with_guesses(stack.node).map(stack_frame_entry)),
    }
}

pub(super) fn stack_frame_entry((frame, guessed): (&Frame, bool)) -> FrameEntry<'_> {
    FrameEntry { guessed, ..frame_entry(frame) }
}

fn frame_entry(frame: &Frame) -> FrameEntry<'_> {
    FrameEntry {
        function: frame.function.as_deref(),
        file: frame.file.as_deref(),
        line: frame.line,
        module: path(frame.module.as_deref()),
        language: frame.language().and_then(language_name),
        inlined: frame.inlined,
        guessed: false,
        offset: hexadecimal(frame.offset),
    }
}

#[derive(Serialize)]
struct TrafficEntry<'a> {
    heap: &'a str,
    name: Option<&'a str>,
    /// The site's, in its heap's report.
    id: &'a str,
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    own: Option<FrameEntry<'a>>,
    #[serde(flatten)]
    figures: BTreeMap<&'static str, i64>,
}

fn traffic_entry<'a>(report: &'a Report, Traffic { heap, name, site }: &'a Traffic) -> TrafficEntry<'a> {
    let largest = Figure::TRAFFIC.into_iter().max_by_key(|&figure| site.figures[figure]);
    TrafficEntry {
        heap,
        name: name.as_deref(),
        id: &site.id,
        function: site.function.as_deref(),
        file: site.file.as_deref(),
        line: site.line,
        own: own_frame(report, site, largest.and_then(|by| main_stack_by(&report.tree, site, by))).map(frame_entry),
        figures: Figure::TRAFFIC.map(|figure| (figure.name(), site.figures[figure])).into(),
    }
}
