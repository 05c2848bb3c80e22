//! Finding the memory of glibc's `malloc`, and its free chunks, by their headers.
//!
//! A chunk's second word is its size, with three flags. Nothing read here is trusted: the program may have damaged a
//! heap, or a thread may have been stopped while it changed one.

use super::mappings::{ARENA_HEAP_BYTES, Mapping};
use super::notes::{Sink, store_ranges};
use super::pages::Memory;
use super::ranges::RangeSet;
use crate::base::arch::PAGE;
use crate::base::loader;
use std::ops::Range;
use track_format::scan::{Obstacle, RangeKind, ScanNote};

/// The most places in a mapping that are tried for such a heap. A program may reserve terabytes.
const MOST_TRIED: usize = 4096;
/// The size of an arena's own record, which follows the header of its first heap.
const ARENA_BYTES: usize = 2200;
const SMALLEST_CHUNK: usize = 32;
const PREVIOUS_IN_USE: usize = 1;
const IS_MAPPED: usize = 2;
const WORDS_AT_ONCE: usize = 4096;

/// A stretch of chunks.
pub struct Heap {
    pub range: Range<usize>,
    first_chunk: usize,
    /// The address of its arena, or 0 for the main one.
    arena: usize,
    /// The start of the arena's heap before this one, or 0.
    previous: usize,
}

/// Gives the heaps of further arenas that start in a mapping.
pub fn arena_heaps<'a>(memory: &'a Memory, mapping: &Mapping) -> impl Iterator<Item = Heap> + 'a {
    let starts = (mapping.range.start.next_multiple_of(ARENA_HEAP_BYTES)..mapping.range.end).step_by(ARENA_HEAP_BYTES);
    starts.take(MOST_TRIED).filter_map(|start| {
        let mut header = [0; 4];
        memory.read(start, &mut header);
        let [arena, previous, used, writable] = header;
        let header_bytes = arena % ARENA_HEAP_BYTES;
        let has_links = (32..=64).contains(&header_bytes) && previous.is_multiple_of(ARENA_HEAP_BYTES);
        let first_chunk = (start + header_bytes + if previous == 0 { ARENA_BYTES } else { 0 }).next_multiple_of(16);
        let is_heap = has_links && (1..=writable).contains(&used) && writable <= ARENA_HEAP_BYTES;
        is_heap.then(|| Heap { range: start..start + used, first_chunk, arena, previous })
    })
}

/// Gives the memory below the program break. Without randomisation its mapping may begin with the program's data.
fn main_heap(mappings: &[Mapping]) -> Option<Heap> {
    let mut parts = mappings.iter().filter(|mapping| mapping.name == b"[heap]").map(|mapping| &mapping.range);
    let first = parts.next()?;
    let end = parts.next_back().unwrap_or(first).end;
    let program = loader::all().find(|module| module.range.contains(&first.start));
    let start = program.map_or(first.start, |module| module.range.end.next_multiple_of(PAGE));
    Some(Heap { range: start..end, first_chunk: start, arena: 0, previous: 0 })
}

/// Makes the notes on the heaps, their free chunks, and the chunks that are mappings of their own.
pub fn describe(memory: &Memory, mappings: &[Mapping], own: &RangeSet, sink: Sink) -> Result<(), Obstacle> {
    let anonymous = || mappings.iter().filter(|mapping| mapping.is_anonymous() && mapping.is_worth_reading());
    let mut heaps = Vec::from_iter(anonymous().flat_map(|it| arena_heaps(memory, it)).chain(main_heap(mappings)));
    heaps.sort_unstable_by_key(|heap| heap.range.start);
    let mut window = Window { memory, words: vec![0; WORDS_AT_ONCE], held: 0..0 };
    for heap in &heaps {
        let mut chunks = FreeChunks { window: &mut window, ahead: heap.first_chunk..heap.range.end };
        store_ranges(RangeKind::FreeChunk, &mut chunks, sink)?;
        // The program may have moved the break itself, so only what the chunks cover is known to be malloc's.
        let end = if heap.arena == 0 { chunks.ahead.start } else { heap.range.end };
        let is_last = heaps.iter().all(|other| other.previous != heap.range.start);
        sink(ScanNote::Heap { start: heap.range.start as u64, end: end as u64, arena: heap.arena as u64, is_last })?;
    }
    // The kernel joins neighbouring mappings into one, and splits one that is advised or protected in part.
    let parts = |mapping: &Mapping| own.parts_outside(mapping.range.clone());
    let joined = RangeSet::new(mappings.iter().filter(|mapping| mapping.is_anonymous()).flat_map(parts));
    let mut covered = 0;
    let mut chunks = Vec::new();
    for part in anonymous().flat_map(parts) {
        let Some(whole) = joined.find(part.start).filter(|_| part.start >= covered) else { continue };
        covered = end_of_mapped_chunks(memory, part.start..whole.end);
        chunks.extend((covered != part.start).then_some(part.start..covered));
    }
    store_ranges(RangeKind::MappedChunk, chunks.into_iter(), sink)
}

/// Gives the address after the chunks, each a mapping of its own, with which a range begins.
fn end_of_mapped_chunks(memory: &Memory, mut ahead: Range<usize>) -> usize {
    let mut header = [0; 2];
    while !ahead.is_empty() && memory.read(ahead.start, &mut header) == header.len() {
        let size = header[1] ^ IS_MAPPED;
        if header[0] != 0 || !size.is_multiple_of(PAGE) || !(PAGE..=ahead.len()).contains(&size) {
            break;
        }
        ahead.start += size;
    }
    ahead.start
}

/// A piece of memory that has been read ahead.
struct Window<'a> {
    memory: &'a Memory,
    words: Vec<usize>,
    held: Range<usize>,
}

impl Window<'_> {
    /// Reads a word, and up to `ahead` bytes with it.
    fn word(&mut self, address: usize, ahead: usize) -> Option<usize> {
        if !self.held.contains(&address) {
            let count = self.memory.read(address, &mut self.words[..(ahead / 8).clamp(1, WORDS_AT_ONCE)]);
            self.held = address..address + 8 * count;
        }
        self.held.contains(&address).then(|| self.words[(address - self.held.start) / 8])
    }
}

/// A walk over a heap that gives its free chunks, and stops at the first header that makes no sense. Chunks in a
/// thread's cache or a fast bin are marked as in use.
struct FreeChunks<'a, 'b> {
    window: &'a mut Window<'b>,
    ahead: Range<usize>,
}

impl Iterator for FreeChunks<'_, '_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        while !self.ahead.is_empty() {
            let start = self.ahead.start;
            let header = self.window.word(start + 8, 8)?;
            let size = header & !7;
            if header & IS_MAPPED != 0
                || !size.is_multiple_of(16)
                || !(SMALLEST_CHUNK..=self.ahead.len()).contains(&size)
            {
                break;
            }
            self.ahead.start += size;
            // Among large chunks, reading ahead would fetch pages for nothing.
            let ahead = if size < PAGE { self.ahead.len().saturating_sub(8) } else { 8 };
            if self.ahead.is_empty() || self.window.word(self.ahead.start + 8, ahead)? & PREVIOUS_IN_USE == 0 {
                return Some(start..self.ahead.start);
            }
        }
        self.ahead.end = self.ahead.start;
        None
    }
}
