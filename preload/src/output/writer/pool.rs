//! The pool of chunks, which the writer keeps ready for the program's threads.

use super::Writer;
use crate::base::status;
use crate::output::room::Need;

/// The chunks of a busy process, beyond one for each buffer. A chunk is reused only once its events are in the trace.
const POOL: usize = 192;
const CHUNKS_PER_MEMBER: usize = 128;
/// The fewest chunks beyond one for each buffer, where disk space is short.
const LEAST_POOL: usize = 2;
/// The time until a journal that had no room asks again.
const ASK_AGAIN_US: u64 = 1_000_000;

impl Writer {
    /// Tells whether so many chunks are spent that threads will soon wait for them.
    pub(super) fn has_spent_enough(&self) -> bool {
        let is_cramped = self.grows_again_us.is_some();
        let most = if is_cramped { self.journal.chunks().saturating_sub(self.backlog.buffers()) * 2 / 3 } else { POOL };
        self.backlog.spent() >= most.clamp(1, CHUNKS_PER_MEMBER)
    }

    pub(super) fn offer_idle_chunks(&mut self) {
        while let Some(&chunk) = self.idle.last() {
            if self.channels.free.0.try_send(chunk).is_err() {
                break;
            }
            self.idle.pop();
        }
    }

    /// Keeps chunks ready for the threads: by growing the pool up to its size, and past that by writing.
    pub(super) fn refill(&mut self) {
        self.offer_idle_chunks();
        if self.channels.free.0.len() > self.journal.chunks() / 4 || status::has_stopped() {
            return;
        }
        if !self.grow_pool() && self.channels.free.0.is_empty() {
            self.behind = true;
            self.flush_affordably();
        }
        self.offer_idle_chunks();
    }

    /// Adds chunks if the pool and the disk have room for them, and tells whether it did.
    fn grow_pool(&mut self) -> bool {
        let (chunks, buffers) = (self.journal.chunks(), self.backlog.buffers());
        let (slots, need) = if chunks < LEAST_POOL + buffers {
            (4, Need::Vital)
        } else if chunks < POOL + buffers && self.grows_again_us.is_none_or(|time_us| self.now_us() >= time_us) {
            (chunks.clamp(4, 64), Need::Optional)
        } else {
            return false;
        };
        let added = self.journal.grow(&self.trace_file, slots, need);
        self.grows_again_us = added.is_empty().then(|| self.now_us() + ASK_AGAIN_US);
        self.idle.extend(added.into_iter().rev());
        self.grows_again_us.is_none()
    }

    /// Makes a chunk free, for a thread that is waiting for one.
    pub(in crate::output) fn make_room(&mut self) {
        self.behind |= self.journal.chunks() >= POOL;
        self.work();
    }
}
