//! The rare events. Each is encoded by postcard, its variant's position first. [`Note`] is closed: a new kind
//! is an [`ExtraNote`](crate::extra_note::ExtraNote).

use crate::Error;
use crate::event::{HeapId, ModuleId, ThreadId};
use serde::{Deserialize, Serialize};

/// The longest text. The recorder cuts names, labels and paths to this many bytes.
pub const MAX_TEXT: usize = 4096;

/// The name that the recorder gives the `malloc` block of each thread that ended and was never joined.
pub const UNJOINED_THREAD: &str = "unjoined thread";

/// A rare event. Text is bytes, since nothing makes a program's paths and names UTF-8. Times are as in
/// [`crate::event::Tick`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note<'a> {
    /// A module has been met. This comes before any frame in it.
    Module(#[serde(borrow)] Module<'a>),
    /// A thread is new or has been renamed. Two ids share a `tid` when a signal handler allocates inside a hook.
    Thread {
        id: ThreadId,
        tid: u32,
        name: &'a [u8],
    },
    /// The process is ending. Events may still follow, from exit handlers that run later.
    End {
        how: Ending,
        time_us: u64,
        peak_rss_kib: u64,
    },
    /// The process goes on after an `End`: the exec failed.
    Resumed,
    /// Events are missing, for this reason.
    Lost {
        reason: &'a [u8],
    },
    /// The process with this pid, this one or a child, is starting a program that should join the trace.
    Launch {
        pid: u32,
        path: &'a [u8],
    },
    /// The latest `Launch` of this pid has failed.
    LaunchFailed {
        pid: u32,
    },
    /// How many stacks both unwinders took so far, and on how many they disagreed.
    UnwindersCompared {
        stacks: u64,
        differences: u64,
    },
    /// Recording was started or stopped. While it is stopped, frees are still recorded.
    Recording {
        on: bool,
        time_us: u64,
    },
    Mark {
        label: &'a [u8],
        time_us: u64,
    },
    HeapCreated {
        heap: HeapId,
        kind: HeapKind,
        name: &'a [u8],
    },
    HeapDestroyed {
        heap: HeapId,
    },
    FreeAll {
        heap: HeapId,
    },
    /// Every byte in the range is freed. Blocks that it partly covers are cut.
    FreeRange {
        heap: HeapId,
        address: u64,
        size: u64,
    },
    Split {
        heap: HeapId,
        address: u64,
        old_size: u64,
        new_size: u64,
    },
    Unallocated {
        heap: HeapId,
        begin: u64,
        end: u64,
        cell: u64,
    },
    Move {
        heap: HeapId,
        from: u64,
        to: u64,
        size: u64,
    },
    Name {
        heap: HeapId,
        address: u64,
        name: &'a [u8],
    },
    Transfer {
        address: u64,
        size: u64,
        direction: Direction,
        time_us: u64,
    },
    /// The program made a call that means nothing, such as one with a null name.
    Misuse {
        what: &'a [u8],
    },
    /// `mremap` gave up this range of the mmap heap. The thread's next event allocates the new one, and counts only
    /// if a recorded block held `address`: otherwise the mapping is of a file, or older than the recording.
    Remapped {
        address: u64,
        size: u64,
    },
    /// How far a process that is to record GPU memory has come.
    Gpu {
        stage: GpuStage,
    },
    /// The heap is one that the GPU driver manages. This follows its `HeapCreated`.
    GpuHeap {
        heap: HeapId,
        memory: GpuMemory,
    },
    /// The time of the changes to blocks that follow, on the clock of `GpuPaging`. It counts from time 0.
    GpuTime {
        time_ns: u64,
    },
    /// An explicit copy. With gaps between its rows, a span is longer than the bytes that were copied.
    GpuCopy {
        route: Route,
        from: GpuSpan,
        to: GpuSpan,
        bytes: u64,
    },
    /// Pages of unified memory migrated or faulted at an earlier time. The amount is of bytes or of faults.
    GpuPaging {
        what: Paged,
        address: u64,
        amount: u64,
        time_ns: u64,
    },
    /// So many `GpuPaging` notes are missing.
    GpuDropped {
        count: u64,
    },
    /// Something is wrong with the GPU's figures, and only with those. `missing` says that events are.
    GpuTrouble {
        missing: bool,
        reason: &'a [u8],
    },
}

/// How many variants [`Note`] has.
pub(crate) const KNOWN_NOTES: u32 = 28;

/// An executable or a shared library, as it was loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module<'a> {
    pub id: ModuleId,
    /// The offset that the loader added to the file's addresses.
    pub bias: u64,
    pub start: u64,
    pub end: u64,
    /// The file's absolute path. The vDSO has no file, and only a name.
    pub path: &'a [u8],
    /// The build id, or empty. Without one, size and time tell a changed file; both are 0 if unknown.
    pub build_id: &'a [u8],
    pub file_size: u64,
    pub modified_ns: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exit,
    Exec,
    /// The process was killed. Whoever recovers its journal writes this.
    Killed,
    /// The process lives on, unrecorded.
    Detached,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeapKind {
    Arena,
    Gc,
    Pages,
    Device,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    ToDevice,
    ToHost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuStage {
    /// The driver will call the recorder if it is started.
    Awaited,
    /// The driver would call the recorder, but the loader finds none.
    NoDriver,
    /// The driver has called the recorder. From here on the process may free blocks of CUPTI's, which were not
    /// recorded.
    Started,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GpuMemory {
    Device,
    Managed,
    Pinned,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    ToDevice,
    ToHost,
    /// From one device to another.
    ToPeer,
}

/// One end of a copy. The address is 0 if it has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuSpan {
    pub address: u64,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Paged {
    Moved(Route),
    CpuFault,
    GpuFault,
}

impl<'a> Note<'a> {
    /// Encodes into `buffer` without allocating, and gives the length; `None` if it does not fit.
    pub fn encode_into(&self, buffer: &mut [u8]) -> Option<usize> {
        postcard::to_slice(self, buffer).ok().map(|used| used.len())
    }

    pub fn encoded_len(&self) -> usize {
        postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default()).unwrap_or(0)
    }

    /// Decodes a note. `None` stands for a kind that a later release added, which a reader skips.
    pub fn decode(bytes: &'a [u8]) -> Result<Option<Self>, Error> {
        match postcard::from_bytes::<u32>(bytes) {
            Ok(KNOWN_NOTES..) => Ok(None),
            _ => postcard::from_bytes(bytes).map(Some).map_err(|_| Error::Malformed("a note")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_known_note_is_read_and_the_next_is_skipped() {
        let last = Note::GpuTrouble { missing: true, reason: b"x" };
        let mut bytes = [0; 4];
        assert_eq!(last.encode_into(&mut bytes), Some(last.encoded_len()));
        assert_eq!(bytes, [KNOWN_NOTES as u8 - 1, 1, 1, b'x']);
        assert_eq!(Note::decode(&bytes), Ok(Some(last)));
        assert_eq!(Note::decode(&[KNOWN_NOTES as u8, 1, b'x']), Ok(None));
    }
}
