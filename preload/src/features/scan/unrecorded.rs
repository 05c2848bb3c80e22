//! Finding the anonymous memory that the program has mapped past the hooks, as by a bare system call.
//!
//! It may hold the only pointer to a block. It can be told from an allocator's memory, which points at lost blocks, only
//! if that allocator is glibc's.

use super::glibc::{self, Layout};
use super::glibc_heaps::arena_heaps;
use super::mappings::{ARENA_HEAP_BYTES, Mapping};
use super::pages::Memory;
use super::ranges::RangeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

static ALLOCATOR_HAS_MAPPED: AtomicBool = AtomicBool::new(false);

/// Notes that an allocator has called `mmap`, which glibc's never does.
pub fn notice_allocator_mapping() {
    ALLOCATOR_HAS_MAPPED.store(true, Ordering::Relaxed);
}

/// Gives the anonymous memory that is not `malloc`'s heaps, or none if that cannot be told. It includes the mmap heap
/// and the large blocks that `malloc` has mapped, which the reader knows.
pub fn find(memory: &Memory, mappings: &[Mapping], layout: &Layout) -> Vec<Range<usize>> {
    // Without the lists, the stacks of ended threads are not known.
    if !glibc::provides_malloc() || ALLOCATOR_HAS_MAPPED.load(Ordering::Relaxed) || layout.thread_lists.is_none() {
        return Vec::new();
    }
    let anonymous = mappings.iter().filter(|mapping| mapping.is_anonymous() && mapping.is_worth_reading());
    let outside_heaps = |mapping: &Mapping| {
        let heaps = arena_heaps(memory, mapping).map(|heap| heap.range.start..heap.range.start + ARENA_HEAP_BYTES);
        RangeSet::new(heaps).parts_outside(mapping.range.clone())
    };
    anonymous.flat_map(outside_heaps).collect()
}
