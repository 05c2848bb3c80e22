//! Finding the anonymous memory that the program has mapped past the hooks, as by a bare system call.
//!
//! It may hold the only pointer to a block. It can be told from an allocator's memory, which points at lost blocks, only
//! if that allocator is glibc's.

use super::glibc::Layout;
use super::mappings::Mapping;
use super::pages::Memory;
use super::ranges::RangeSet;
use crate::base::real;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

/// The size and alignment of the heaps of glibc's further arenas.
const ARENA_HEAP_BYTES: usize = 64 << 20;
/// The most places in a mapping that are tried for such a heap. A program may reserve terabytes.
const MOST_TRIED: usize = 4096;

static ALLOCATOR_HAS_MAPPED: AtomicBool = AtomicBool::new(false);

/// Notes that an allocator has called `mmap`, which glibc's never does.
pub fn notice_allocator_mapping() {
    ALLOCATOR_HAS_MAPPED.store(true, Ordering::Relaxed);
}

/// Gives the anonymous memory that is not `malloc`'s heaps, or none if that cannot be told. It includes the mmap heap
/// and the large blocks that `malloc` has mapped, which the reader knows.
pub fn find(memory: &Memory, mappings: &[Mapping], layout: &Layout) -> Vec<Range<usize>> {
    let is_glibcs = real::allocator_module().contains(&layout.exit_functions[0]);
    // Without the lists, the stacks of ended threads are not known.
    if !is_glibcs || ALLOCATOR_HAS_MAPPED.load(Ordering::Relaxed) || layout.thread_lists.is_none() {
        return Vec::new();
    }
    let anonymous = mappings.iter().filter(|mapping| mapping.is_anonymous() && mapping.is_worth_reading());
    let outside_heaps = |mapping: &Mapping| {
        let starts =
            (mapping.range.start.next_multiple_of(ARENA_HEAP_BYTES)..mapping.range.end).step_by(ARENA_HEAP_BYTES);
        let heaps = starts.take(MOST_TRIED).filter(|&start| is_arena_heap(memory, start));
        RangeSet::new(heaps.map(|start| start..start + ARENA_HEAP_BYTES)).parts_outside(mapping.range.clone())
    };
    anonymous.flat_map(outside_heaps).collect()
}

/// Tells by its header whether such a heap starts here. Its arena follows the header of the arena's first heap.
fn is_arena_heap(memory: &Memory, start: usize) -> bool {
    let mut header = [0; 4];
    memory.read(start, &mut header);
    let [arena, previous, used, writable] = header;
    let has_links = (32..=64).contains(&(arena % ARENA_HEAP_BYTES)) && previous.is_multiple_of(ARENA_HEAP_BYTES);
    has_links && (1..=writable).contains(&used) && writable <= ARENA_HEAP_BYTES
}
