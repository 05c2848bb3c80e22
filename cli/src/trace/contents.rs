//! A trace's table of contents: its processes, and where each one's members lie.

use super::flaws::Damage;
use super::source::Source;
use crate::folded;
use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use track_format::child_exit::ChildExit;
use track_format::member::{Index, Payload};
use track_format::process::{ProcessId, ProcessStart, RunId};

/// The position of the trace itself among its sources.
pub(super) const FILE: usize = 0;

/// Where a member lies. Its contents may be checked only when it is read.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub offset: u64,
    pub index: Index,
    pub(super) source: usize,
    /// Whether it is a payload without its gzip wrapping.
    pub(super) bare: bool,
    /// Whether it was compared with a second member of its number, which need not be done again.
    pub(super) checked: bool,
}

/// Where the parts of a process's fold lie.
#[derive(Debug)]
pub(crate) struct Fold {
    pub(super) head: folded::Head,
    pub(super) parts: Vec<Member>,
}

/// One program image, and the members that it has written so far.
#[derive(Debug)]
pub struct TracedProcess {
    pub id: ProcessId,
    pub run: RunId,
    pub start: ProcessStart,
    /// Its members of events, except those that are folded.
    pub events: Vec<Member>,
    /// What stands for its older events, if they are folded.
    pub(crate) fold: Option<Box<Fold>>,
    /// Whether some member is there twice, as when two have recovered its journal.
    pub(super) has_repeats: bool,
    /// Whether it has died, and a journal that may have its last events could not be read.
    pub(super) awaits_journal: bool,
    /// The member that made it known.
    pub(super) joined_by: Member,
    /// Whether the process may write more. Once this is false, `events` has all that the process wrote or left in a
    /// journal.
    pub recording: bool,
    /// How it ended, if its parent has told.
    pub(crate) exit: Option<ChildExit>,
    /// How many processes joined the trace before it. That is its position, unless some are forgotten.
    pub(crate) number: usize,
    /// How many members came before `events`.
    pub(super) forgotten_members: usize,
    /// The lowest number that none of its members has.
    pub(super) next_sequence: u32,
}

/// The table of contents of a file that may still grow.
#[derive(Default)]
pub struct Trace {
    pub(super) path: PathBuf,
    pub(super) sources: Vec<Source>,
    pub(super) scanned: u64,
    pub(super) generation: u64,
    pub(super) processes: Vec<TracedProcess>,
    /// How many processes have joined, the forgotten ones included.
    pub(super) process_count: usize,
    /// Forgotten processes whose journals may yet be folded into the file.
    pub(super) forgotten_with_journal: HashSet<ProcessId>,
    pub(super) positions: HashMap<ProcessId, usize>,
    /// The position of the latest process with each pid.
    pub(super) latest_by_pid: HashMap<(RunId, u32), usize>,
    pub(super) run_starts_us: HashMap<RunId, u64>,
    pub(super) symbols: Vec<Member>,
    pub(super) damage: Damage,
    /// What the file's marks said at the last refresh.
    pub(super) shortfall: Option<String>,
    /// Processes with events but no readable start.
    pub(super) startless: HashSet<ProcessId>,
    /// Dead processes whose journals have given all that they have.
    pub(super) settled: HashSet<ProcessId>,
    /// How many of the recovered sources have been appended to the file.
    pub(super) folded: usize,
    /// How many of the sources came out of a recompressed stream.
    pub(super) streams: usize,
    /// The size of all starts and stored names.
    pub(super) kept_bytes: u64,
}

/// Working memory for reading members.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) compressed: Vec<u8>,
    pub(super) inflated: Vec<u8>,
}

impl Trace {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn file(&self) -> Option<&File> {
        self.sources[FILE].file()
    }

    /// The processes, in the order in which they joined the trace. A refresh only appends.
    pub fn processes(&self) -> &[TracedProcess] {
        &self.processes
    }

    pub(super) fn process(&self, id: ProcessId) -> Option<&TracedProcess> {
        self.positions.get(&id).map(|&position| &self.processes[position])
    }

    /// Whether any process may write more.
    pub fn is_recording(&self) -> bool {
        self.processes.iter().any(|process| process.recording)
    }

    pub(super) fn is_locked_by(&self, process: ProcessId) -> bool {
        self.sources[FILE].is_recording(process)
    }

    /// How long after the start of its run the process started.
    pub fn offset_us(&self, process: &TracedProcess) -> u64 {
        self.run_starts_us.get(&process.run).map_or(0, |&first| process.start.monotonic_us.saturating_sub(first))
    }

    pub(super) fn read<'a>(&self, member: &Member, buffers: &'a mut Buffers) -> Result<Payload<'a>> {
        let Buffers { compressed, inflated } = buffers;
        self.sources[member.source].read(member.offset, member.index.member_len as usize, compressed)?;
        Ok(if member.bare { Payload::parse(compressed)? } else { member.index.inflate(compressed, inflated)? })
    }

    /// The body of each member of stored symbols.
    pub fn stored_symbols(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut buffers = Buffers::default();
        self.symbols.iter().map(move |member| Ok(self.read(member, &mut buffers)?.body.to_vec()))
    }

    /// The members that were made of each journal, or of an exit that `tracker` saw.
    pub(super) fn recovered(&self) -> impl Iterator<Item = &[u8]> {
        self.sources.iter().filter_map(|source| match source {
            Source::Recovered(members) => Some(members.as_slice()),
            _ => None,
        })
    }
}
