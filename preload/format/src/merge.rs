//! Puts the raw records of a process's lanes into one order, and packs them.

use crate::Error;
use crate::event::{EMPTY_STACK, MALLOC_HEAP, StackId, ThreadId};
use crate::journal::record;
use crate::pack::Packer;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// The records of one lane that are committed and not yet packed.
pub trait Source {
    /// The next of them, whole and from one chunk, with the lane's state. Empty when there are no more.
    fn pending(&mut self) -> (&[u64], &mut LaneState);
    fn consume(&mut self, words: usize);
}

/// What a lane's earlier records imply for its next.
#[derive(Default)]
pub struct LaneState {
    stamp: u64,
    thread: ThreadId,
    frames: Vec<u64>,
    /// The nodes of the outermost `frames`, in stack table `table`.
    nodes: Vec<StackId>,
    table: u32,
}

/// Why [`merge`] returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merged {
    Everything,
    /// Finish the member, then call again with the same limit.
    UntilFull,
}

/// Packs the records with stamps below `limit`, lowest stamp first.
pub fn merge<S: Source>(lanes: &mut [S], limit: u64, packer: &mut Packer) -> Result<Merged, Error> {
    let waiting = lanes.iter_mut().enumerate().filter_map(|(at, lane)| Some(Reverse((next_stamp(lane)?, at))));
    let mut queue: BinaryHeap<_> = waiting.collect();
    while let Some(mut first) = queue.peek_mut().filter(|first| first.0.0 < limit) {
        if packer.is_full() {
            return Ok(Merged::UntilFull);
        }
        let lane = &mut lanes[first.0.1];
        let (words, state) = lane.pending();
        let packed = state.pack_run(words, packer)?;
        lane.consume(packed);
        match next_stamp(lane) {
            Some(stamp) => first.0.0 = stamp,
            None => drop(PeekMut::pop(first)),
        }
    }
    Ok(Merged::Everything)
}

#[inline]
fn next_stamp(lane: &mut impl Source) -> Option<u64> {
    let (words, state) = lane.pending();
    words.first().map(|&head| if head as u8 == record::STAMP { head >> 8 } else { state.stamp })
}

const MALFORMED: Error = Error::Malformed("a journal record");

#[inline]
fn take_word(words: &mut &[u64]) -> Result<u64, Error> {
    words.split_off_first().copied().ok_or(MALFORMED)
}

impl LaneState {
    /// Learns from records that are already in the trace.
    pub fn skip(&mut self, mut words: &[u64]) -> Result<(), Error> {
        let mut discarded = Packer::new(0);
        while !words.is_empty() {
            words = &words[self.pack_run(words, &mut discarded)?..];
        }
        self.nodes.clear();
        Ok(())
    }

    /// Packs the records of one stamp, as far as `all` goes, and gives the number of words that they took.
    fn pack_run(&mut self, all: &[u64], packer: &mut Packer) -> Result<usize, Error> {
        if self.table != packer.table() {
            self.table = packer.table();
            self.nodes.clear();
        }
        let mut words = all;
        if let Some(head) = words.first().filter(|&&head| head as u8 == record::STAMP) {
            self.stamp = head >> 8;
            words = &words[1..];
        }
        packer.thread(self.thread);
        while let Some((&head, rest)) = words.split_first().filter(|(head, _)| **head as u8 != record::STAMP) {
            words = rest;
            let value = head >> 8;
            match head as u8 {
                record::FREE => packer.free(MALLOC_HEAP, value),
                record::ALLOC => {
                    let (size, stack) = self.take_shape(&mut words, packer)?;
                    packer.alloc(MALLOC_HEAP, value, size, stack);
                }
                tag => words = self.pack_less_usual(tag, value, words, packer)?,
            }
        }
        Ok(all.len() - words.len())
    }

    #[inline(never)]
    fn pack_less_usual<'a>(
        &mut self,
        tag: u8,
        value: u64,
        mut words: &'a [u64],
        packer: &mut Packer,
    ) -> Result<&'a [u64], Error> {
        match tag {
            record::THREAD => {
                self.thread = value as ThreadId;
                packer.thread(self.thread);
            }
            record::REALLOC_BEGIN => packer.realloc_begin(value),
            record::REALLOC => {
                let (size, stack) = self.take_shape(&mut words, packer)?;
                packer.realloc(value, size, stack);
            }
            record::REALLOC_FREED => packer.realloc_freed(),
            record::REALLOC_FAILED => packer.realloc_failed(),
            record::HEAP_ALLOC | record::WIDE_REALLOC => {
                let (address, size) = (take_word(&mut words)?, take_word(&mut words)?);
                let (_, stack) = self.take_shape(&mut words, packer)?;
                match tag {
                    record::HEAP_ALLOC => packer.alloc(value as u32, address, size, stack),
                    _ => packer.realloc(address, size, stack),
                }
            }
            record::HEAP_FREE => packer.free(value as u32, take_word(&mut words)?),
            record::NOTE => {
                let padded = words.split_off(..value.div_ceil(8) as usize).ok_or(MALFORMED)?;
                packer.encoded_note(value as usize, padded.iter().flat_map(|word| word.to_le_bytes()))?;
            }
            _ => return Err(MALFORMED),
        }
        Ok(words)
    }

    #[inline(always)]
    fn take_shape(&mut self, words: &mut &[u64], packer: &mut Packer) -> Result<(u64, StackId), Error> {
        let (size, kept, new) = record::split_shape(take_word(words)?);
        let new = words.split_off(..new).filter(|_| kept <= self.frames.len()).ok_or(MALFORMED)?;
        let Self { frames, nodes, .. } = self;
        frames.truncate(kept);
        // One at a time: there are too few for a call to memcpy to pay.
        new.iter().for_each(|&frame| frames.push(frame));
        nodes.truncate(kept);
        let parent = nodes.last().copied().unwrap_or(EMPTY_STACK);
        Ok((size, packer.intern(parent, &frames[nodes.len()..], |node| nodes.push(node))))
    }
}
