//! Where chunks come from: a shared mapping of a file beside the trace, or plain memory when that cannot be had.

use super::chunk::Chunk;
use super::claim::within_size_limit;
use super::room::Need;
use super::trace_file::TraceFile;
use crate::base::sys::descriptors::File;
use crate::base::sys::memory::{self, READ_WRITE};
use crate::base::{status, sys};
use rustix::fs::{self, FallocateFlags, OFlags};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::control::{self, Command};
use track_format::event::Tick;
use track_format::journal::{SLOT_BYTES, header};
use track_format::process::ProcessId;

crate::base::sys::seccomp::system_calls![SYS_fallocate, SYS_madvise, SYS_mmap, SYS_munmap, SYS_pwrite64, SYS_unlinkat];

/// The number of slots that a short process needs, its header included.
pub const FIRST_SLOTS: usize = 4;

/// The slot that describes a process, and takes its commands.
type JournalHeader = &'static [AtomicU64; control::END];

struct JournalSegment {
    start: NonNull<u8>,
    offset: u64,
    bytes: usize,
}

/// A process's journal, and the memory of all its chunks.
#[derive(Default)]
pub struct Journal {
    pub file: Option<File>,
    /// The file's path. It is empty in a *guest*: a forked child that cannot reach files by name, and uses its
    /// parent's.
    path: Vec<u8>,
    /// The first header of the file, which counts its users and slots.
    shared: Option<JournalHeader>,
    own: Option<JournalHeader>,
    segments: Vec<JournalSegment>,
    /// The segments that have become plain memory, and below, the mappings that always were.
    blanked: Vec<JournalSegment>,
    plain: Vec<(NonNull<u8>, usize)>,
    /// The chunks that were mapped with the header, and are not handed out yet.
    first_chunks: Vec<Chunk>,
    /// The addresses of all chunks, in the file or not.
    ranges: Vec<std::ops::Range<usize>>,
    chunks: usize,
    /// Whether some chunks are not in the file.
    partial: bool,
    members_written: u32,
    left: bool,
    removed: bool,
}

fn map_shared(file: &File, offset: u64, bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: the kernel picks an unused range, and a child starts a journal of its own.
    unsafe {
        let start = NonNull::new(mm::mmap(null_mut(), bytes, READ_WRITE, MapFlags::SHARED, file, offset).ok()?.cast())?;
        memory::keep_from_children(start, bytes);
        // Reading ahead would only fill the cache with zeroes.
        let _ = mm::madvise(start.as_ptr().cast(), bytes, Advice::Random);
        Some(start)
    }
}

/// Allocates disk space for a part of the file. Writing to a hole in a mapping raises SIGBUS if the disk is full.
fn reserve(file: &File, offset: u64, bytes: usize) -> rustix::io::Result<()> {
    within_size_limit(offset + bytes as u64)?;
    match fs::fallocate(file, FallocateFlags::empty(), offset, bytes as u64) {
        Err(Errno::OPNOTSUPP) => {
            let written = rustix::io::pwrite(file, &vec![0; bytes], offset)?;
            if written == bytes { Ok(()) } else { Err(Errno::NOSPC) }
        }
        reserved => reserved,
    }
}

/// # Safety
/// `start` begins `slots` zeroed slots that stay mapped, and that nothing else uses.
unsafe fn carve(start: NonNull<u8>, slots: std::ops::Range<usize>) -> Vec<Chunk> {
    // SAFETY: by the caller.
    slots.map(|slot| unsafe { Chunk::new(start.add(slot * SLOT_BYTES)) }).collect()
}

impl Journal {
    /// Creates a file beside the trace, or becomes a guest in `lent`. `host` is a hash of the host's name.
    pub fn open(trace: &TraceFile, lent: Option<File>, process: ProcessId, host: u64) -> Self {
        let mut journal = Self::default();
        let Some(location) = trace.journal_location() else { return journal };
        if let Some(lent) = lent {
            // SAFETY: the file starts with a header, and the mapping is never removed.
            journal.shared = map_shared(&lent, 0, SLOT_BYTES).map(|start| unsafe { start.cast().as_ref() });
            journal.file = journal.shared.map(|_| lent);
        } else {
            journal.path = location.journal_path(process);
            journal.file = File::open(&journal.path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL).ok();
        }
        let Some(start) = journal.map_segment(trace, FIRST_SLOTS, Need::Vital) else {
            journal.leave(false);
            journal.file = None;
            return journal;
        };
        // SAFETY: the segment is new. Its first slot becomes the header, and is never unmapped.
        let own: JournalHeader = unsafe {
            journal.first_chunks = carve(start, 1..FIRST_SLOTS);
            start.cast().as_ref()
        };
        own[header::PROCESS].store(process, Ordering::Relaxed);
        own[header::RUN].store(location.run, Ordering::Relaxed);
        own[header::PID].store(sys::pid().into(), Ordering::Relaxed);
        own[header::LOCKED_ON].store(if trace.lock_mapping.is_some() { host } else { 0 }, Ordering::Relaxed);
        if journal.shared.is_none() {
            own[header::USERS].store(1, Ordering::Relaxed);
            own[header::SLOTS_CLAIMED].store(FIRST_SLOTS as u64, Ordering::Relaxed);
            journal.shared = Some(own);
        }
        own[0].store(header::MAGIC, Ordering::Release);
        journal.own = Some(own);
        status::flag_on_fault(&own[header::LOSSY]);
        journal
    }

    /// Takes this descriptor, or else opens the file again.
    pub fn adopt(&mut self, file: Option<File>) {
        self.file = file
            .or_else(|| File::open(&self.path, OFlags::RDWR | OFlags::NOFOLLOW).ok().filter(|_| self.own.is_some()));
    }

    fn map_segment(&mut self, trace: &TraceFile, slots: usize, need: Need) -> Option<NonNull<u8>> {
        let (file, bytes) = (self.file.as_ref()?, slots * SLOT_BYTES);
        let offset = trace.grow_journal(file, bytes as u64, need, || {
            let claim =
                |shared: JournalHeader| shared[header::SLOTS_CLAIMED].fetch_add(slots as u64, Ordering::Relaxed);
            let offset = self.shared.map_or(0, claim) * SLOT_BYTES as u64;
            reserve(file, offset, bytes).ok().map(|()| offset)
        })?;
        let start = map_shared(file, offset, bytes)?;
        self.segments.push(JournalSegment { start, offset, bytes });
        Some(start)
    }

    pub fn chunks(&self) -> usize {
        self.chunks
    }

    pub fn mapped_bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    /// Gives new chunks: about this many, or those that came with the header. A journal that still has all chunks in
    /// its file gives none, rather than optional ones that a kill would lose.
    pub fn grow(&mut self, trace: &TraceFile, slots: usize, need: Need) -> Vec<Chunk> {
        let mut chunks = std::mem::take(&mut self.first_chunks);
        if chunks.is_empty() {
            let bytes = slots * SLOT_BYTES;
            let mapped = self.map_segment(trace, slots, need);
            if mapped.is_none() && need == Need::Optional && !self.partial {
                return chunks;
            }
            let start = mapped.unwrap_or_else(|| {
                self.partial = true;
                self.set_lossy(true);
                let start = memory::map(bytes).unwrap_or_else(|| status::abandon());
                self.plain.push((start, bytes));
                start
            });
            // SAFETY: the mapping is new. Faulting it in here spares the program's threads.
            unsafe {
                memory::keep_from_children(start, bytes);
                let _ = mm::madvise(start.as_ptr().cast(), bytes, Advice::LinuxPopulateWrite);
                chunks = carve(start, 0..slots);
            }
            let process = self.own.map_or(0, |own| own[header::PROCESS].load(Ordering::Relaxed));
            chunks.iter().for_each(|chunk| chunk.set_owner(process));
        }
        self.chunks += chunks.len();
        if let Some(first) = chunks.first() {
            let start = first.start().addr().get();
            self.ranges.push(start..start + chunks.len() * SLOT_BYTES);
        }
        chunks
    }

    pub fn has(&self, chunk: Chunk) -> bool {
        self.ranges.iter().any(|range| range.contains(&chunk.start().addr().get()))
    }

    /// Stores the latest tick in the header. Ticks are in no chunk, so a process that is killed before its next member
    /// would lose them all.
    /// `is_quiet` says that the trace has every event before it.
    pub fn keep_tick(&self, tick: Tick, is_quiet: bool) {
        let Some(own) = self.own else { return };
        if is_quiet {
            own[header::QUIET_UNTIL].store(tick.time_us, Ordering::Relaxed);
        }
        own[header::PEAK_RSS_KIB].fetch_max(tick.rss_kib, Ordering::Relaxed);
        let fields = [tick.time_us, tick.rss_kib, tick.file_kib, tick.recorder_kib];
        for (word, field) in own[header::TICK..].iter().zip(fields) {
            word.store(field, Ordering::Relaxed);
        }
    }

    /// Gives the number of an unanswered command, and the command if it is known.
    pub fn pending_command(&self) -> Option<(u64, Option<Command>)> {
        let own = self.own?;
        let serial = own[control::ASKED].load(Ordering::Acquire);
        let words = own[control::COMMAND..].iter().map(|word| word.load(Ordering::Relaxed));
        (serial != own[control::ANSWERED].load(Ordering::Relaxed)).then(|| (serial, Command::decode(words)))
    }

    /// Gives the label of the command that is pending, if it asks for a scan.
    pub fn label_of_scan(&self) -> Option<Vec<u8>> {
        control::decode_scan(self.own?[control::COMMAND..].iter().map(|word| word.load(Ordering::Relaxed)))
    }

    /// Answers a command, and leaves its outcome in its place.
    pub fn answer_with(&self, serial: u64, outcome: u64) {
        if let Some(own) = self.own {
            own[control::COMMAND].store(outcome, Ordering::Relaxed);
        }
        self.answer(serial);
    }

    pub fn answer(&self, serial: u64) {
        if let Some(own) = self.own {
            own[control::ANSWERED].store(serial, Ordering::Release);
        }
    }

    fn set_lossy(&self, lossy: bool) {
        self.set_word(header::LOSSY, lossy.into());
    }

    /// Notes that events are about to exist only in the writer's memory.
    pub fn holding_members(&self) {
        self.set_lossy(true);
    }

    /// Notes where to look for the next members, if the process dies before it has counted them as written.
    pub fn begin_append(&self, trace_size: u64) {
        self.set_word(header::APPENDING_AT, trace_size + 1);
    }

    fn set_word(&self, position: usize, word: u64) {
        if let Some(own) = self.own {
            own[position].store(word, Ordering::Release);
        }
    }

    pub fn all_written(&mut self, members: u32) {
        if std::mem::replace(&mut self.members_written, members) != members {
            self.set_word(header::QUIET_UNTIL, 0);
        }
        self.set_word(header::MEMBERS_WRITTEN, members.into());
        self.set_word(header::APPENDING_AT, 0);
        self.set_lossy(self.partial);
    }

    pub fn members_written(&self) -> u32 {
        self.members_written
    }

    pub fn add_user(&self) {
        if let Some(shared) = self.shared {
            shared[header::USERS].fetch_add(1, Ordering::AcqRel);
        }
    }

    /// Counts out a guest that has died.
    pub fn remove_user(&self) {
        if let Some(shared) = self.shared {
            shared[header::USERS].fetch_sub(1, Ordering::AcqRel);
        }
    }

    /// Tells whether other processes use the file too.
    pub fn is_shared(&self) -> bool {
        self.shared.is_some_and(|shared| shared[header::USERS].load(Ordering::Acquire) > 1)
    }

    /// Stops using the file. The last user removes the file. `quiet` says that every chunk is written and no thread is
    /// about to add to one.
    pub fn leave(&mut self, quiet: bool) {
        if std::mem::replace(&mut self.left, true) {
            return;
        }
        self.set_word(header::PID, 0);
        let last = self.shared.is_none_or(|shared| shared[header::USERS].fetch_sub(1, Ordering::AcqRel) == 1);
        self.removed = last && !self.path.is_empty() && fs::unlink(self.path.as_slice()).is_ok();
        if !self.removed && quiet {
            self.free_space();
        }
    }

    /// Takes back [`Self::leave`], unless that removed the file.
    pub fn return_to(&mut self) -> bool {
        if !self.removed && std::mem::take(&mut self.left) {
            self.add_user();
            self.set_word(header::PID, sys::pid().into());
        }
        !self.removed
    }

    /// Gives the disk back what a file that cannot be removed holds of this process, but for the shared header.
    fn free_space(&self) {
        let Some(file) = &self.file else { return };
        for segment in &self.segments {
            let kept = if segment.offset == 0 { SLOT_BYTES } else { 0 };
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fs::fallocate(file, hole, segment.offset + kept as u64, (segment.bytes - kept) as u64);
        }
    }

    /// Lets go of the file for good. Threads that still append to a chunk do so in plain memory.
    pub fn discard(&mut self) {
        self.set_lossy(true);
        self.leave(false);
        for segment in self.segments.drain(..) {
            // SAFETY: nothing reads the chunks any more.
            unsafe { memory::blank(segment.start, segment.bytes) };
            self.blanked.push(segment);
        }
        self.file = None;
        self.own = None;
        self.shared = None;
    }

    /// # Safety
    /// It was discarded, and no thread has a chunk or the header any more.
    pub unsafe fn unmap(self) {
        // SAFETY: by the caller.
        unsafe {
            for segment in &self.blanked {
                let _ = mm::munmap(segment.start.as_ptr().cast(), segment.bytes);
            }
            for &(start, bytes) in &self.plain {
                memory::unmap(start, bytes);
            }
        }
    }
}
