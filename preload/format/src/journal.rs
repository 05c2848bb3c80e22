//! The journal: a file of fixed-size slots that the recorder maps, so that what it had not yet written out survives
//! the process. A slot is a [`header`] or a [`chunk`] of raw [`record`]s. All of it is little-endian 64-bit words.

#[doc(hidden)]
pub use crate::aliases::journal::*;
use crate::process::ProcessId;

pub const SLOT_BYTES: usize = 32 << 10;
pub const SLOT_WORDS: usize = SLOT_BYTES / 8;

/// Gives what follows the trace's own name in the name of the journal that this process creates. A forked child that
/// can create nothing uses slots in an ancestor's.
pub fn file_suffix(process: ProcessId) -> String {
    format!(".{process:016x}{EXTENSION}")
}

/// Gives the trace's name and the creator, if this is the name of a journal.
pub fn split_file_name(name: &[u8]) -> Option<(&[u8], ProcessId)> {
    let (trace, suffix) = name.split_at(name.len().checked_sub(file_suffix(0).len())?);
    let creator = u64::from_str_radix(str::from_utf8(&suffix[1..17]).ok()?, 16).ok()?;
    (file_suffix(creator).as_bytes() == suffix).then_some((trace, creator))
}

pub const EXTENSION: &str = ".journal";

/// The word positions in a journal header, the one slot that describes a process. A journal starts with its creator's.
pub mod header {
    pub const MAGIC: u64 = u64::from_le_bytes(*b"trkledg1");
    pub const PROCESS: usize = 1;
    pub const RUN: usize = 2;
    /// How many of the process's members are known to be in the trace.
    pub const MEMBERS_WRITTEN: usize = 3;
    /// A flag that is not 0 once events have gone anywhere but into this journal or the trace.
    pub const LOSSY: usize = 4;
    /// The number of processes that use the file, and then of the slots that they have claimed. Only the first slot has
    /// these.
    pub const USERS: usize = 5;
    pub const SLOTS_CLAIMED: usize = 6;
    /// The highest of the ticks so far, and then the four fields of the latest.
    pub const PEAK_RSS_KIB: usize = 7;
    pub const TICK: usize = 8;
    /// The pid, until the process stops using the journal.
    pub const PID: usize = 12;
    /// A hash of the host's name if the process holds its lock on the trace for life, or else 0.
    pub const LOCKED_ON: usize = 13;
    /// One more than the trace's size before an append whose members are not yet counted as written, or else 0.
    pub const APPENDING_AT: usize = 14;
    /// The time of an unwritten tick that comes before all unwritten events, or 0.
    pub const QUIET_UNTIL: usize = 15;
}

/// The word positions in a slot of records.
pub mod chunk {
    #[doc(hidden)]
    pub use crate::aliases::chunk::*;

    pub const MAGIC: u64 = u64::from_le_bytes(*b"trkchnk1");
    pub const PROCESS: usize = 1;
    /// The chunks of one buffer form one sequence of records, in the order of their serial numbers.
    pub const BUFFER: usize = 2;
    pub const SERIAL: usize = 3;
    /// How many words of records are whole.
    pub const COMMITTED: usize = 4;
    /// A [`super::Progress`].
    pub const PROGRESS: usize = 5;
    pub const RECORDS: usize = 8;
    pub const CAPACITY: usize = super::SLOT_WORDS - RECORDS;
}

/// How much of a chunk is in the trace. It is stored before each write, so it holds wherever the process dies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Progress {
    pub sequence: u32,
    /// The number of words that are in the trace without the member of that sequence number.
    pub before: u16,
    /// The number of words that are in the trace with that member.
    pub after: u16,
}

impl Progress {
    pub fn to_word(self) -> u64 {
        u64::from(self.sequence) << 32 | u64::from(self.before) << 16 | u64::from(self.after)
    }

    pub fn from_word(word: u64) -> Self {
        Self { sequence: (word >> 32) as u32, before: (word >> 16) as u16, after: word as u16 }
    }
}

/// The raw records, made to be cheap to append. The first word has a tag in its low byte and a value above it.
pub mod record {
    /// The value is the stamp of the records that follow.
    pub const STAMP: u8 = 1;
    /// The value is the thread of the records that follow.
    pub const THREAD: u8 = 2;
    /// The value is the address. Then a [`shape`] and its new frames.
    pub const ALLOC: u8 = 3;
    pub const REALLOC: u8 = 4;
    /// The value is the address.
    pub const FREE: u8 = 5;
    pub const REALLOC_BEGIN: u8 = 6;
    pub const REALLOC_FREED: u8 = 7;
    pub const REALLOC_FAILED: u8 = 8;
    /// The value is the heap. Then the address, the size, a [`shape`] with no size, and its new frames.
    pub const HEAP_ALLOC: u8 = 9;
    pub const WIDE_REALLOC: u8 = 10;
    /// The value is the heap. Then the address.
    pub const HEAP_FREE: u8 = 11;
    /// The value is a length in bytes. Then an encoded note, padded to whole words.
    pub const NOTE: u8 = 12;
    /// The value is a number, by which the rest of the chunk may name the buffer's previous stack.
    pub const REMEMBER: u8 = 13;
    /// The value is a time that has come, in microseconds since the process's time 0.
    pub const TIME: u8 = 14;

    pub const REMEMBERED_STACKS: usize = 1024;
    /// The mark of a stack that is given by number. A [`shape`] that keeps this many frames names a remembered stack in
    /// place of its count of new ones. The buffer's previous stack stays as it was.
    pub const REMEMBERED: usize = 0xfff;

    /// The most frames in a stack, not counting the mark of a cut.
    pub const MAX_DEPTH: usize = 2048;
    pub const MAX_VALUE: u64 = u64::MAX >> 8;
    pub const MAX_SHAPE_SIZE: u64 = u64::MAX >> 24;

    #[inline]
    pub const fn head(tag: u8, value: u64) -> u64 {
        value << 8 | tag as u64
    }

    /// Packs a block's size and how its stack differs from the previous one into a word. The stack is the `kept`
    /// outermost frames of the buffer's previous one, then `new` frames, outermost first. A chunk's first stack keeps
    /// none.
    #[inline]
    pub const fn shape(size: u64, kept: usize, new: usize) -> u64 {
        size << 24 | (kept as u64) << 12 | new as u64
    }

    #[inline]
    pub(crate) const fn split_shape(shape: u64) -> (u64, usize, usize) {
        (shape >> 24, (shape >> 12 & 0xfff) as usize, (shape & 0xfff) as usize)
    }
}
