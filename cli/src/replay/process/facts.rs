//! What replay knows of a process at some point, without its blocks.

use crate::model::heap_kind::HeapKind;
use crate::model::ids::{Birth, LATER_THREADS, ProcessKey};
use crate::model::units;
use crate::replay::gpu::{GpuFacts, Transfers};
use crate::replay::resident::RssParts;
use crate::replay::scanned::Scan;
use crate::replay::series::RssHistory;
use crate::replay::stacks::StackTable;
use crate::replay::stats::{HeapSummary, Misuse, Peak};
use crate::replay::text::{file_name, lossy_text};
use hashbrown::HashMap;
use serde::Serialize;
use std::sync::Arc;
use track_format::event::ThreadId;
use track_format::process::{Origin, ProcessId, ProcessStart, RunId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ended {
    Exit,
    Exec,
    Killed,
    /// The process still runs, perhaps unrecorded.
    #[default]
    Running,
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
    /// The program's path; empty if it was named by a descriptor.
    pub path: String,
    pub time_us: u64,
}

/// The process that forked, spawned or became another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parent {
    pub key: ProcessKey,
    /// The process took its parent's place, by an exec.
    pub replaced: bool,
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
    /// Whether `tracker attach` has left it running.
    pub detached: bool,
    /// The highest RSS in the window; 0 if unknown.
    pub peak_rss_bytes: u64,
    pub rss_parts: Option<RssParts>,
    /// How much of the unexplained part may have a harmless cause.
    pub rss_doubt_bytes: u64,
    /// The highest that the malloc heap and the mmap heap reached in the whole run, added.
    pub most_held_bytes: u64,
    /// Whether some of its own allocations are not in the trace: it was attached to, stopped or sampled, or lost
    /// events.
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
    /// Whether it had ended when the window closed, and so holds nothing then.
    pub gone_at_closing: bool,
    /// Its latest allocation before the window opened, if that has opened.
    pub opened_after: Option<Birth>,
    /// The times when the window opened and closed; the second is `None` while it is open.
    pub window_us: (u64, Option<u64>),
    /// The window closed before it opened.
    pub window_reversed: bool,
}

impl ProcessFacts {
    pub(crate) fn add_pause(&mut self, since_us: u64, until_us: u64) {
        self.paused_us = Some(self.paused_us.unwrap_or(0).saturating_add(until_us.saturating_sub(since_us)));
    }

    /// Whether it stands for many ended processes. [`StackTable::merged_processes`] has their count.
    pub(crate) fn is_merged(&self) -> bool {
        self.id == 0 && self.start.pid == 0 && self.ended != Ended::Running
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

    /// A thread's label, as in `worker (tid 4712)`.
    pub fn thread_label(&self, thread: ThreadId) -> String {
        let (program, trace) = (program_name(&self.start), self.in_trace());
        match self.threads.get(&thread) {
            _ if self.is_merged() => self.label(),
            _ if thread == LATER_THREADS => format!("{program} (pid {}, later threads{trace})", self.start.pid),
            Some(named) if !named.name.is_empty() => format!("{} (tid {}{trace})", named.name, named.tid),
            Some(named) => format!("{program} (tid {}{trace})", named.tid),
            None => format!("{program} (pid {}, thread {thread}{trace})", self.start.pid),
        }
    }

    /// A name that stays the same while the trace grows. Unless the process is merged, a replay can select it by this.
    pub(crate) fn lasting_name(&self) -> String {
        if self.is_merged() { format!("merged-{}-{}", self.key.0, self.key.1) } else { image_name(self.id) }
    }

    /// The process's label, as in `cc1plus (pid 4711)`.
    pub fn label(&self) -> String {
        if self.is_merged() {
            return format!("{} (ended processes{})", program_name(&self.start), self.in_trace());
        }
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

    /// Its label, which for merged processes has their count, as in `worker (4,900 ended processes)`.
    pub(crate) fn label(&self) -> String {
        let (facts, count) = (&self.facts, units::counted(self.stacks.merged_processes as i64, "ended process"));
        if facts.is_merged() {
            format!("{} ({count}{})", program_name(&facts.start), facts.in_trace())
        } else {
            facts.label()
        }
    }

    /// Its last whole scan, unless it had ended when the window closed.
    pub(crate) fn last_scan(&self) -> Option<&Scan> {
        self.stacks.scans.as_ref()?.last.as_deref().filter(|_| !self.facts.gone_at_closing)
    }

    /// The parts of its resident memory.
    pub(crate) fn resident(&self) -> Option<&RssHistory> {
        self.heaps.first()?.timeline.resident.as_deref()
    }

    /// Notes that a process that seemed killed has exited by a system call of its own, as Go's do.
    pub(crate) fn note_unseen_exit(&mut self) {
        self.facts.ended = Ended::Exit;
        if self.heaps.iter().any(|heap| heap.kind == HeapKind::Managed) {
            self.facts.gpu.add_trouble(true, b"it exited before its last migrations and page faults were written");
        }
    }
}

/// The position of the process in which this heap has its highest peak; the first of several.
pub fn highest_peak(processes: &[Arc<ProcessSummary>], heap: &str) -> Option<(usize, Peak)> {
    let peaks = processes.iter().enumerate().filter_map(|(at, process)| Some((at, process.heap(heap)?.peak)));
    peaks.min_by_key(|(_, peak)| std::cmp::Reverse(peak.bytes))
}

/// The last component of the name that the program was started by.
pub fn program_name(start: &ProcessStart) -> String {
    lossy_text(file_name(start.command.first().filter(|name| !name.is_empty()).unwrap_or(&start.executable)))
}

/// A name that selects one program image, as a pid does not once its process has made an exec.
pub(crate) fn image_name(process: ProcessId) -> String {
    format!("image-{process:x}")
}

/// Whether `wanted` is the process's pid, the name or path of its program, or the title that it gave itself.
pub fn process_matches(start: &ProcessStart, wanted: &str) -> bool {
    let is_named = |path: &Vec<u8>| path == wanted.as_bytes() || file_name(path) == wanted.as_bytes();
    let may_have_title = matches!(start.origin, Origin::Fork(_) | Origin::Attach) && wanted.contains(' ');
    let names = start.command.iter().take(if may_have_title { 2 } else { 1 });
    wanted.parse() == Ok(start.pid) || names.chain([&start.executable]).any(is_named)
}
