//! What replay knows of a process at some point, without its blocks.

use super::backing::Fullness;
use super::family::{Parent, ProcessKey};
use super::gpu::GpuFacts;
use super::history::History;
use super::ledger::Peak;
use super::misuse::{Faults, Misuse};
use super::resident::RssParts;
use super::shapes::{Counters, Shapes};
use super::stacks::StackTable;
use super::timeline::Timeline;
use super::transfers::Transfers;
use crate::model::figures::{Errors, Figure, Figures};
use hashbrown::HashMap;
use serde::Serialize;
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};
use track_format::note;
use track_format::process::{Origin, ProcessId, ProcessStart, RunId};

pub const MALLOC: &str = "malloc";
pub const MMAP: &str = "mmap";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HeapKind {
    Malloc,
    Mmap,
    Arena,
    Gc,
    Pages,
    Device,
    Managed,
    Pinned,
}

impl HeapKind {
    /// Its blocks do not come from `malloc` or the program's mappings.
    pub(super) fn is_of_gpu(self) -> bool {
        matches!(self, Self::Device | Self::Managed | Self::Pinned)
    }
}

impl From<note::GpuMemory> for HeapKind {
    fn from(memory: note::GpuMemory) -> Self {
        match memory {
            note::GpuMemory::Device => Self::Device,
            note::GpuMemory::Managed => Self::Managed,
            note::GpuMemory::Pinned => Self::Pinned,
        }
    }
}

impl From<note::HeapKind> for HeapKind {
    fn from(kind: note::HeapKind) -> Self {
        match kind {
            note::HeapKind::Arena => Self::Arena,
            note::HeapKind::Gc => Self::Gc,
            note::HeapKind::Pages => Self::Pages,
            note::HeapKind::Device => Self::Device,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ended {
    Exit,
    Exec,
    Killed,
    /// Also a process that lives on unrecorded.
    #[default]
    Running,
}

/// The figures of the blocks of one stack and one name.
#[derive(Debug, Clone)]
pub struct Row {
    /// Its number in the heap's history and shapes.
    pub account: u32,
    pub stack: StackId,
    /// 0 unless threads are kept apart.
    pub thread: ThreadId,
    pub name: Option<Arc<str>>,
    pub figures: Figures,
    pub errors: Errors,
    pub counters: Counters,
}

/// All the heaps of one name in one process.
#[derive(Debug, Clone)]
pub struct HeapSummary {
    pub name: String,
    pub kind: HeapKind,
    pub peak: Peak,
    /// When the window closed.
    pub fullness: Fullness,
    pub faults: Faults,
    pub rows: Vec<Row>,
    pub timeline: Timeline,
    /// Its figures are estimates.
    pub sampled: bool,
    /// Between the window's moments.
    pub history: History,
    /// After the last event, without weights.
    pub recorded_live_blocks: u64,
    pub shapes: Shapes,
}

impl HeapSummary {
    /// For a window that opens after the last event: nothing happened in it, and what is live stays so.
    pub(super) fn empty_window(&mut self) {
        self.history = History::default();
        for Row { figures, errors, counters, .. } in &mut self.rows {
            errors.set_variance(Figure::PeakBytes, errors.variance(Figure::LiveBytes));
            for figure in [Figure::Allocations, Figure::AllocatedBytes, Figure::GrowthBytes, Figure::SurvivorBytes] {
                errors.set_variance(figure, 0.0);
            }
            *counters = Counters::default();
            let Figures { leaked_bytes, leaked_allocations, live_bytes, live_allocations, .. } = *figures;
            let held = Figures { leaked_bytes, leaked_allocations, live_bytes, live_allocations, ..Figures::default() };
            *figures = Figures { peak_bytes: live_bytes, ..held };
        }
        self.shapes = Shapes::default();
        self.rows.retain(|row| !row.figures.is_zero());
        self.peak.bytes = self.totals().peak_bytes;
        self.peak.fullness = self.fullness;
        self.peak.time_us = self.timeline.points().last().map_or(0, |point| point.time_us);
        self.timeline.clear_survivors();
    }

    /// For a window that closes after the process was gone, and may open after that too.
    pub(super) fn vacate(&mut self, before_opening: bool) {
        for Row { figures, errors, .. } in &mut self.rows {
            // What is lost is all that was live at the opening.
            let [growth, live, survivors] =
                [Figure::GrowthBytes, Figure::LiveBytes, Figure::SurvivorBytes].map(|figure| errors.variance(figure));
            errors
                .set_variance(Figure::GrowthBytes, if before_opening { 0.0 } else { growth + live - 2.0 * survivors });
            let gone = [Figure::LiveBytes, Figure::LiveAllocations, Figure::SurvivorBytes];
            for figure in gone.into_iter().chain(before_opening.then_some(Figure::PeakBytes)) {
                errors.set_variance(figure, 0.0);
            }
            figures.growth_bytes =
                if before_opening { 0 } else { figures.growth_bytes.wrapping_sub(figures.live_bytes) };
            figures.peak_bytes = if before_opening { 0 } else { figures.peak_bytes };
            (figures.live_bytes, figures.live_allocations, figures.survivor_bytes) = (0, 0, 0);
        }
        self.rows.retain(|row| !row.figures.is_zero());
        self.peak.bytes = self.totals().peak_bytes;
        self.fullness = Fullness::default();
        if before_opening {
            self.peak.fullness = self.fullness;
        }
        self.timeline.clear_survivors();
    }

    pub fn totals(&self) -> Figures {
        self.rows.iter().map(|row| row.figures).sum()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mark {
    pub label: String,
    pub time_us: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ThreadName {
    pub tid: u32,
    pub name: String,
}

/// On how many stacks both unwinders ran, and on how many they disagreed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct UnwinderComparison {
    pub stacks: u64,
    pub differences: u64,
}

/// The process with this pid started a program that should join the trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launch {
    pub pid: u32,
    /// Empty if it was named by a descriptor.
    pub path: String,
    pub time_us: u64,
}

/// What a process says about itself. All times count from the start of its run.
#[derive(Debug, Clone, Default)]
pub struct ProcessFacts {
    pub id: ProcessId,
    pub run: RunId,
    pub key: ProcessKey,
    /// The path of its trace, if several are replayed.
    pub trace: Option<String>,
    pub parent: Option<Parent>,
    pub start: ProcessStart,
    pub start_us: u64,
    /// The latest time that it reported.
    pub end_us: u64,
    pub ended: Ended,
    /// `tracker attach` has left it running.
    pub detached: bool,
    /// 0 if unknown.
    pub peak_rss_bytes: u64,
    pub rss_parts: Option<RssParts>,
    /// How much of the unexplained part may have a harmless cause.
    pub rss_doubt_bytes: u64,
    /// The highest that the malloc heap and the mmap heap reached in the whole run, added.
    pub most_held_bytes: u64,
    /// Some of its own allocations are not in the trace: it was attached to, stopped or sampled, or lost events.
    pub missed_allocations: bool,
    /// For how long recording was stopped, if it ever was.
    pub paused_us: Option<u64>,
    pub launches: Vec<Launch>,
    pub marks: Vec<Mark>,
    pub threads: HashMap<ThreadId, ThreadName>,
    /// Why events are missing, a clause each.
    pub losses: Vec<String>,
    /// Frees in the malloc heap of unknown blocks, where none was to be expected.
    pub unmatched_frees: u64,
    pub misuse: Misuse,
    pub transfers: Transfers,
    pub gpu: GpuFacts,
    pub unwinders: Option<UnwinderComparison>,
    /// It had ended when the window closed, and so holds nothing then.
    pub gone_at_closing: bool,
    /// Its latest allocation before the window opened, if that has opened.
    pub opened_after: Option<super::Birth>,
    /// When the window opened and closed; the second is `None` while it is open.
    pub window_us: (u64, Option<u64>),
    /// The window closed before it opened.
    pub window_reversed: bool,
}

impl ProcessFacts {
    pub(super) fn add_pause(&mut self, since_us: u64, until_us: u64) {
        self.paused_us = Some(self.paused_us.unwrap_or(0).saturating_add(until_us.saturating_sub(since_us)));
    }

    /// Whether some of its blocks are from a time when it was not being recorded.
    pub fn has_older_blocks(&self) -> bool {
        self.paused_us.is_some() || matches!(self.start.origin, Origin::Fork(_) | Origin::Attach)
    }

    /// Whether it may hold blocks that it was not seen to allocate.
    pub fn has_unseen_blocks(&self) -> bool {
        self.missed_allocations || matches!(self.start.origin, Origin::Fork(_))
    }

    /// Tells apart the processes of several traces, whose pids may clash.
    pub fn in_trace(&self) -> String {
        self.trace.as_ref().map(|trace| format!(" in {trace}")).unwrap_or_default()
    }

    /// As in `worker (tid 4712)`.
    pub fn thread_label(&self, thread: ThreadId) -> String {
        let (program, trace) = (program_name(&self.start), self.in_trace());
        match self.threads.get(&thread) {
            Some(named) if !named.name.is_empty() => format!("{} (tid {}{trace})", named.name, named.tid),
            Some(named) => format!("{program} (tid {}{trace})", named.tid),
            None => format!("{program} (pid {}, thread {thread}{trace})", self.start.pid),
        }
    }

    /// As in `cc1plus (pid 4711)`.
    pub fn label(&self) -> String {
        format!("{} (pid {}{})", program_name(&self.start), self.start.pid, self.in_trace())
    }
}

#[derive(Debug, Clone)]
pub struct ProcessSummary {
    pub facts: ProcessFacts,
    pub stacks: Arc<StackTable>,
    /// The malloc heap is first.
    pub heaps: Vec<HeapSummary>,
}

impl ProcessSummary {
    pub fn heap(&self, name: &str) -> Option<&HeapSummary> {
        self.heaps.iter().find(|heap| heap.name == name)
    }
}

/// The position of the process in which this heap has its highest peak; the first of several.
pub fn highest_peak(processes: &[Arc<ProcessSummary>], heap: &str) -> Option<(usize, Peak)> {
    let peaks = processes.iter().enumerate().filter_map(|(at, process)| Some((at, process.heap(heap)?.peak)));
    peaks.min_by_key(|(_, peak)| std::cmp::Reverse(peak.bytes))
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The last component of the name that the program was started by.
pub fn program_name(start: &ProcessStart) -> String {
    text(file_name(start.command.first().filter(|name| !name.is_empty()).unwrap_or(&start.executable)))
}

/// Whether `wanted` is the process's pid, or the name or path of its program.
pub fn process_matches(start: &ProcessStart, wanted: &str) -> bool {
    let is_named = |path: &Vec<u8>| path == wanted.as_bytes() || file_name(path) == wanted.as_bytes();
    wanted.parse() == Ok(start.pid) || is_named(&start.executable) || start.command.first().is_some_and(is_named)
}
