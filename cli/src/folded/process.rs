//! A folded process, but for its heaps and its resident memory. Times count from the start of the run.

use super::encoding::{Bytes, records, rows};
use super::heap::{Block, Handle, Heap};
use super::resident::Resident;
use super::span::Span;

records! {
    /// The body of a fold's first member: what the table of contents needs.
    Head {
        /// The body of the process's start; empty if that was lost.
        start: Bytes,
        /// How many members follow, whose bodies together are a [`Process`].
        parts: u32,
        /// The number of its first member of events that is not folded.
        next_sequence: u32,
        /// Whether it has no further events, in the trace or in a journal.
        is_over: bool,
        /// Whether a signal ended it, if its parent has told.
        killed: Option<bool>,
    }

    Process {
        /// How many ended processes it stands for; 0 if it is an ordinary one.
        merged: u64,
        clock: Clock,
        facts: Facts,
        /// The notes that describe modules, frames and allocators, as in a member of events.
        notes: Vec<Bytes>,
        stacks: Stacks,
        /// The heaps by name, `malloc` and `mmap` first.
        heaps: Vec<Heap>,
        handles: Vec<Handle>,
        calls: Calls,
        resident: Resident,
        scans: Scans,
        gpu: Gpu,
    }

    Clock {
        /// The latest allocation. Blocks are numbered from 1 in the order of their births.
        birth: u64,
        time_us: u64,
        rss_bytes: u64,
        /// For each class of lifetimes but the last, the latest birth that has outlived it.
        aged: Vec<u64>,
        younger: Vec<Interval>,
    }

    Facts {
        next_sequence: u32,
        end_us: u64,
        /// The `how` of its End note.
        ending: Option<u32>,
        missed_allocations: bool,
        paused_us: Option<u64>,
        paused_since_us: Option<u64>,
        unmatched_frees: u64,
        unknown_handles: u64,
        losses: Vec<String>,
        refusals: Vec<Refusal>,
        marks: Vec<Mark>,
        launches: Vec<Launch>,
        threads: Vec<ThreadName>,
        unwinders: Option<Unwinders>,
    }

    /// A kind of call that the recorder refused.
    Refusal { what: String, count: u64, }
    Mark { label: String, time_us: u64, }
    Launch { pid: u32, path: String, time_us: u64, }
    ThreadName { thread: u32, tid: u32, name: String, }

    Stacks {
        frames: Vec<u64>,
        /// The nodes from 1 on.
        nodes: Vec<Node>,
        /// The number of the recorder's latest table.
        table: Option<u32>,
        /// Where that table's frames, and its nodes from 1 on, are in these lists.
        table_frames: Vec<u32>,
        table_nodes: Vec<u32>,
    }

    /// What later events need to know of the latest calls. Accounts are the `malloc` heap's.
    Calls {
        threads: Vec<Thread>,
        young: Vec<YoungBlock>,
        realloc_chains: Vec<ReallocChain>,
        successors: Vec<Successor>,
        copy_chains: Vec<CopyChain>,
        scanned_reallocs: Vec<ScannedRealloc>,
    }

    Scans {
        /// The last scan that was whole, and one that has not ended.
        last: Option<Scan>,
        open: Option<Scan>,
        /// The note of a later scan that was skipped.
        skipped: Option<Bytes>,
        /// What went wrong with a later scan, as words that follow "the scan".
        failure: Option<String>,
    }

    Scan {
        label: String,
        time_us: u64,
        pause_us: u64,
        at_exit: bool,
        cleared: bool,
        /// The latest allocation before it.
        birth: u64,
        has_unseen_blocks: bool,
        /// Why a block that no root leads to may still be in use.
        doubt: Option<String>,
        /// How many words the recorder has written, and where the last lay.
        words: u64,
        last_location: u64,
        origins: Vec<ScannedOrigin>,
        blocks: Vec<ScannedBlock>,
        /// Its notes after Begin and before End, less the words that mean nothing.
        notes: Vec<Bytes>,
    }

    Gpu {
        stage: Option<u32>,
        troubles: Vec<GpuTrouble>,
        totals: GpuTotals,
        now_ns: u64,
        /// The times in which late records count, and the time before which they are forgotten.
        counted: Vec<Span>,
        counted_from_ns: u64,
        /// The addresses of the live managed blocks.
        managed: Vec<Span>,
        lifespans: Vec<Lifespan>,
        lifespans_from_ns: u64,
    }

    GpuTrouble { missing: bool, reason: String, }
}

rows! {
    /// The births of some ticks that have not yet outlived a class of lifetimes.
    Interval { class: u32, time_us: u64, last_birth: u64, }
    Unwinders { stacks: u64, differences: u64, }
    /// `distance` is the node's number less its parent's.
    Node { distance: u32, frame: u32, }

    /// A block whose birth is 0 is none.
    Thread {
        thread: u32,
        /// The birth of the block that its latest event allocated, or 0.
        just_allocated: u64,
        latest: Block,
        reallocating_address: u64,
        reallocating: Block,
        remaps_unknown: bool,
    }
    /// `age` is how many allocations its thread has made since.
    YoungBlock { birth: u64, thread: u32, age: u32, }
    ReallocChain { address: u64, birth: u64, length: i64, }
    /// A thread's latest block in an account.
    Successor { thread: u32, block: Block, }
    CopyChain { birth: u64, length: i64, }
    /// A `realloc` that was in progress at the scan after the birth `scan`.
    ScannedRealloc { scan: u64, thread: u32, old: Span, has_returned: bool, new: Span, }

    /// What some scanned blocks share. `large_size` is the size of one whose own is 2^32 - 1.
    ScannedOrigin { handle: u32, heap: u32, account: u32, large_size: u64, }
    ScannedBlock { address: u64, size: u32, origin: u32, }

    GpuTotals {
        /// The bytes to the device, to the host and to a peer; then the faults of the CPU and of the GPU.
        traffic: [u64; 5],
        unplaced_bytes: i64,
        unplaced_faults: i64,
        dropped_records: u64,
        overdue_records: u64,
    }
    /// When a block lay in managed memory. It still does if the time has no end.
    Lifespan { heap: u32, account: u32, address: u64, size: u64, time_ns: Span, }
}

impl Process {
    /// Whether it has exited, been replaced by an exec, or been killed. One that was detached from runs on.
    pub fn has_ended(&self) -> bool {
        matches!(self.facts.ending, Some(0..=2))
    }
}
