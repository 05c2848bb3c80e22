//! The report for programs. Stacks are expanded one at a time, as they are written.

use super::Listing;
use super::escape::shell_command;
use crate::figures::{Figure, Figures};
use crate::profile::{
    CallTree, Ended, Frame, GroupBy, Heap, Module, Process, Profile, Ranked, RssParts, Site, Stack, Transfers,
    Truncation, UnwinderComparison, Warning,
};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::io::{self, Write};

pub(super) const SCHEMA: u32 = 1;
const DEFAULT_STACKS: usize = 5;

/// An array whose elements are made while it is written.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(Serialize)]
struct Report<'a, Sites> {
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
    heaps: &'a [Heap],
    totals: Figures,
    transfers: Transfers,
    timeline: Vec<PointEntry>,
    marks: Vec<MarkEntry<'a>>,
    sites: Sites,
    other_sites: Option<Others>,
}

#[derive(Serialize)]
struct ProcessEntry<'a> {
    pid: u32,
    parent: u32,
    command: String,
    arguments: &'a [String],
    host: &'a str,
    ended: Ended,
    start_ms: u64,
    end_ms: u64,
    peak_rss_bytes: Option<u64>,
    peak_rss_parts: Option<RssParts>,
    started_by: Option<usize>,
    #[serde(flatten)]
    figures: Figures,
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
struct Others {
    count: usize,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct SiteEntry<'a, Stacks> {
    id: &'a str,
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(flatten)]
    figures: Figures,
    stacks: Stacks,
    other_stacks: Option<Others>,
}

#[derive(Serialize)]
struct StackEntry<Frames> {
    #[serde(flatten)]
    figures: Figures,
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
    let (by, stacks) = (listing.order(profile), listing.stacks.unwrap_or(DEFAULT_STACKS));
    let sites = profile.ranked(by, listing.top.unwrap_or(0));
    let points = profile.timeline.iter().map(|point| PointEntry {
        time_ms: point.time_us / 1000,
        live_bytes: point.live_bytes,
        rss_bytes: point.rss_bytes,
        survivor_bytes: point.survivor_bytes,
    });
    let report = Report {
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
        processes: profile.processes.iter().map(process_entry).collect(),
        heaps: &profile.heaps,
        totals: profile.totals,
        transfers: profile.transfers,
        timeline: points.collect(),
        marks: profile
            .marks
            .iter()
            .map(|mark| MarkEntry { label: &mark.label, time_ms: mark.time_us / 1000 })
            .collect(),
        sites: Lazy(|| sites.top.iter().map(|site| site_entry(&profile.tree, site, by, stacks))),
        other_sites: others(&sites),
    };
    // serde_json writes a few bytes at a time, which a buffer of a known type takes without a virtual call.
    let mut out = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer(&mut out, &report)?;
    writeln!(out)?;
    out.flush()
}

fn others<T>(ranked: &Ranked<T>) -> Option<Others> {
    (ranked.others != 0).then_some(Others { count: ranked.others, figures: ranked.other_figures })
}

fn path(module: Option<&Module>) -> Option<Cow<'_, str>> {
    module.map(|module| module.path.to_string_lossy())
}

fn hexadecimal(offset: Option<u64>) -> Option<String> {
    offset.map(|offset| format!("{offset:#x}"))
}

fn process_entry(process: &Process) -> ProcessEntry<'_> {
    ProcessEntry {
        pid: process.pid,
        parent: process.parent,
        command: shell_command(&process.command),
        arguments: &process.command,
        host: &process.host,
        ended: process.ended,
        start_ms: process.start_us / 1000,
        end_ms: process.end_us / 1000,
        peak_rss_bytes: process.peak_rss_bytes,
        peak_rss_parts: process.rss_parts,
        started_by: process.started_by,
        figures: process.figures,
    }
}

fn site_entry<'a>(tree: &'a CallTree, site: &'a Site, by: Figure, count: usize) -> impl Serialize {
    let stacks = site.ranked(by, count);
    SiteEntry {
        id: &site.id,
        function: site.function.as_deref(),
        file: site.file.as_deref(),
        line: site.line,
        module: path(site.module.as_deref()),
        offset: hexadecimal(site.offset),
        label: site.label.as_deref(),
        figures: site.figures,
        other_stacks: others(&stacks),
        stacks: Lazy(move || stacks.top.clone().into_iter().map(move |&stack| stack_entry(tree, stack))),
    }
}

fn stack_entry(tree: &CallTree, Stack { node, figures }: Stack) -> impl Serialize {
    StackEntry {
        figures,
        truncated: tree.truncation(node),
        frames: Lazy(move || tree.frames_of(node).map(frame_entry)),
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
