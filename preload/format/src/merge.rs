//! Puts the raw records of a process's buffers into one order, and packs them.

use crate::Error;
#[doc(hidden)]
pub use crate::aliases::merge::*;
use crate::event::{EMPTY_STACK, HeapId, MALLOC_HEAP, StackId, ThreadId};
use crate::intern::PathNode;
use crate::journal::record;
use crate::pack::Packer;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem::replace;

/// The records of one buffer that are committed and not yet packed.
pub trait Source {
    /// Gives the next whole records, all from one chunk, with the buffer's state. The slice is empty when there are no
    /// more.
    fn pending(&mut self) -> (&[u64], &mut BufferState);
    fn consume(&mut self, words: usize);
}

/// The state that a thread buffer's earlier records leave for its next: the stamp, the thread and the stacks.
#[derive(Default)]
pub struct BufferState {
    stamp: u64,
    thread: ThreadId,
    /// The node of each frame of the previous stack, outermost first.
    nodes: Vec<PathNode>,
    /// That stack's frames in their place, if its nodes were in another table.
    detached_frames: Vec<u64>,
    /// The node of each remembered stack by its number, or `ABSENT`.
    remembered: Vec<StackId>,
    /// The frames of those whose nodes were in another table.
    detached: BTreeMap<usize, Vec<u64>>,
}

const ABSENT: StackId = StackId::MAX;

/// The reason why [`merge`] returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merged {
    Everything,
    /// The member is full. Finish it, then call again with the same limit.
    UntilFull,
}

/// Packs the records with stamps below `limit`, lowest stamp first.
pub fn merge<S: Source>(buffers: &mut [S], limit: u64, packer: &mut Packer) -> Result<Merged, Error> {
    if packer.wants_new_table() {
        for buffer in buffers.iter_mut() {
            buffer.pending().1.detach(packer);
        }
        packer.start_new_table();
    }
    let waiting = buffers.iter_mut().enumerate().filter_map(|(at, buffer)| Some(Reverse((next_stamp(buffer)?, at))));
    let mut queue: BinaryHeap<_> = waiting.collect();
    let mut next = queue.pop();
    while let Some(Reverse((_, at))) = next.filter(|next| next.0.0 < limit) {
        if packer.is_full() {
            return Ok(Merged::UntilFull);
        }
        let buffer = &mut buffers[at];
        let (words, state) = buffer.pending();
        let packed = state.pack_run(words, queue.peek().map_or(limit, |second| limit.min(second.0.0)), packer)?;
        buffer.consume(packed);
        next = match next_stamp(buffer).map(|stamp| Reverse((stamp, at))) {
            Some(own) => {
                Some(queue.peek_mut().filter(|other| **other > own).map_or(own, |mut it| replace(&mut *it, own)))
            }
            None => queue.pop(),
        };
    }
    Ok(Merged::Everything)
}

#[inline]
fn next_stamp(buffer: &mut impl Source) -> Option<u64> {
    let (words, state) = buffer.pending();
    words.first().map(|&head| if head as u8 == record::STAMP { head >> 8 } else { state.stamp })
}

const MALFORMED: Error = Error::Malformed("a journal record");

#[inline]
fn take_word(words: &mut &[u64]) -> Result<u64, Error> {
    words.split_off_first().copied().ok_or(MALFORMED)
}

impl BufferState {
    /// Learns from records that are already in the trace.
    pub fn skip(&mut self, mut words: &[u64]) -> Result<(), Error> {
        let mut discarded = Packer::new(0);
        while !words.is_empty() {
            words = &words[self.pack_run(words, u64::MAX, &mut discarded)?..];
        }
        self.detach(&discarded);
        Ok(())
    }

    /// Stops depending on the packer's stack table.
    fn detach(&mut self, packer: &Packer) {
        if let Some(last) = self.nodes.last() {
            self.detached_frames = packer.frames_of(last.id);
            self.nodes.clear();
        }
        for (number, stack) in self.remembered.drain(..).enumerate().filter(|&(_, stack)| stack != ABSENT) {
            self.detached.insert(number, packer.frames_of(stack));
        }
    }

    /// Packs the records of the first stamp and of any more below `until`, and gives the number of their words.
    fn pack_run(&mut self, all: &[u64], until: u64, packer: &mut Packer) -> Result<usize, Error> {
        let mut words = all;
        if let Some(head) = words.first().filter(|&&head| head as u8 == record::STAMP) {
            self.stamp = head >> 8;
            words = &words[1..];
        }
        packer.thread(self.thread);
        while let Some((&head, rest)) = words.split_first() {
            let value = head >> 8;
            match head as u8 {
                record::FREE => {
                    words = rest;
                    packer.free(MALLOC_HEAP, value);
                }
                record::ALLOC => {
                    words = rest;
                    let (size, stack) = self.take_shape(&mut words, packer)?;
                    packer.alloc(MALLOC_HEAP, value, size, stack);
                }
                record::STAMP if value >= until => break,
                _ => words = self.pack_less_usual(head, rest, packer)?,
            }
        }
        Ok(all.len() - words.len())
    }

    /// Packs a record that names its heap, and all such that follow it.
    #[inline(never)]
    fn pack_in_heap<'a>(
        &mut self,
        mut head: u64,
        mut words: &'a [u64],
        packer: &mut Packer,
    ) -> Result<&'a [u64], Error> {
        loop {
            let (heap, address) = ((head >> 8) as HeapId, take_word(&mut words)?);
            if head as u8 == record::HEAP_FREE {
                packer.free(heap, address);
            } else {
                let size = take_word(&mut words)?;
                let (_, stack) = self.take_shape(&mut words, packer)?;
                packer.alloc(heap, address, size, stack);
            }
            match words {
                [next, rest @ ..] if matches!(*next as u8, record::HEAP_ALLOC | record::HEAP_FREE) => {
                    (head, words) = (*next, rest);
                }
                _ => return Ok(words),
            }
        }
    }

    #[inline(never)]
    fn pack_less_usual<'a>(
        &mut self,
        head: u64,
        mut words: &'a [u64],
        packer: &mut Packer,
    ) -> Result<&'a [u64], Error> {
        let value = head >> 8;
        match head as u8 {
            record::STAMP => self.stamp = value,
            record::HEAP_ALLOC | record::HEAP_FREE => return self.pack_in_heap(head, words, packer),
            record::THREAD => {
                self.thread = value as ThreadId;
                packer.thread(self.thread);
            }
            record::REMEMBER => {
                let stack = self.nodes.last().filter(|_| value < record::REMEMBERED_STACKS as u64).ok_or(MALFORMED)?;
                self.remember(value as usize, stack.id);
            }
            record::TIME => packer.pass_time(value),
            record::REALLOC_BEGIN => packer.realloc_begin(value),
            record::REALLOC => {
                let (size, stack) = self.take_shape(&mut words, packer)?;
                packer.realloc(value, size, stack);
            }
            record::REALLOC_FREED => packer.realloc_freed(),
            record::REALLOC_FAILED => packer.realloc_failed(),
            record::WIDE_REALLOC => {
                let (address, size) = (take_word(&mut words)?, take_word(&mut words)?);
                let (_, stack) = self.take_shape(&mut words, packer)?;
                packer.realloc(address, size, stack);
            }
            record::NOTE => {
                let padded = words.split_off(..value.div_ceil(8) as usize).ok_or(MALFORMED)?;
                packer.encoded_note(value as usize, padded.iter().flat_map(|word| word.to_le_bytes()))?;
            }
            _ => return Err(MALFORMED),
        }
        Ok(words)
    }

    fn remember(&mut self, number: usize, stack: StackId) {
        self.remembered.resize(self.remembered.len().max(number + 1), ABSENT);
        self.remembered[number] = stack;
    }

    #[cold]
    fn intern_detached(&mut self, number: usize, packer: &mut Packer) -> Option<StackId> {
        let stack = packer.intern(EMPTY_STACK, &self.detached.remove(&number)?, |_| {});
        self.remember(number, stack);
        Some(stack)
    }

    #[inline(always)]
    fn take_shape(&mut self, words: &mut &[u64], packer: &mut Packer) -> Result<(u64, StackId), Error> {
        let (size, kept, new) = record::split_shape(take_word(words)?);
        let stack = if kept == record::REMEMBERED {
            let stack = self.remembered.get(new).copied().filter(|&stack| stack != ABSENT);
            stack.or_else(|| self.intern_detached(new, packer))
        } else {
            self.intern(kept, words.split_off(..new).ok_or(MALFORMED)?, packer)
        };
        Ok((size, stack.ok_or(MALFORMED)?))
    }

    #[inline(never)]
    fn intern(&mut self, kept: usize, new: &[u64], packer: &mut Packer) -> Option<StackId> {
        if kept > self.nodes.len() || !self.detached_frames.is_empty() {
            return self.intern_after_detached(kept, new, packer);
        }
        self.nodes.truncate(kept);
        Some(packer.extend(&mut self.nodes, new))
    }

    #[cold]
    fn intern_after_detached(&mut self, kept: usize, new: &[u64], packer: &mut Packer) -> Option<StackId> {
        let frames = [std::mem::take(&mut self.detached_frames).get(..kept)?, new].concat();
        Some(packer.extend(&mut self.nodes, &frames))
    }
}
