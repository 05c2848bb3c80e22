//! Appending raw records to a thread buffer's chunk. An ordinary one takes no lock, no system call and no atomic write.

use crate::base::{arch, status};
use crate::output::chunk::Chunk;
use crate::output::order::order;
use crate::output::{LatestInterval, WriterHandle};
use crate::stack::Announcer;
use track_format::event::ThreadId;
use track_format::extra_note::ExtraNote;
use track_format::journal::chunk::CAPACITY;
use track_format::journal::record::{self, head};
use track_format::note::Note;
use track_format::process::ProcessId;

/// The distance to prefetch, in words. The writer read these cache lines last, so they take a while to come back.
const PREFETCH_AHEAD: usize = 64;

/// A thread buffer's sequence of records, as far as its open chunk.
pub struct RecordLog {
    /// The open chunk. Before the first record there is none, and `used` says that there is no room.
    chunk: Option<Chunk>,
    used: usize,
    stamp: u64,
    /// Whether the chunk has no stack yet.
    pub lacks_stack: bool,
    /// How many chunks the buffer has opened. Never 0 while one is open.
    pub chunks: u32,
    thread: ThreadId,
    latest_interval: LatestInterval,
    /// The number of the journal that the chunk is in. A failed exec may replace the journal.
    journal: u32,
    buffer_number: usize,
    pub process: ProcessId,
    pub writer: &'static WriterHandle,
}

/// The position at which the next word of a record is written.
pub struct RecordCursor(*mut u64);

impl RecordCursor {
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

impl RecordLog {
    pub fn new(process: ProcessId, writer: &'static WriterHandle, buffer_number: usize) -> Self {
        Self {
            chunk: None,
            used: CAPACITY,
            stamp: 0,
            lacks_stack: true,
            chunks: 0,
            thread: 0,
            latest_interval: LatestInterval::default(),
            journal: 0,
            buffer_number,
            process,
            writer,
        }
    }

    pub fn chunk(&self) -> Option<Chunk> {
        self.chunk
    }

    /// Makes room for a record of up to `words` and stamps it. `None` if recording has stopped.
    #[inline(always)]
    pub fn begin(&mut self, words: usize) -> Option<RecordCursor> {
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
    pub unsafe fn begin_here(&mut self) -> RecordCursor {
        // SAFETY: there is room only in a chunk.
        let chunk = unsafe { self.chunk.unwrap_unchecked() };
        let mut cursor = RecordCursor(chunk.records().wrapping_add(self.used));
        arch::prefetch_for_write(cursor.0.wrapping_add(PREFETCH_AHEAD));
        // While no other thread has taken a stamp, program order is all the order there is.
        if order().latest() != self.stamp {
            self.stamp = order().next();
            // SAFETY: `has_room` leaves a word to spare.
            unsafe { cursor.put(head(record::STAMP, self.stamp)) };
        }
        cursor
    }

    /// Publishes the record to the writer.
    ///
    /// # Safety
    /// The cursor is that of the record that this log began last.
    #[inline(always)]
    pub unsafe fn commit(&mut self, cursor: RecordCursor) {
        // SAFETY: a record is begun only in a chunk.
        let chunk = unsafe { self.chunk.unwrap_unchecked() };
        self.used = (cursor.0 as usize - chunk.records() as usize) / 8;
        chunk.commit(self.used);
    }

    #[inline(always)]
    pub fn append<const WORDS: usize>(&mut self, record: [u64; WORDS]) {
        if let Some(mut cursor) = self.begin(WORDS) {
            // SAFETY: that many were asked for.
            unsafe {
                for word in record {
                    cursor.put(word);
                }
                self.commit(cursor);
            }
        }
    }

    /// Gives the next event its time, if the writer leaves that to the hooks.
    #[inline(never)]
    pub fn date(&mut self) {
        if let Some(time_us) = self.writer.date(&mut self.latest_interval) {
            self.append([head(record::TIME, time_us)]);
        }
    }

    /// Appends a note. Its texts are at most [`track_format::note::MAX_TEXT`] bytes, so it fits a chunk.
    pub fn note(&mut self, note: &Note) {
        self.encoded_note(note.encoded_len(), |room| _ = note.encode_into(room));
    }

    /// Appends a note of the later kinds, whose texts have the same limit.
    pub fn extra_note(&mut self, note: &ExtraNote) {
        self.encoded_note(note.encoded_len(), |room| _ = note.encode_into(room));
    }

    fn encoded_note(&mut self, bytes: usize, encode: impl FnOnce(&mut [u8])) {
        let words = bytes.div_ceil(8);
        if let Some(mut cursor) = (words < CAPACITY / 2).then(|| self.begin(1 + words)).flatten() {
            // SAFETY: the head and the padded bytes are what was asked for.
            unsafe {
                cursor.put(head(record::NOTE, bytes as u64));
                encode(std::slice::from_raw_parts_mut(cursor.0.cast(), bytes));
                self.commit(RecordCursor(cursor.0.add(words)));
            }
        }
    }

    /// Drops a record that was begun and will never be committed, and the stamp that it may have held.
    pub fn recover(&mut self) {
        if let Some(chunk) = self.chunk() {
            self.used = chunk.committed();
            self.stamp = u64::MAX;
        }
    }

    /// Makes the next record open a chunk, if the journal has been replaced since this one was opened.
    pub fn leave_old_journal(&mut self) {
        if self.journal != self.writer.journals() {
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
        let _blocked = crate::base::sys::signals::Blocked::most();
        self.journal = self.writer.journals();
        if !status::is_recording(self.process) {
            return false;
        }
        let Some(chunk) = self.writer.take_chunk() else { return false };
        self.stamp = order().next();
        chunk.open(self.process, self.buffer_number, self.stamp);
        self.chunk = Some(chunk);
        self.lacks_stack = true;
        self.chunks = self.chunks.wrapping_add(1).max(1);
        let mut cursor = RecordCursor(chunk.records());
        // SAFETY: the chunk is empty.
        unsafe {
            cursor.put(head(record::STAMP, self.stamp));
            cursor.put(head(record::THREAD, self.thread.into()));
            self.commit(cursor);
        }
        self.writer.hand_over(self.buffer_number, chunk);
        true
    }
}

impl Announcer for RecordLog {
    fn note(&mut self, note: &Note) {
        self.note(note);
    }

    fn extra_note(&mut self, note: &ExtraNote) {
        self.extra_note(note);
    }
}
