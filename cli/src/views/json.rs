//! The report for programs. Stacks are expanded one at a time, as they are written.

use super::escape::shell_command;
use super::listing::Listing;
use crate::model::figures::{Figure, Figures, Variances};
use crate::profile::{
    Ended, Frame, Fullness, GroupBy, Growth, HeapKind, HeapTotals, Module, ProcessTotals, Profile, Ranked, Reallocs,
    RssParts, Site, Stack, Traffic, Transfers, Truncation, UnwinderComparison, Warning,
};
use crate::replay::HistogramBin;
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

pub(super) const SCHEMA: u32 = 1;
const DEFAULT_STACKS: usize = 5;

/// An array whose elements are made while it is written.
struct LazyArray<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for LazyArray<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Figures, with `null` for those that are not known.
pub(super) struct NullableFigures([Option<i64>; Figure::ALL.len()]);

impl NullableFigures {
    pub fn new(value: impl Fn(Figure) -> Option<i64>) -> Self {
        Self(std::array::from_fn(|position| value(Figure::ALL[position])))
    }
}

impl Serialize for NullableFigures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Figure::ALL.iter().map(|figure| figure.name()).zip(self.0))
    }
}

#[derive(Serialize)]
struct FiguresEntry {
    #[serde(flatten)]
    figures: NullableFigures,
    #[serde(skip_serializing_if = "Option::is_none")]
    standard_errors: Option<NullableFigures>,
}

fn figures_entry(profile: &Profile, figures: Figures, errors: &Variances) -> FiguresEntry {
    let knows = |figure| profile.knows_with(figure, errors);
    FiguresEntry {
        figures: NullableFigures::new(|figure| knows(figure).then_some(figures[figure])),
        standard_errors: errors
            .is_estimate()
            .then(|| NullableFigures::new(|figure| errors.of(figure).filter(|_| knows(figure)))),
    }
}

#[derive(Serialize)]
struct ReportEntry<'a, Sites> {
    schema: u32,
    complete: bool,
    sample_bytes: Option<u64>,
    warnings: &'a [Warning],
    unwinders_compared: Option<UnwinderComparison>,
    heap: &'a str,
    since: String,
    at: String,
    group_by: GroupBy,
    duration_ms: u64,
    peak_time_ms: u64,
    processes: Vec<ProcessEntry<'a>>,
    heaps: Vec<HeapEntry<'a>>,
    totals: FiguresEntry,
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
    bytes_per_second: f64,
    standard_error: Option<f64>,
    bytes: i64,
    from_ms: u64,
    until_ms: u64,
    until_idle: bool,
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
    peak_rss_parts: Option<RssParts>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
}

#[derive(Serialize)]
struct SiteEntry<'a, Stacks> {
    #[serde(flatten)]
    name: SiteName<'a>,
    #[serde(flatten)]
    figures: FiguresEntry,
    sizes: Vec<SizeEntry>,
    lifetimes: Vec<LifetimeEntry>,
    reallocs: Option<Reallocs>,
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
    inlined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
}

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let by = listing.order(profile);
    let stacks = listing.stacks.unwrap_or(DEFAULT_STACKS);
    let sites = profile.ranked(by, listing.top.unwrap_or(0));
    let points = profile.timeline.iter().map(|point| PointEntry {
        time_ms: point.time_us / 1000,
        live_bytes: point.live_bytes,
        rss_bytes: point.rss_bytes,
        survivor_bytes: point.survivor_bytes,
    });
    let report = ReportEntry {
        schema: SCHEMA,
        complete: profile.complete,
        sample_bytes: profile.sample_bytes,
        warnings: &profile.warnings,
        unwinders_compared: profile.unwinders,
        heap: &profile.heap,
        since: profile.window.since.to_string(),
        at: profile.window.at.to_string(),
        group_by: profile.group_by,
        duration_ms: profile.duration_us / 1000,
        peak_time_ms: profile.peak_time_us / 1000,
        processes: profile.processes.iter().map(|process| process_entry(profile, process)).collect(),
        heaps: profile.heaps.iter().map(|heap| heap_entry(profile, heap)).collect(),
        totals: figures_entry(profile, profile.totals, &profile.errors),
        transfers: profile.transfers,
        traffic: profile.traffic.iter().map(traffic_entry).collect(),
        timeline: points.collect(),
        marks: profile
            .marks
            .iter()
            .map(|mark| MarkEntry { label: &mark.label, time_ms: mark.time_us / 1000 })
            .collect(),
        growing: profile.growth.judged.then(|| {
            profile.growing().into_iter().map(|(site, growth)| growing_entry(profile, site, growth, stacks)).collect()
        }),
        replacing_stacks: profile.growth.replacing_stacks,
        sites: LazyArray(|| sites.top.iter().map(|site| site_entry(profile, site, by, stacks))),
        other_sites: others(profile, &sites),
    };
    // serde_json writes a few bytes at a time, which a buffer of a known type takes without a virtual call.
    let mut out = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &report)?;
    writeln!(out)?;
    out.flush()
}

fn others<T>(profile: &Profile, ranked: &Ranked<T>) -> Option<OthersEntry> {
    let figures = figures_entry(profile, ranked.other_figures, &ranked.other_errors);
    (ranked.others != 0).then_some(OthersEntry { count: ranked.others, figures })
}

fn path(module: Option<&Module>) -> Option<Cow<'_, str>> {
    module.map(|module| module.path.to_string_lossy())
}

fn hexadecimal(offset: Option<u64>) -> Option<String> {
    offset.map(|offset| format!("{offset:#x}"))
}

fn heap_entry<'a>(profile: &'a Profile, heap: &'a HeapTotals) -> HeapEntry<'a> {
    let &HeapTotals { kind, peak_fullness, live_fullness, figures, .. } = heap;
    let figures = figures_entry(profile, figures, &heap.errors);
    HeapEntry { name: &heap.name, kind, peak_fullness, live_fullness, figures }
}

fn process_entry<'a>(profile: &'a Profile, process: &'a ProcessTotals) -> ProcessEntry<'a> {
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
        peak_rss_parts: process.rss_parts,
        started_by: process.started_by,
        attached: process.attached,
        paused_ms: process.paused_us.map(|time_us| time_us / 1000),
        figures: figures_entry(profile, process.figures, &process.errors),
    }
}

fn site_name(site: &Site) -> SiteName<'_> {
    SiteName {
        id: &site.id,
        function: site.function.as_deref(),
        file: site.file.as_deref(),
        line: site.line,
        module: path(site.module.as_deref()),
        offset: hexadecimal(site.offset),
        label: site.label.as_deref(),
    }
}

fn growing_entry<'a>(profile: &'a Profile, site: &'a Site, growth: &Growth, count: usize) -> GrowingEntry<'a> {
    let stacks = growth.stacks.iter().take(if count == 0 { usize::MAX } else { count });
    let stacks = stacks.map(|stack| GrowingStackEntry {
        bytes_per_second: stack.bytes_per_second,
        with_others: stack.with_others,
        truncated: profile.tree.truncation(stack.node),
        frames: profile.tree.frames_of(stack.node).map(frame_entry).collect(),
    });
    GrowingEntry {
        name: site_name(site),
        bytes_per_second: growth.bytes_per_second,
        standard_error: growth.error,
        bytes: growth.bytes,
        from_ms: growth.from_us / 1000,
        until_ms: growth.until_us / 1000,
        until_idle: growth.until_idle,
        stacks: stacks.collect(),
    }
}

fn site_entry<'a>(profile: &'a Profile, site: &'a Site, by: Figure, count: usize) -> impl Serialize {
    let stacks = site.ranked(by, count);
    let size =
        |HistogramBin { least, most, blocks }| SizeEntry { min_bytes: least, max_bytes: most, allocations: blocks };
    let lifetime = |HistogramBin { least, most, blocks }| LifetimeEntry {
        min_ms: least / 1000,
        below_ms: most.map(|most| (most + 1) / 1000),
        allocations: blocks,
    };
    SiteEntry {
        name: site_name(site),
        figures: figures_entry(profile, site.figures, &site.errors),
        sizes: site.shape.sizes().into_iter().map(size).collect(),
        lifetimes: site.shape.lifetimes().into_iter().map(lifetime).collect(),
        reallocs: (!site.errors.is_estimate()).then_some(site.shape.reallocs),
        other_stacks: others(profile, &stacks),
        stacks: LazyArray(move || stacks.top.clone().into_iter().map(move |stack| stack_entry(profile, stack))),
    }
}

fn stack_entry<'a>(profile: &'a Profile, stack: &'a Stack) -> impl Serialize {
    StackEntry {
        figures: figures_entry(profile, stack.figures, &stack.errors),
        truncated: profile.tree.truncation(stack.node),
        frames: LazyArray(move || profile.tree.frames_of(stack.node).map(frame_entry)),
    }
}

pub(super) fn frame_entry(frame: &Frame) -> FrameEntry<'_> {
    FrameEntry {
        function: frame.function.as_deref(),
        file: frame.file.as_deref(),
        line: frame.line,
        module: path(frame.module.as_deref()),
        inlined: frame.inlined,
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
    #[serde(flatten)]
    figures: BTreeMap<&'static str, i64>,
}

fn traffic_entry(Traffic { heap, name, site }: &Traffic) -> TrafficEntry<'_> {
    TrafficEntry {
        heap,
        name: name.as_deref(),
        id: &site.id,
        function: site.function.as_deref(),
        file: site.file.as_deref(),
        line: site.line,
        figures: Figure::TRAFFIC.map(|figure| (figure.name(), site.figures[figure])).into(),
    }
}
