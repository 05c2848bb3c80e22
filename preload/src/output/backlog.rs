//! The chunks that buffers have opened and whose events are not all in the trace.

use super::chunk::Chunk;
use super::contention::Activity;
use std::collections::VecDeque;
use track_format::journal::Progress;
use track_format::merge::{self, BufferState, Merged, Source};
use track_format::pack::Packer;

/// A chunk, and lengths in words within it.
struct HeldChunk {
    chunk: Chunk,
    committed: usize,
    packed: usize,
    /// The length that is in members that are already made.
    framed: usize,
}

impl HeldChunk {
    fn announce(&mut self, sequence: u32) {
        if self.framed != self.packed {
            self.chunk.set_progress(Progress { sequence, before: self.framed as u16, after: self.packed as u16 });
            self.framed = self.packed;
        }
    }
}

#[derive(Default)]
struct ChunkQueue {
    state: BufferState,
    /// The chunks that are not wholly packed, oldest first. The thread still appends to the last.
    chunks: VecDeque<HeldChunk>,
    /// The chunks that are wholly packed, and that the thread has left behind.
    spent: Vec<HeldChunk>,
}

impl Source for ChunkQueue {
    #[inline]
    fn pending(&mut self) -> (&[u64], &mut BufferState) {
        while self.chunks.len() > 1
            && let Some(spent) = self.chunks.pop_front_if(|held| held.packed == held.committed)
        {
            self.spent.push(spent);
        }
        // SAFETY: `committed` came from the chunk, which is emptied only after it leaves this queue.
        let words = self.chunks.front().map(|held| unsafe { held.chunk.words(held.packed, held.committed) });
        (words.unwrap_or_default(), &mut self.state)
    }

    #[inline]
    fn consume(&mut self, words: usize) {
        if let Some(held) = self.chunks.front_mut() {
            held.packed += words;
        }
    }
}

/// A queue of chunks for each thread buffer, by its number.
#[derive(Default)]
pub struct Backlog(Vec<ChunkQueue>);

impl Backlog {
    pub fn buffers(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, buffer: usize, chunk: Chunk) {
        if self.0.len() <= buffer {
            self.0.resize_with(buffer + 1, ChunkQueue::default);
        }
        self.0[buffer].chunks.push_back(HeldChunk { chunk, committed: 0, packed: 0, framed: 0 });
    }

    /// Reads how much is committed. That is final for a chunk whose successor was added before.
    pub fn snapshot(&mut self) -> Activity {
        const BUSY_FROM_WORDS: usize = 256;
        let mut activity = Activity::default();
        for queue in &mut self.0 {
            let mut words = 0;
            for held in &mut queue.chunks {
                let added = held.chunk.committed().saturating_sub(held.committed);
                held.committed += added;
                words += added;
            }
            activity.busy_buffers += usize::from(words >= BUSY_FROM_WORDS);
            activity.words += words as u64;
        }
        activity
    }

    pub fn merge(&mut self, limit: u64, packer: &mut Packer) -> Result<Merged, track_format::Error> {
        merge::merge(&mut self.0, limit, packer)
    }

    pub fn spent(&self) -> usize {
        self.0.iter().map(|queue| queue.spent.len()).sum()
    }

    /// Records in the journal that all that is packed goes into the member of this number.
    pub fn announce(&mut self, sequence: u32) {
        for queue in &mut self.0 {
            for held in queue.spent.iter_mut().chain(queue.chunks.front_mut()) {
                held.announce(sequence);
            }
        }
    }

    pub fn take_spent(&mut self) -> impl Iterator<Item = Chunk> {
        self.0.iter_mut().flat_map(|queue| queue.spent.drain(..)).map(|held| held.chunk)
    }
}
