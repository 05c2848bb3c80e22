//! Finds the members of a trace in whatever form it has, and the next one after damage.

use super::contents::{Buffers, FILE, Member, Trace, TracedProcess};
use super::flaws::Flaw;
use super::recompressed;
use super::source::GZIP_MAGIC;
use anyhow::Result;
use memchr::memmem;
use track_format::Error;
use track_format::child_exit::ChildExit;
use track_format::member::{GZIP_PREFIX, HEADER_LEN, Header, Index, Kind, MAGIC};
use track_format::note::MAX_TEXT;
use track_format::process::{Origin, ProcessStart, RunId};

/// What a file may cost in some respect: a fixed amount, and a multiple of its size. Real traces stay far below these.
struct SizeLimit(u64, u64);

impl SizeLimit {
    fn for_size(&self, size: u64) -> u64 {
        size.saturating_mul(self.1).saturating_add(self.0)
    }
}

/// The temporary file for a recompressed stream.
const SPOOLED: SizeLimit = SizeLimit(256 << 20, 64);
/// Starts and stored names, which stay in memory.
const KEPT: SizeLimit = SizeLimit(16 << 20, 64);
/// What is read and inflated of things that only look like members.
const WASTED: SizeLimit = SizeLimit(512 << 20, 8);
const CHECKED_BELOW: u32 = 4096;
const MAX_STREAMS: usize = 3;
const SEARCH_BLOCK: usize = 16 << 10;

/// One pass over one source.
struct Pass {
    source: usize,
    size: u64,
    /// The first bytes at the current offset.
    head: Vec<u8>,
    buffers: Buffers,
    /// The bytes that the latest try read and inflated.
    cost: u64,
}

impl Trace {
    /// Takes in a source's members from `offset` on, and gives the offset at which to go on when it has grown.
    pub(super) fn scan(&mut self, source: usize, mut offset: u64) -> Result<u64> {
        let size = self.sources[source].size()?;
        let mut pass = Pass { source, size, head: Vec::new(), buffers: Buffers::default(), cost: 0 };
        let mut patience = WASTED.for_size(size);
        let mut flaw: Option<Flaw> = None;
        // The compressed bytes of a broken stream are no further flaw.
        let mut in_stream = false;
        // A stored member shows its payload, which must not be taken while the trailer is still on its way.
        let mut in_member = false;
        while offset < size {
            let error = match self.take_member(&mut pass, offset, flaw.is_some()) {
                Ok(length) => {
                    if let Some(flaw) = flaw.take().filter(|_| !std::mem::take(&mut in_stream)) {
                        self.damage.add(Flaw { length: offset - flaw.offset, ..flaw });
                    }
                    offset += length;
                    continue;
                }
                Err(error) => error.downcast::<Error>()?,
            };
            // One member alone may say so by damage.
            let twice = flaw.is_some_and(|flaw| flaw.error == error);
            if matches!(error, Error::NewerVersion(_)) && twice && self.processes.is_empty() {
                return Err(error.into());
            }
            if flaw.is_none() && error == Error::NoMagic && pass.head.starts_with(&GZIP_MAGIC) {
                match self.take_stream(source, offset)? {
                    Some(true) => return Ok(size),
                    whole => in_stream = whole.is_some(),
                }
            }
            let claim = index_of(&pass.head);
            in_member = if flaw.is_none() { claim.is_ok() && !is_bare(&pass.head) } else { in_member };
            flaw.get_or_insert(Flaw { source, offset, length: 0, error, claim });
            patience = patience.saturating_sub(pass.cost + SEARCH_BLOCK as u64);
            if patience == 0 {
                self.damage.remark(format!("has too many false starts to be read past byte {offset}"));
                break;
            }
            offset = self.next_candidate(&mut pass, offset + 1, !in_member)?;
        }
        let Some(flaw) = flaw.filter(|_| !in_stream).map(|flaw| Flaw { length: size - flaw.offset, ..flaw }) else {
            return Ok(size.max(offset));
        };
        if source == FILE {
            self.damage.tail = Some(flaw);
        } else {
            self.damage.add(flaw);
        }
        Ok(flaw.offset)
    }

    /// The next offset that starts like a member or a bare payload, or else the end.
    fn next_candidate(&self, pass: &mut Pass, mut offset: u64, payloads_too: bool) -> Result<u64> {
        let block = &mut pass.buffers.compressed;
        while offset < pass.size {
            self.sources[pass.source].read(offset, SEARCH_BLOCK + GZIP_PREFIX.len(), block)?;
            let payload = memmem::find(block, &MAGIC).filter(|_| payloads_too);
            match memmem::find(block, &GZIP_PREFIX).into_iter().chain(payload).min() {
                Some(found) => return Ok(pass.size.min(offset + found as u64)),
                None => offset += SEARCH_BLOCK as u64,
            }
        }
        Ok(pass.size)
    }

    /// Reads on through another program's gzip stream, and tells whether it was whole. `None` if it is not taken.
    fn take_stream(&mut self, source: usize, offset: u64) -> Result<Option<bool>> {
        if self.streams == MAX_STREAMS {
            self.damage.remark(format!("was recompressed more than {MAX_STREAMS} times, which is the limit"));
            return Ok(None);
        }
        let limit = SPOOLED.for_size(self.sources[FILE].size()?);
        let Some(inflated) = recompressed::inflate(&self.sources[source], offset, limit)? else { return Ok(None) };
        let whole = inflated.trouble.map(|trouble| self.damage.remark(trouble)).is_none();
        self.streams += 1;
        self.sources.push(inflated.spool);
        self.scan(self.sources.len() - 1, 0)?;
        Ok(Some(whole))
    }

    /// Adds the member at `offset`, and gives its length. Only the next events of a known process go unchecked until they are read.
    fn take_member(&mut self, pass: &mut Pass, offset: u64, doubted: bool) -> Result<u64> {
        pass.cost = 0;
        let (source, left) = (&self.sources[pass.source], pass.size - offset);
        source.read(offset, left.min(HEADER_LEN as u64) as usize, &mut pass.head)?;
        let (bare, index) = (is_bare(&pass.head), index_of(&pass.head)?);
        let (member, length) =
            (Member { offset, index, source: pass.source, bare, checked: false }, u64::from(index.member_len));
        if left < length {
            return Err(Error::Truncated.into());
        }
        if !bare {
            // A member ends with its payload's length, unless it was torn and others lie where its rest should be.
            let around_end = &mut pass.buffers.compressed;
            source.read(offset + length - 4, 4 + GZIP_PREFIX.len(), around_end)?;
            let after = around_end.strip_prefix(&index.payload_len.to_le_bytes());
            let doubted = !GZIP_PREFIX.starts_with(after.ok_or(Error::Malformed("the end of a member"))?) || doubted;
            let is_next = |process: &TracedProcess| process.next_sequence == index.sequence;
            // Short members often have equal lengths, so a damaged index could lead to the end of a later one.
            let doubted = doubted || index.payload_len < CHECKED_BELOW;
            if !doubted && index.kind == Kind::EVENTS && self.process(index.process).is_some_and(is_next) {
                self.add_events(member);
                return Ok(length);
            }
        }
        pass.cost = length + u64::from(index.payload_len);
        let payload = self.read(&member, &mut pass.buffers)?;
        match (index.kind, self.process(index.process)) {
            (Kind::START, None) => {
                self.keep(index)?;
                self.add_process(member, payload.header, ProcessStart::decode(payload.body)?);
            }
            (Kind::EVENTS, None) if self.forgotten_with_journal.contains(&index.process) => {}
            (Kind::EVENTS, None) => {
                self.startless.insert(index.process);
                if index.sequence == 1 {
                    self.add_process(member, payload.header, self.stand_in_start(payload.header.run));
                    self.add_events(member);
                }
            }
            (Kind::EVENTS, Some(process)) if index.sequence >= process.next_sequence => self.add_events(member),
            (Kind::EVENTS, Some(_)) => self.replace_if_damaged(member, &mut pass.buffers),
            (Kind::CHILD_EXIT, _) => _ = self.add_exit(payload.header.run, ChildExit::decode(payload.body)?),
            (Kind::SYMBOLS, _) => {
                self.keep(index)?;
                self.symbols.push(member);
            }
            (Kind::JUMP, _) => return self.take_jump(member, payload.body),
            (Kind::FOLD, _) => self.take_fold(member, payload)?,
            (Kind::DAMAGE, _) => {
                self.damage
                    .remark(String::from_utf8_lossy(&payload.body[..payload.body.len().min(2 * MAX_TEXT)]).into());
            }
            (Kind::OMISSION, _) => {
                let text = String::from_utf8_lossy(&payload.body[..payload.body.len().min(MAX_TEXT)]);
                self.damage.remark(format!("leaves out {text}"));
            }
            _ => {}
        }
        Ok(length)
    }

    pub(super) fn keep(&mut self, index: Index) -> Result<()> {
        let kept = self.kept_bytes + u64::from(index.payload_len);
        if kept > KEPT.for_size(self.sources[FILE].size()?) {
            return Err(Error::PastLimit("the size of its commands and stored names").into());
        }
        self.kept_bytes = kept;
        Ok(())
    }

    /// A start for a process whose own start is damaged. The processes of a run share their settings.
    pub(super) fn stand_in_start(&self, run: RunId) -> ProcessStart {
        let first = self.processes.first().filter(|first| first.run == run);
        let sample_bytes = first.map_or(0, |first| first.start.sample_bytes);
        ProcessStart { origin: Origin::Attach, command: vec![b"(unknown)".into()], sample_bytes, ..Default::default() }
    }

    pub(super) fn add_process(
        &mut self,
        joined_by: Member,
        Header { run, process: id, kind, .. }: Header,
        start: ProcessStart,
    ) {
        if kind == Kind::START {
            let run_start = self.run_starts_us.entry(run).or_insert(u64::MAX);
            *run_start = start.monotonic_us.min(*run_start);
        }
        self.positions.insert(id, self.processes.len());
        self.latest_by_pid.insert((run, start.pid), self.processes.len());
        self.processes.push(TracedProcess {
            id,
            run,
            start,
            events: Vec::new(),
            fold: None,
            has_repeats: false,
            awaits_journal: false,
            joined_by,
            recording: true,
            exit: None,
            number: self.process_count,
            forgotten_members: 0,
            next_sequence: 1,
        });
        self.process_count += 1;
    }

    /// A second member with a number is usually a copy: two readers may each have folded the same journal in.
    /// But the first went unchecked, and may be another process's whose index is damaged.
    fn replace_if_damaged(&mut self, sound: Member, buffers: &mut Buffers) {
        let process = self.positions[&sound.index.process];
        self.processes[process].has_repeats = true;
        let events = &self.processes[process].events;
        if let Some(first) = events.get((sound.index.sequence as usize).wrapping_sub(1))
            && first.index.sequence == sound.index.sequence
            && !first.checked
        {
            let kept = if self.read(first, buffers).is_ok() { *first } else { sound };
            self.processes[process].events[sound.index.sequence as usize - 1] = Member { checked: true, ..kept };
        }
    }

    fn add_events(&mut self, member: Member) {
        let process = &mut self.processes[self.positions[&member.index.process]];
        if member.index.sequence == process.next_sequence {
            process.next_sequence = process.next_sequence.saturating_add(1);
        }
        process.events.push(member);
    }
}

fn is_bare(head: &[u8]) -> bool {
    head.first() == MAGIC.first()
}

fn index_of(head: &[u8]) -> Result<Index, Error> {
    if !is_bare(head) {
        return Index::parse(head);
    }
    let (Header { process, sequence, kind, .. }, length) = Header::peek(head)?;
    Ok(Index { member_len: length as u32, payload_len: length as u32, process, sequence, kind })
}
