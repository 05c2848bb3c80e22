//! Makes the members of a folded trace.

use super::contents::{Buffers, FILE, Member, Trace, TracedProcess};
use super::folds::Jump;
use super::journal::Journal;
use super::recovery::UNRECOVERED;
use crate::folded::{self, Field};
use anyhow::{Context, Result};
use hashbrown::HashSet;
use std::path::PathBuf;
use track_format::member::{Effort, Framer, Header, Kind};
use track_format::process::{ProcessId, ProcessStart, RunId};

/// The most bytes of a fold in one member.
const PART_BYTES: usize = 8 << 20;

/// The offset in the file before which members are folded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut(pub(super) u64);

impl Cut {
    pub const ALL: Self = Self(u64::MAX);

    fn has(self, member: &Member) -> bool {
        member.source != FILE || member.offset < self.0
    }

    /// The members of a process that are to be folded, and whether it will have no others. `None` if it starts later.
    pub fn share_of(self, process: &TracedProcess) -> Option<(&[Member], bool)> {
        let count = process.events.iter().take_while(|member| self.has(member)).count();
        let is_over = !process.recording && !process.awaits_journal && count == process.events.len();
        self.has(&process.joined_by).then(|| (&process.events[..count], is_over))
    }
}

/// Makes the members that take the place of those before a cut.
pub(crate) struct ImageMaker<'a> {
    trace: &'a Trace,
    cut: Cut,
    framer: Framer,
}

impl Trace {
    /// The cut that leaves at most so many of the latest bytes as they are.
    pub(crate) fn cut_leaving(&self, bytes: u64) -> Cut {
        let members = self.processes.iter().flat_map(|process| &process.events).filter(|it| it.source == FILE);
        let offsets =
            members.map(|member| member.offset).filter(|&offset| offset.saturating_add(bytes) >= self.scanned);
        Cut(offsets.fold(self.scanned, u64::min))
    }

    pub(crate) fn image_maker(&self, cut: Cut) -> ImageMaker<'_> {
        ImageMaker { trace: self, cut, framer: Framer::default() }
    }

    pub(super) fn first_run(&self) -> Result<RunId> {
        Ok(self.processes.first().context("it has no process")?.run)
    }

    /// The processes that a journal is named after or has slots of, and those whose journals were just taken in. Members of
    /// these may come after any cut.
    pub(crate) fn processes_in_journals(&self) -> HashSet<ProcessId> {
        let is_recovered = |it: &&TracedProcess| it.has_repeats || it.events.iter().any(|member| member.source != FILE);
        let mut processes: HashSet<_> = self.processes.iter().filter(is_recovered).map(|process| process.id).collect();
        for journal in
            Journal::beside(&self.path).iter().flatten().filter(|journal| self.process(journal.creator).is_some())
        {
            processes.insert(journal.creator);
            processes.extend(journal.open().into_iter().flat_map(|contents| contents.headers.into_keys()));
        }
        processes
    }

    /// The journals that a file with all of this trace's events does not need.
    pub(crate) fn spent_journals(&self) -> Vec<PathBuf> {
        Journal::beside(&self.path)
            .into_iter()
            .flatten()
            .filter(|journal| self.is_spent(journal))
            .map(|it| it.path)
            .collect()
    }
}

impl ImageMaker<'_> {
    /// The first member of a file that is written whole.
    pub fn first_member(&self) -> Result<Vec<u8>> {
        Ok(Jump { generation: self.trace.generation.wrapping_add(1), target: 0 }.member(self.trace.first_run()?))
    }

    /// The members of one process's fold. Merged processes have a `start` of their own.
    pub fn process(
        &mut self,
        process: &TracedProcess,
        start: Option<&ProcessStart>,
        stored: &folded::Process,
    ) -> Result<Vec<u8>> {
        let (members, is_over) = self.cut.share_of(process).context("a process starts after the fold")?;
        let mut start_body = self.trace.start_body(process)?;
        if let Some(start) = start {
            start_body.splice(..process.start.encode().len().min(start_body.len()), start.encode());
        }
        let (body, last) = (stored.to_bytes(), members.iter().map(|member| member.index.sequence).max());
        let head = folded::Head {
            start: start_body.into(),
            parts: body.len().div_ceil(PART_BYTES) as u32,
            next_sequence: last.map_or(process.first_sequence(), |last| last.saturating_add(1)),
            is_over,
            killed: process.exit.filter(|_| start.is_none()).map(|exit| exit.killed),
        };
        let (head, mut out) = (head.to_bytes(), Vec::new());
        for (sequence, part) in (0..).zip(std::iter::once(head.as_slice()).chain(body.chunks(PART_BYTES))) {
            let header = Header { kind: Kind::FOLD, run: process.run, process: process.id, sequence, watermark: 0 };
            self.framer.frame(&header, &[part], Effort::Thorough, &mut out);
        }
        Ok(out)
    }

    /// The members that belong to no process: what is wrong with the file, its stored symbols, and these further ones.
    pub fn others(&mut self, more_symbols: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        let (trace, mut out) = (self.trace, Vec::new());
        let header = Header { kind: Kind::DAMAGE, run: trace.first_run()?, process: 0, sequence: 0, watermark: 0 };
        // A file that is folded in place keeps its marks.
        let shortfall = trace.shortfall.clone().filter(|_| self.cut.0 == Cut::ALL.0);
        // A journal may be readable later. While it is not, each reader finds that out again.
        let remarks = trace.damage.remarks.iter().filter(|remark| !remark.starts_with(UNRECOVERED)).cloned();
        for remark in remarks.chain(shortfall).chain(trace.flaws_before(self.cut.0)) {
            self.framer.frame(&header, &[remark.as_bytes()], Effort::Store, &mut out);
        }
        let (mut buffers, mut written) = (Buffers::default(), HashSet::new());
        let stored = trace.symbols.iter().filter(|member| self.cut.has(member));
        let stored = stored.map(|member| trace.read(member, &mut buffers).map(|payload| payload.body.to_vec()));
        for body in stored.chain(more_symbols.into_iter().map(Ok)) {
            let body = body?;
            if !written.contains(&body) {
                self.framer.frame(&Header { kind: Kind::SYMBOLS, ..header }, &[&body], Effort::Thorough, &mut out);
                written.insert(body);
            }
        }
        Ok(out)
    }
}
