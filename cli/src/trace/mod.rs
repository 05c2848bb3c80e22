//! Reads a trace file: which processes it has, and each one's events as batches in order.

mod append;
mod batches;
mod damage;
mod foreign;
mod journal;
mod locks;
mod module;
mod recompressed;
mod recovery;
mod scan;
mod source;

pub(crate) use locks::hold_leash;
pub use module::ModuleFile;
pub(crate) use source::{is_same_file, may_begin_with};

use anyhow::{Context, Result, bail};
use damage::Damage;
use hashbrown::{HashMap, HashSet};
use source::Source;
use std::fs::File;
use std::path::{Path, PathBuf};
use track_format::Error;
use track_format::member::{Index, Payload};
use track_format::process::{ProcessId, ProcessStart, RunId};

/// The position of the trace itself among its sources.
const FILE: usize = 0;

/// Where a member lies. Its contents may be checked only when it is read.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub offset: u64,
    pub index: Index,
    source: usize,
    /// It is a payload without its gzip wrapping.
    bare: bool,
    /// It was compared with a second member of its number, which need not be done again.
    checked: bool,
}

/// One program image, and the members that it has written so far.
#[derive(Debug)]
pub struct Process {
    pub id: ProcessId,
    pub run: RunId,
    pub start: ProcessStart,
    pub events: Vec<Member>,
    /// Once this is false, `events` has all that the process wrote or left in a journal.
    pub recording: bool,
    /// The lowest number that none of its members has.
    next_sequence: u32,
}

/// The table of contents of a file that may still grow.
#[derive(Default)]
pub struct Trace {
    path: PathBuf,
    sources: Vec<Source>,
    scanned: u64,
    processes: Vec<Process>,
    positions: HashMap<ProcessId, usize>,
    run_starts_us: HashMap<RunId, u64>,
    symbols: Vec<Member>,
    damage: Damage,
    /// Processes with events but no readable start.
    startless: HashSet<ProcessId>,
    /// Dead processes whose journals have given all that they have.
    settled: HashSet<ProcessId>,
    /// How many of the recovered sources have been appended to the file.
    folded: usize,
    /// How many of the sources came out of a recompressed stream.
    streams: usize,
    /// The size of all starts and stored names.
    kept_bytes: u64,
}

/// Working memory for reading members.
#[derive(Default)]
struct Buffers {
    compressed: Vec<u8>,
    inflated: Vec<u8>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        let mut trace = Self { path: path.to_owned(), sources: vec![Source::open(path)?], ..Self::default() };
        trace.refresh()?;
        if trace.processes.is_empty() {
            bail!("{} {}", path.display(), trace.why_unusable()?);
        }
        Ok(trace)
    }

    fn why_unusable(&self) -> Result<String> {
        let mut head = Vec::new();
        self.sources[FILE].read(0, 4096, &mut head)?;
        let Damage { flaws, tail, remarks, .. } = &self.damage;
        Ok(match (remarks.first(), flaws.first().or(tail.as_ref())) {
            _ if head.is_empty() => "is empty".to_owned(),
            (Some(remark), _) => remark.clone(),
            (_, Some(flaw)) if flaw.error == Error::NoMagic && flaw.offset == 0 && self.startless.is_empty() => {
                foreign::describe(&self.path, &head).to_owned()
            }
            (_, Some(flaw)) => format!("is damaged before its first process: {}", flaw.error),
            (_, None) => "is damaged: it has no readable process".to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn file(&self) -> Option<&File> {
        self.sources[FILE].file()
    }

    /// In the order in which they joined the trace. A refresh only appends.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    fn process(&self, id: ProcessId) -> Option<&Process> {
        self.positions.get(&id).map(|&position| &self.processes[position])
    }

    /// Whether any process may write more.
    pub fn is_recording(&self) -> bool {
        self.processes.iter().any(|process| process.recording)
    }

    fn is_locked_by(&self, process: ProcessId) -> bool {
        self.sources[FILE].is_recording(process)
    }

    /// How long after the start of its run the process started.
    pub fn offset_us(&self, process: &Process) -> u64 {
        self.run_starts_us.get(&process.run).map_or(0, |&first| process.start.monotonic_us.saturating_sub(first))
    }

    /// Takes in what was appended since the last call, and the journals of the processes that have died since.
    pub fn refresh(&mut self) -> Result<()> {
        // A lock is asked about before the scan that is trusted to hold all that its process wrote.
        // Each round finds fewer new processes; those of the last round count as recording until the next call.
        const ROUNDS: usize = 8;
        for _ in 0..ROUNDS {
            let mut dead = HashSet::new();
            for process in self.processes.iter_mut().filter(|process| process.recording) {
                process.recording = self.sources[FILE].is_recording(process.id);
                dead.extend((!process.recording).then_some(process.id));
            }
            let known = self.processes.len();
            self.scan_file()?;
            if !dead.is_empty() {
                self.recover(&dead);
                // Someone else may just have folded a journal in, and removed it.
                self.scan_file()?;
            }
            if self.processes.len() == known {
                break;
            }
        }
        Ok(())
    }

    fn scan_file(&mut self) -> Result<()> {
        self.damage.tail = None;
        self.scanned = self.scan(FILE, self.scanned).with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(())
    }

    fn read<'a>(&self, member: &Member, buffers: &'a mut Buffers) -> Result<Payload<'a>> {
        let Buffers { compressed, inflated } = buffers;
        self.sources[member.source].read(member.offset, member.index.member_len as usize, compressed)?;
        Ok(if member.bare { Payload::parse(compressed)? } else { member.index.inflate(compressed, inflated)? })
    }

    /// The body of each member of stored symbols.
    pub fn stored_symbols(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut buffers = Buffers::default();
        self.symbols.iter().map(move |member| Ok(self.read(member, &mut buffers)?.body.to_vec()))
    }
}
