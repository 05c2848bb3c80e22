//! What a process did, in the one order that all its threads agree on.

/// A heap, numbered within its process. [`crate::note::Note::HeapCreated`] names those past the built-in ones.
pub type HeapId = u32;
pub const MALLOC_HEAP: HeapId = 0;
pub const MMAP_HEAP: HeapId = 1;

/// A thread, numbered from 1 within its process. Numbers are never reused; 0 is the recorder itself.
pub type ThreadId = u32;

/// A node of the stack table. The stack is the path from it, innermost, to [`EMPTY_STACK`].
pub type StackId = u32;
pub const EMPTY_STACK: StackId = 0;

/// A module, numbered from 1 within its process by [`crate::note::Note::Module`].
pub type ModuleId = u16;
pub const NO_MODULE: ModuleId = 0;

/// A code address in a module. It lies inside the call instruction, so it is looked up as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Frame(pub u64);

impl Frame {
    const ADDRESS_BITS: u32 = 48;
    /// The outermost frame of a stack that was cut at the depth limit.
    pub const CUT: Self = Self(1);
    /// The outermost frame of a stack whose next frame could not be found.
    pub const BROKEN: Self = Self(2);
    /// The module id of [`Self::numbered`] frames, which the recorder gives to no module.
    pub const NUMBERED: ModuleId = ModuleId::MAX;

    /// Makes a frame that has a number in place of an address. A [`crate::named_frame::NamedFrame`] tells what it is.
    #[inline]
    pub const fn numbered(number: u64) -> Self {
        Self::new(Self::NUMBERED, number)
    }

    #[inline]
    pub const fn new(module: ModuleId, address: u64) -> Self {
        Self((module as u64) << Self::ADDRESS_BITS | Self(address).address())
    }

    pub const fn module(self) -> ModuleId {
        (self.0 >> Self::ADDRESS_BITS) as ModuleId
    }

    /// Gives the run-time address. Less the module's bias, it is the address in the ELF file.
    #[inline]
    pub const fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }
}

/// One entry of the stack table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    /// The caller's node, always numbered below this one.
    pub parent: StackId,
    /// A position in the table's list of frames.
    pub frame: u32,
}

/// A reading of the clock and of resident memory. Events happened after the tick before them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Tick {
    /// The time since the process started recording.
    pub time_us: u64,
    /// The whole process, recorder included; 0 if it could not be read.
    pub rss_kib: u64,
    /// The part of `rss_kib` that files or shared memory back, less the recorder's journal.
    pub file_kib: u64,
    /// An estimate of the part of `rss_kib` that is the recorder's own.
    pub recorder_kib: u64,
}

/// One step of a process. Every member starts on thread 0 and [`MALLOC_HEAP`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The events that follow are this thread's.
    Thread(ThreadId),
    /// The allocations and frees that follow are in this heap.
    Heap(HeapId),
    Alloc {
        address: u64,
        size: u64,
        stack: StackId,
    },
    Free {
        address: u64,
    },
    /// The thread passes this block to `realloc`. From here on another thread may be given its address.
    /// The thread's next `Realloc`, `ReallocFreed` or `ReallocFailed` tells how the call ended.
    ReallocBegin {
        address: u64,
    },
    /// The old block is freed and this one takes its place.
    Realloc {
        address: u64,
        size: u64,
        stack: StackId,
    },
    /// The old block is freed and nothing takes its place, as with a size of 0.
    ReallocFreed,
    /// The old block lives on as it was.
    ReallocFailed,
    /// A position in [`crate::unpack::Batch::ticks`].
    Tick(u32),
    /// A position in [`crate::unpack::Batch::notes`].
    Note(u32),
}
