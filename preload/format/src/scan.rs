//! A scan: the words of a process's memory that look like pointers, and where its roots are, at one instant.
//!
//! A scan is a series of [`ScanNote`]s of thread 0, among the process's events, in this order:
//!
//! 1. `Begin`, whose place among the events is the instant. A scan on request has its `Mark` note right after it.
//! 2. `Module`, `Thread`, `Root` and `Registers`. A module or thread comes before the notes that name it.
//! 3. `Words`, at ascending locations over the whole scan.
//! 4. `End`.
//!
//! `Missing` may come anywhere between the first and the last, as may `Pages` and, after it, `Mapping`, `Ranges` and
//! `Heap`. The process runs on meanwhile, so **later events lie between these notes**: the words describe the blocks
//! that were live at `Begin`. Scans never overlap. One that has no `End` before the next `Begin`, or before the events
//! stop, was cut short. A scan at exit precedes the `End` note.
//!
//! The recorder knows no blocks. It stores the words of all writable memory, freed and dead parts included, and leaves
//! these rules to the reader:
//!
//! - A word in a [`ScanNote::Root`] is a root, a word in a live block is an edge, and any other means nothing.
//! - The live blocks of the mmap heap are roots, as are the blocks that the loader allocated: those whose innermost
//!   frame is in the module with `is_loader`.
//! - A `realloc` that has begun but not ended at `Begin` holds both its old block and its new one. The event that names
//!   the new one comes after `Begin`, and perhaps after the words in it.

use crate::Error;
use crate::columns::{ColumnReader, after_step, step};
use crate::event::ModuleId;
use crate::note::Module;
use serde::{Deserialize, Serialize};

/// A part of a scan. Variants are only ever appended, here and in the enums below, and a reader skips a note with one
/// that it does not know. Threads are named by the kernel's ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ScanNote<'a> {
    /// The instant. `cleared` says that the start of each new block was cleared, so that it held no stale pointer.
    Begin { trigger: Trigger, time_us: u64, label: &'a [u8], cleared: bool },
    /// The scan is over. It is whole if `failure` is `None` and the reader has met `words` words in `Words` notes.
    /// `pause_us` is how long the program's threads were stopped.
    End { failure: Option<Obstacle>, words: u64, pause_us: u64, time_us: u64 },
    /// A scan was due and was not begun.
    Skipped { trigger: Trigger, why: Obstacle, time_us: u64 },
    /// A loaded module. Every one is listed, since a word may point at its vtables. **Its id holds within this scan
    /// only**, and is unrelated to those of frames.
    Module {
        #[serde(borrow)]
        module: Module<'a>,
        is_loader: bool,
    },
    /// A live thread of the program. It may never have allocated.
    Thread { tid: u32, name: &'a [u8] },
    /// The words from `start` up to `end` are roots. Roots come in any order, do not overlap each other, and may lie
    /// inside a block, as a stack that the program allocated does.
    Root { start: u64, end: u64, kind: RootKind },
    /// The pointers in a thread's registers, which are roots. Their locations mean nothing. There may be several.
    Registers {
        tid: u32,
        #[serde(borrow)]
        words: Words<'a>,
    },
    /// Aligned words that point into writable memory, or into a module's data.
    Words(#[serde(borrow)] Words<'a>),
    /// Something that may hold pointers was not read, so a block that seems lost may not be.
    Missing { what: Missing, why: Obstacle },
    /// The scan tells which pages are resident. Where threads run on, that is as of just before the instant.
    Pages { page_bytes: u64, has_glibc_malloc: bool },
    /// A mapping that has pages, with the kernel's own count of them. Mappings ascend.
    Mapping { start: u64, end: u64, kind: MappingKind, resident_bytes: u64, swapped_bytes: u64 },
    /// Ranges of addresses, each as a word at its start whose value is its end. Those of one kind ascend.
    Ranges {
        kind: RangeKind,
        #[serde(borrow)]
        ranges: Words<'a>,
    },
    /// A heap of glibc's `malloc`. Heaps ascend. `arena` is 0 for the main one, and an arena's last heap has its top.
    Heap { start: u64, end: u64, arena: u64, is_last: bool },
}

/// The nature of a mapping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MappingKind {
    Anonymous,
    /// The memory below the program break.
    Break,
    /// The first thread's stack.
    Stack,
    /// A file, shared memory, a device, or code of the kernel's.
    File,
    Recorder,
}

/// The nature of a set of ranges.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RangeKind {
    /// Resident pages that the process may have written. Those of files are otherwise only counted, in their mapping.
    Resident,
    Recorder,
    /// What a replacement for `malloc` has mapped for itself, at any time so far.
    Allocator,
    /// The stacks, thread-locals and control blocks of threads, running or not.
    Stack,
    /// The chunks that glibc marks as free, which leaves out those in a thread's cache or a fast bin.
    FreeChunk,
    /// Some of the chunks that glibc has mapped one by one.
    MappedChunk,
    /// Its threads' caches, and the free chunks in them.
    CachedChunk,
}

/// The occasion of a scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Trigger {
    /// The process is exiting, and its handlers and destructors have run.
    Exit,
    /// `tracker ctl` asked.
    Command,
    /// The program called `track_scan`.
    Call,
}

/// The nature of a range of roots.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RootKind {
    /// A module's writable data. A location less the module's bias is an address in its file.
    Data { module: ModuleId },
    /// As `Data`, for the module of glibc's `malloc`. Its arena points at chunk headers, which overlap the block before
    /// them. So ignore a value that is a multiple of 16 and lies in the last 8 bytes of a block, past its start.
    MallocData { module: ModuleId },
    /// The part of a thread's stack that is in use.
    Stack { tid: u32 },
    /// A thread's copy of a module's thread-locals. The range's start is `offset` bytes into the module's TLS segment.
    Tls { tid: u32, module: ModuleId, offset: u64 },
    /// A thread's control block, which holds the values of its pthread keys.
    ControlBlock { tid: u32 },
    /// The arrays of the environment and the arguments.
    Environ,
    /// Memory that the program mapped for itself. Ignore a word of it that lies in a live block of any heap but mmap.
    Mapping,
}

/// A part of the process that a scan lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Missing {
    /// A thread's registers. The thread was not stopped either, but its stack and thread-locals were read.
    Registers { tid: u32 },
    /// A thread's registers, stack and thread-locals. An id of 0 stands for threads that could not be listed.
    Thread { tid: u32 },
    /// A range of memory. It matters only if it overlaps a root or a live block.
    Memory { start: u64, end: u64 },
}

/// The reason why a scan, or a part of one, was not made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Obstacle {
    Seccomp,
    TooLarge,
    Debugger,
    Sampled,
    Paused,
    Attached,
    NoPtrace,
    NoFork,
    NoProc,
    NoMemory,
    NoDiskSpace,
    Unreadable,
    NotInherited,
    Unresponsive,
    Interrupted,
    AbruptExit,
    Unsupported,
}

impl Obstacle {
    /// Gives the reason as a clause that can follow "because".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Seccomp => "a seccomp filter might forbid the scan's system calls",
            Self::TooLarge => "the process has too much memory to scan unasked",
            Self::Debugger => "a debugger is attached",
            Self::Sampled => "the recording is sampled",
            Self::Paused => "the recording was paused",
            Self::Attached => "the recording began after the program did",
            Self::NoPtrace => "ptrace was refused",
            Self::NoFork => "no process could be started",
            Self::NoProc => "/proc could not be read",
            Self::NoMemory => "memory was short",
            Self::NoDiskSpace => "the trace had too little room",
            Self::Unreadable => "the memory could not be read",
            Self::NotInherited => "the memory is kept from forked processes",
            Self::Unresponsive => "a thread did not stop in time",
            Self::Interrupted => "the scan was interrupted",
            Self::AbruptExit => "the process ended without running its exit handlers",
            Self::Unsupported => "the C library's threads or modules could not be examined",
        }
    }
}

/// A pointer, and the address at which it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Word {
    pub location: u64,
    pub value: u64,
}

/// Encoded words, which need no other note. A [`WordEncoder`] makes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Words<'a>(&'a [u8]);

impl Serialize for Words<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a> Words<'a> {
    /// Decodes the words. An error is the last item.
    pub fn iter(self) -> impl Iterator<Item = Result<Word, Error>> + 'a {
        let mut input = ColumnReader(self.0);
        let mut context = Context::default();
        std::iter::from_fn(move || {
            if input.0.is_empty() {
                return None;
            }
            let word = context.decode(&mut input);
            if word.is_err() {
                input.0 = &[];
            }
            Some(word)
        })
    }
}

/// The numbers that a word is encoded against.
#[derive(Default)]
struct Context {
    location: u64,
    /// The last value that was not given relative to its own location.
    far_value: u64,
}

impl Context {
    #[inline]
    fn decode(&mut self, input: &mut ColumnReader) -> Result<Word, Error> {
        let head = input.number()?;
        let distance = (head >> 1).checked_mul(8);
        self.location = distance.and_then(|it| self.location.checked_add(it)).ok_or(Error::Malformed("a scan"))?;
        if head & 1 == 0 {
            return Ok(Word { location: self.location, value: after_step(self.location, input.number()?) });
        }
        self.far_value = after_step(self.far_value, input.number()?);
        Ok(Word { location: self.location, value: self.far_value })
    }
}

/// An encoder of words into a buffer that the caller owns. It never allocates.
pub struct WordEncoder<'a> {
    buffer: &'a mut [u8],
    used: usize,
    context: Context,
}

impl<'a> WordEncoder<'a> {
    /// The most bytes that a word takes.
    pub const MAX_WORD_LEN: usize = 20;
    /// The distance within which a value is given relative to its own location.
    const NEAR: u64 = 1 << 13;

    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, used: 0, context: Context::default() }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.buffer.len() - self.used < Self::MAX_WORD_LEN
    }

    pub fn is_empty(&self) -> bool {
        self.used == 0
    }

    /// Adds a word. Its location is a multiple of 8 and not below the last one.
    ///
    /// # Panics
    /// It may if the encoder [is full](Self::is_full).
    #[inline]
    pub fn push(&mut self, location: u64, value: u64) {
        let is_far = value.abs_diff(location) >= Self::NEAR;
        self.put((location.wrapping_sub(self.context.location) / 8) << 1 | u64::from(is_far));
        self.context.location = location;
        let base = if is_far { std::mem::replace(&mut self.context.far_value, value) } else { location };
        self.put(step(base, value));
    }

    #[inline]
    fn put(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.buffer[self.used] = number as u8 | 0x80;
            self.used += 1;
            number >>= 7;
        }
        self.buffer[self.used] = number as u8;
        self.used += 1;
    }

    /// Gives the words so far, and starts afresh.
    pub fn take(&mut self) -> Words<'_> {
        self.context = Context::default();
        Words(&self.buffer[..std::mem::take(&mut self.used)])
    }
}
