//! Reads the members that folding makes.

use super::contents::{Buffers, FILE, Fold, Member, Trace, TracedProcess};
use crate::folded::{self, Field};
use anyhow::Result;
use track_format::Error;
use track_format::child_exit::ChildExit;
use track_format::member::{Effort, Framer, Header, Index, Kind, Payload};
use track_format::process::{ProcessStart, RunId};

/// The body of a member of the kind [`Kind::JUMP`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Jump {
    /// In a file's first member, a number that changes whenever members move.
    pub generation: u64,
    /// The offset of the next member, or 0 if that follows as usual.
    pub target: u64,
}

impl Jump {
    /// The length of its member, which is never compressed.
    pub const LEN: u64 = 120;

    pub fn member(self, run: RunId) -> Vec<u8> {
        let header = Header { kind: Kind::JUMP, run, process: 0, sequence: 0, watermark: 0 };
        let (body, mut member) = ([self.generation, self.target].map(u64::to_le_bytes), Vec::new());
        Framer::default().frame(&header, &[body.as_flattened()], Effort::Store, &mut member);
        member
    }

    fn decode(body: &[u8]) -> Result<Self, Error> {
        let &[generation, target, ..] = body.as_chunks().0 else { return Err(Error::Malformed("a jump")) };
        Ok(Self { generation: u64::from_le_bytes(generation), target: u64::from_le_bytes(target) })
    }

    /// The jump that a file begins with, if it does.
    pub fn at_start(head: &[u8]) -> Option<Self> {
        let index = Index::parse(head).ok().filter(|index| index.kind == Kind::JUMP)?;
        Self::decode(index.inflate(head, &mut Vec::new()).ok()?.body).ok()
    }
}

impl Trace {
    /// Gives the distance from a jump to the next member.
    pub(super) fn take_jump(&self, member: Member, body: &[u8]) -> Result<u64> {
        let mut end = member.offset + u64::from(member.index.member_len);
        match Jump::decode(body)?.target {
            0 => {}
            target if target >= end && member.source == FILE && !member.bare => return Ok(target - member.offset),
            _ => return Err(Error::Malformed("a jump").into()),
        }
        // A fold that was killed may have lengthened the file, and written nothing there.
        let mut block = Vec::new();
        loop {
            self.sources[member.source].read(end, 16 << 10, &mut block)?;
            let zeros = block.iter().take_while(|&&byte| byte == 0).count();
            end += zeros as u64;
            if zeros < block.len() || block.is_empty() {
                return Ok(end - member.offset);
            }
        }
    }

    pub(super) fn take_fold(&mut self, member: Member, Payload { header, mut body }: Payload) -> Result<()> {
        if let Some(&position) = self.positions.get(&header.process) {
            let fold = self.processes[position].fold.as_mut();
            if let Some(fold) = fold.filter(|fold| header.sequence as usize == fold.parts.len() + 1) {
                fold.parts.push(member);
            }
            return Ok(());
        }
        if header.sequence != 0 {
            self.damage.remark("has lost the head of a process's folded events".to_owned());
            return Ok(());
        }
        self.keep(member.index)?;
        let head = folded::Head::take(&mut body).ok_or(Error::Malformed("the head of a fold"))?;
        if head.start.is_empty() {
            self.startless.insert(header.process);
            self.add_process(member, header, self.stand_in_start(header.run));
        } else {
            self.add_process(member, Header { kind: Kind::START, ..header }, ProcessStart::decode(&head.start)?);
        }
        self.settled.extend(head.is_over.then_some(header.process));
        let process = &mut self.processes[self.positions[&header.process]];
        process.recording = !head.is_over;
        process.next_sequence = head.next_sequence;
        process.exit = head.killed.map(|killed| ChildExit::new(process.start.pid, process.start.parent_pid, killed));
        process.fold = Some(Box::new(Fold { head, parts: Vec::new() }));
        Ok(())
    }

    /// The contents of a fold; `None` if it is damaged.
    pub(crate) fn read_fold(&self, fold: &Fold) -> Option<folded::Process> {
        let (mut bytes, mut buffers) = (Vec::new(), Buffers::default());
        for part in fold.parts.get(..fold.head.parts as usize)? {
            bytes.extend_from_slice(self.read(part, &mut buffers).ok()?.body);
        }
        folded::Process::take(&mut bytes.as_slice())
    }

    /// The body of a process's start; empty if that was lost.
    pub(super) fn start_body(&self, process: &TracedProcess) -> Result<Vec<u8>> {
        Ok(match &process.fold {
            Some(fold) => fold.head.start.to_vec(),
            None if process.joined_by.index.kind != Kind::START => Vec::new(),
            None => self.read(&process.joined_by, &mut Buffers::default())?.body.to_vec(),
        })
    }
}

impl TracedProcess {
    /// The number of its first member of events that is not folded.
    pub(super) fn first_sequence(&self) -> u32 {
        self.fold.as_ref().map_or(1, |fold| fold.head.next_sequence)
    }
}
