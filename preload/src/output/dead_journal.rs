//! Reading what a dead process has left in a journal, as the members that it would have written.

use crate::base::sys::descriptors::File;
use rustix::fs::{self, FallocateFlags, SeekFrom};
use rustix::io::{Errno, pread};
use track_format::journal::{SLOT_BYTES, chunk, header};
use track_format::member::{GZIP_HEADER_LEN, Index, Kind};
use track_format::process::ProcessId;
use track_format::recover::{is_recovered, recover};
use track_format::unpack::Batch;

crate::base::sys::seccomp::system_calls![SYS_fallocate, SYS_fstat, SYS_lseek, SYS_pread64];

const HEAD_WORDS: usize = 16;

/// A slot of a journal file, and its first words.
pub struct Slot {
    offset: u64,
    pub words: [u64; HEAD_WORDS],
}

impl Slot {
    pub fn is_header(&self) -> bool {
        self.words[0] == header::MAGIC
    }

    pub fn process(&self) -> ProcessId {
        self.words[header::PROCESS]
    }

    /// Gives how many of its bytes recovery reads.
    fn used_bytes(&self) -> usize {
        let words = match self.words[0] {
            header::MAGIC => HEAD_WORDS,
            chunk::MAGIC => chunk::RECORDS + self.words[chunk::COMMITTED].min(chunk::CAPACITY as u64) as usize,
            _ => 0,
        };
        words * 8
    }
}

fn read_exactly(file: &File, bytes: &mut [u8], offset: u64) -> Option<()> {
    (pread(file, &mut *bytes, offset).ok()? == bytes.len()).then_some(())
}

/// Lists a journal's slots, less those in holes.
pub fn slots(journal: &File) -> Option<Vec<Slot>> {
    let (size, mut offset, mut slots) = (fs::fstat(journal).ok()?.st_size as u64, 0, Vec::new());
    loop {
        offset = match fs::seek(journal, SeekFrom::Data(offset)) {
            Ok(data) => data - data % SLOT_BYTES as u64,
            Err(Errno::NXIO) => size,
            Err(_) => offset,
        };
        if offset >= size {
            return Some(slots);
        }
        let mut head = [[0; 8]; HEAD_WORDS];
        read_exactly(journal, head.as_flattened_mut(), offset)?;
        slots.push(Slot { offset, words: head.map(u64::from_le_bytes) });
        offset += SLOT_BYTES as u64;
    }
}

/// Makes the members that the trace lacks of the dead process with the header `own`. The result is `None` if that cannot
/// be told for sure.
pub fn missing_members(trace: &File, journal: &File, slots: &[Slot], own: &Slot) -> Option<Vec<u8>> {
    let written = own.words[header::MEMBERS_WRITTEN] as u32;
    let next_sequence = match own.words[header::APPENDING_AT].checked_sub(1) {
        Some(offset) => next_sequence_in(trace, offset, own.process(), written)?,
        None => written,
    };
    // It died before its start was written, so the trace does not know of it.
    if next_sequence == 0 {
        return Some(Vec::new());
    }
    let is_used = |slot: &&Slot| slot.process() == own.process() && slot.used_bytes() > chunk::RECORDS * 8;
    let used: Vec<_> = slots.iter().filter(is_used).collect();
    let mut copy = vec![0; used.len() * SLOT_BYTES];
    for (slot, to) in used.into_iter().zip(copy.chunks_mut(SLOT_BYTES)) {
        read_exactly(journal, &mut to[..slot.used_bytes()], slot.offset)?;
    }
    recover(&copy, own.process(), next_sequence).ok()
}

/// Counts on from `next` over the members that a process wrote at or after `offset`. A torn member gives `None`.
fn next_sequence_in(trace: &File, mut offset: u64, process: ProcessId, mut next: u32) -> Option<u32> {
    let size = fs::fstat(trace).ok()?.st_size as u64;
    while offset < size {
        let mut head = [0; GZIP_HEADER_LEN];
        read_exactly(trace, &mut head, offset)?;
        let index = Index::parse(&head).ok()?;
        if (index.process, index.sequence) == (process, next) && matches!(index.kind, Kind::START | Kind::EVENTS) {
            let (mut member, mut inflated) = (vec![0; index.member_len as usize], Vec::new());
            read_exactly(trace, &mut member, offset)?;
            let body = index.inflate(&member, &mut inflated).ok()?.body;
            // Another has recovered it already. The same members come out again, and readers skip repeats.
            if index.kind == Kind::EVENTS && is_recovered(&Batch::decode(body).ok()?) {
                return Some(next);
            }
            next += 1;
        }
        offset += u64::from(index.member_len);
    }
    (offset == size).then_some(next)
}

/// Gives the disk back the slots of a guest with the header `own`, which has `first_slots` in a row.
pub fn erase(journal: &File, slots: &[Slot], own: &Slot, first_slots: usize) {
    let punch = |slot: &Slot, count: usize| {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fs::fallocate(journal, hole, slot.offset, (count * SLOT_BYTES) as u64)
    };
    // The header goes first, so that a reader who still finds it has read whole chunks.
    let _ = punch(own, 1).and_then(|()| punch(own, first_slots));
    for slot in slots.iter().filter(|slot| slot.process() == own.process()) {
        let _ = punch(slot, 1);
    }
}
