//! A slot of the journal that one buffer fills while the writer reads what is committed.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::journal::{Progress, chunk};
use track_format::process::ProcessId;

/// A pointer to a chunk: a header of atomic words, and then records.
#[derive(Clone, Copy)]
pub struct Chunk(NonNull<AtomicU64>);

// SAFETY: the header is atomic, and records are read only below the committed length, which publishes them.
unsafe impl Send for Chunk {}

impl Chunk {
    /// # Safety
    /// `slot` starts a zeroed slot that nothing else uses and that stays mapped.
    pub unsafe fn new(slot: NonNull<u8>) -> Self {
        Self(slot.cast())
    }

    pub fn start(self) -> NonNull<u8> {
        self.0.cast()
    }

    #[inline(always)]
    fn header(self, position: usize) -> &'static AtomicU64 {
        // SAFETY: `new` was given a slot that stays mapped, and every position passed is a constant inside the header.
        unsafe { self.0.add(position).as_ref() }
    }

    /// Shows whose a chunk is that may never be opened.
    pub fn set_owner(self, process: ProcessId) {
        self.header(chunk::PROCESS).store(process, Ordering::Relaxed);
    }

    /// Makes an empty chunk the next of a buffer.
    pub fn open(self, process: ProcessId, buffer: usize, serial: u64) {
        self.set_owner(process);
        self.header(chunk::BUFFER).store(buffer as u64, Ordering::Relaxed);
        self.header(chunk::SERIAL).store(serial, Ordering::Relaxed);
        self.header(0).store(chunk::MAGIC, Ordering::Release);
    }

    #[inline(always)]
    pub fn records(self) -> *mut u64 {
        self.0.as_ptr().cast::<u64>().wrapping_add(chunk::RECORDS)
    }

    #[inline(always)]
    pub fn commit(self, words: usize) {
        self.header(chunk::COMMITTED).store(words as u64, Ordering::Release);
    }

    pub fn committed(self) -> usize {
        (self.header(chunk::COMMITTED).load(Ordering::Acquire) as usize).min(chunk::CAPACITY)
    }

    /// # Safety
    /// `from <= to`, [`Self::committed`] has returned `to`, and the chunk is not emptied while the result is used.
    #[inline]
    pub unsafe fn words<'a>(self, from: usize, to: usize) -> &'a [u64] {
        // SAFETY: by the caller; a buffer never rewrites what it has committed.
        unsafe { std::slice::from_raw_parts(self.records().add(from), to - from) }
    }

    pub fn set_progress(self, progress: Progress) {
        self.header(chunk::PROGRESS).store(progress.to_word(), Ordering::Release);
    }

    pub fn empty(self) {
        // In this order, so that a death in between leaves nothing that looks unwritten.
        self.commit(0);
        self.set_progress(Progress::default());
    }
}
