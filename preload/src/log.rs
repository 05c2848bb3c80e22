//! Appending raw records to a lane's chunk. An ordinary one takes no lock, no system call and no atomic write.

use crate::arch;
use crate::chunk::Chunk;
use crate::order::order;
use crate::recorder::Recorder;
use track_format::event::ThreadId;
use track_format::journal::chunk::CAPACITY;
use track_format::journal::record::{self, head};
use track_format::note::Note;

/// In words. The writer read these lines last, so they take a while to come back.
const PREFETCH_AHEAD: usize = 64;

pub struct Log {
    /// Dangling until the first record, while `used` says that it is full.
    chunk: Chunk,
    used: usize,
    stamp: u64,
    /// No stack has been recorded in this chunk yet.
    pub lacks_stack: bool,
    /// How many chunks the lane has opened. Never 0 while one is open.
    pub chunks: u32,
    thread: ThreadId,
    /// Which of the process's journals the chunk is in.
    journal: u32,
    lane: usize,
    recorder: &'static Recorder,
}

/// Writes the words of one record.
pub struct Pen(*mut u64);

impl Pen {
    /// # Safety
    /// No more words are put than were asked for.
    #[inline(always)]
    pub unsafe fn put(&mut self, word: u64) {
        // SAFETY: by the caller.
        unsafe {
            self.0.write(word);
            self.0 = self.0.add(1);
        }
    }
}

impl Log {
    pub fn new(recorder: &'static Recorder, lane: usize) -> Self {
        Self {
            chunk: Chunk::DANGLING,
            used: CAPACITY,
            stamp: 0,
            lacks_stack: true,
            chunks: 0,
            thread: 0,
            journal: 0,
            lane,
            recorder,
        }
    }

    pub fn chunk(&self) -> Option<Chunk> {
        (self.stamp != 0).then_some(self.chunk)
    }

    /// Makes room for a record of up to `words` and stamps it. `None` if recording has stopped.
    #[inline(always)]
    pub fn begin(&mut self, words: usize) -> Option<Pen> {
        // SAFETY: a new chunk has room for any record.
        (self.has_room(words) || self.open_chunk()).then(|| unsafe { self.begin_here() })
    }

    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.used + words < CAPACITY
    }

    /// # Safety
    /// [`Self::has_room`] holds for the record.
    #[inline(always)]
    pub unsafe fn begin_here(&mut self) -> Pen {
        let mut pen = Pen(self.chunk.records().wrapping_add(self.used));
        arch::prefetch_for_write(pen.0.wrapping_add(PREFETCH_AHEAD));
        // While no other thread has taken a stamp, program order is all the order there is.
        if order().latest() != self.stamp {
            self.stamp = order().next();
            // SAFETY: `has_room` leaves a word to spare.
            unsafe { pen.put(head(record::STAMP, self.stamp)) };
        }
        pen
    }

    #[inline(always)]
    pub fn commit(&mut self, pen: Pen) {
        self.used = (pen.0 as usize - self.chunk.records() as usize) / 8;
        self.chunk.commit(self.used);
    }

    #[inline(always)]
    pub fn append<const WORDS: usize>(&mut self, record: [u64; WORDS]) {
        if let Some(mut pen) = self.begin(WORDS) {
            // SAFETY: that many were asked for.
            record.into_iter().for_each(|word| unsafe { pen.put(word) });
            self.commit(pen);
        }
    }

    /// The note's texts are at most [`track_format::note::MAX_TEXT`] bytes, so it fits a chunk.
    pub fn note(&mut self, note: &Note) {
        let bytes = note.encoded_len();
        let words = bytes.div_ceil(8);
        if let Some(mut pen) = (words < CAPACITY / 2).then(|| self.begin(1 + words)).flatten() {
            // SAFETY: the head and the padded bytes are what was asked for.
            unsafe {
                pen.put(head(record::NOTE, bytes as u64));
                note.encode_into(std::slice::from_raw_parts_mut(pen.0.cast(), bytes));
                self.commit(Pen(pen.0.add(words)));
            }
        }
    }

    /// Drops a record that was begun and will never be committed, and the stamp that it may have held.
    pub fn recover(&mut self) {
        if let Some(chunk) = self.chunk() {
            (self.used, self.stamp) = (chunk.committed(), u64::MAX);
        }
    }

    /// Makes the next record open a chunk, if the journal has been replaced since this one was opened.
    pub fn leave_old_journal(&mut self) {
        if self.journal != self.recorder.link.journals() {
            self.used = CAPACITY;
        }
    }

    pub fn set_thread(&mut self, thread: ThreadId) {
        self.thread = thread;
        self.append([head(record::THREAD, thread.into())]);
    }

    #[cold]
    #[inline(never)]
    fn open_chunk(&mut self) -> bool {
        let Self { recorder, lane, .. } = *self;
        let _blocked = crate::sys::signals::Blocked::most();
        self.journal = recorder.link.journals();
        let Some(chunk) = recorder.is_current().then(|| recorder.link.take_chunk()).flatten() else { return false };
        self.stamp = order().next();
        chunk.open(recorder.process, lane, self.stamp);
        (self.chunk, self.lacks_stack, self.chunks) = (chunk, true, self.chunks.wrapping_add(1).max(1));
        let mut pen = Pen(chunk.records());
        // SAFETY: the chunk is empty.
        unsafe {
            pen.put(head(record::STAMP, self.stamp));
            pen.put(head(record::THREAD, self.thread.into()));
        }
        self.commit(pen);
        recorder.link.hand_over(lane, chunk);
        true
    }
}
