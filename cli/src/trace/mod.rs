//! Reads a trace file: which processes it has, and each one's events as batches in order.

mod append;
mod batches;
mod foreign;
mod source;

use anyhow::{Context, Result, bail};
use hashbrown::{HashMap, HashSet};
use source::Source;
use std::path::{Path, PathBuf};
use track_format::Error;
use track_format::member::{GZIP_HEADER_LEN, Header, Index, Kind, Payload};
use track_format::process::{ProcessId, ProcessStart, RunId};

/// Where a member lies. Its contents are checked only when it is read.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub offset: u64,
    pub index: Index,
}

/// One program image, and the members that it has written so far.
#[derive(Debug)]
pub struct Process {
    pub id: ProcessId,
    pub run: RunId,
    pub start: ProcessStart,
    pub events: Vec<Member>,
    /// Once this is false, `events` has all that the process wrote.
    pub recording: bool,
}

/// The table of contents of a file that may still grow.
pub struct Trace {
    path: PathBuf,
    source: Source,
    scanned: u64,
    processes: Vec<Process>,
    positions: HashMap<ProcessId, usize>,
    run_starts_us: HashMap<RunId, u64>,
    symbols: Vec<Member>,
    /// Processes with events but no readable start.
    orphans: HashSet<ProcessId>,
    /// Why the bytes from `scanned` on are not a member.
    tail: Option<Error>,
}

/// Working memory for reading members.
#[derive(Default)]
struct Buffers {
    compressed: Vec<u8>,
    inflated: Vec<u8>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        let mut trace = Self {
            path: path.to_owned(),
            source: Source::open(path)?,
            scanned: 0,
            processes: Vec::new(),
            positions: HashMap::new(),
            run_starts_us: HashMap::new(),
            symbols: Vec::new(),
            orphans: HashSet::new(),
            tail: None,
        };
        trace.refresh()?;
        if trace.processes.is_empty() {
            bail!("{} {}", path.display(), trace.why_unusable()?);
        }
        Ok(trace)
    }

    fn why_unusable(&self) -> Result<String> {
        let mut head = Vec::new();
        self.source.read(0, self.source.size()?.min(4096) as usize, &mut head)?;
        Ok(match self.tail {
            _ if head.is_empty() => "is empty".to_owned(),
            Some(Error::NoMagic) if self.scanned == 0 => foreign::describe(&self.path, &head).to_owned(),
            Some(error) => format!("is damaged before its first process: {error}"),
            None => "is damaged: it has no readable process".to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In the order in which they joined the trace. A refresh only appends.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Whether any process may write more.
    pub fn is_recording(&self) -> bool {
        self.processes.iter().any(|process| process.recording)
    }

    /// How long after the start of its run the process started.
    pub fn offset_us(&self, process: &Process) -> u64 {
        process.start.monotonic_us - self.run_starts_us[&process.run]
    }

    /// Takes in what was appended since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        // A lock is asked about before the scan that is trusted to hold all that its process wrote.
        // Each round finds fewer new processes; those of the last round count as recording until the next call.
        const ROUNDS: usize = 8;
        for _ in 0..ROUNDS {
            for process in self.processes.iter_mut().filter(|process| process.recording) {
                process.recording = self.source.is_recording(process.id);
            }
            let known = self.processes.len();
            self.scan().with_context(|| format!("cannot read {}", self.path.display()))?;
            if self.processes.len() == known {
                break;
            }
        }
        Ok(())
    }

    fn scan(&mut self) -> Result<()> {
        let size = self.source.size()?;
        let mut buffers = Buffers::default();
        self.tail = None;
        while self.scanned < size {
            let left = size - self.scanned;
            self.source.read(self.scanned, left.min(GZIP_HEADER_LEN as u64) as usize, &mut buffers.compressed)?;
            let whole = |index: Index| if left < index.member_len.into() { Err(Error::Truncated) } else { Ok(index) };
            match Index::parse(&buffers.compressed).and_then(whole) {
                Ok(index) => {
                    self.add(Member { offset: self.scanned, index }, &mut buffers)?;
                    self.scanned += u64::from(index.member_len);
                }
                Err(error) => {
                    self.tail = Some(error);
                    break;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, member: Member, buffers: &mut Buffers) -> Result<()> {
        let id = member.index.process;
        match (member.index.kind, self.positions.get(&id)) {
            (Kind::START, None) => match self.read_start(&member, buffers) {
                Ok((header, start)) => {
                    let run_start = self.run_starts_us.entry(header.run).or_insert(u64::MAX);
                    *run_start = start.monotonic_us.min(*run_start);
                    self.positions.insert(id, self.processes.len());
                    self.processes.push(Process { id, run: header.run, start, events: Vec::new(), recording: true });
                }
                Err(error) if matches!(error.downcast_ref(), Some(Error::NewerVersion(_))) => return Err(error),
                Err(_) => _ = self.orphans.insert(id),
            },
            (Kind::EVENTS, Some(&position)) => self.processes[position].events.push(member),
            (Kind::EVENTS, None) => _ = self.orphans.insert(id),
            (Kind::SYMBOLS, _) => self.symbols.push(member),
            _ => {}
        }
        Ok(())
    }

    fn read_start(&self, member: &Member, buffers: &mut Buffers) -> Result<(Header, ProcessStart)> {
        let payload = self.read(member, buffers)?;
        Ok((payload.header, ProcessStart::decode(payload.body)?))
    }

    fn read<'a>(&self, member: &Member, buffers: &'a mut Buffers) -> Result<Payload<'a>> {
        self.source.read(member.offset, member.index.member_len as usize, &mut buffers.compressed)?;
        Ok(member.index.inflate(&buffers.compressed, &mut buffers.inflated)?)
    }

    /// The body of each member of stored symbols.
    pub fn stored_symbols(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let mut buffers = Buffers::default();
        self.symbols.iter().map(move |member| Ok(self.read(member, &mut buffers)?.body.to_vec()))
    }

    /// What is wrong with the file as a whole, a sentence each. Replay finds what is wrong inside a member.
    pub fn damage(&self) -> Vec<String> {
        let (path, at) = (self.path.display(), self.scanned);
        let mut damage = Vec::new();
        match self.tail {
            None => {}
            Some(Error::Truncated) if self.is_recording() => {}
            Some(Error::Truncated) => damage.push(format!("{path} is cut short after byte {at}")),
            Some(error) => damage.push(format!("{path} is damaged from byte {at} on: {error}")),
        }
        if !self.orphans.is_empty() {
            damage.push(format!("{path} has lost the start of {} of its processes", self.orphans.len()));
        }
        damage
    }
}
