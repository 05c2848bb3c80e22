//! The system's allocator, which keeps to the memory limit and asks for huge pages for large blocks.
//!
//! A profile is a few long vectors, each filled once. Faulting them in page by page took a fifth of a report's time.

use super::guard;
use std::alloc::{GlobalAlloc, Layout, System};

/// Blocks from this size on get huge pages. It is twice a huge page, so that one fits wherever the block starts.
const LARGE_BYTES: usize = 4 << 20;

/// The executable's global allocator. It never returns null: the command ends with a message instead.
pub struct Allocator;

/// Asks for huge pages for `block` if it is large, and returns it. If it is null, the command ends.
///
/// # Safety
/// `block` is null, or live and from [`System`].
#[inline]
unsafe fn granted(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        guard::refused();
    }
    if size >= LARGE_BYTES {
        // SAFETY: `System` is malloc. The advice covers only pages that the block touches, and changes no contents.
        unsafe {
            // Advising only a part of the block's mapping would split that, and `realloc` would then have to copy.
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let length = before + libc::malloc_usable_size(block.cast());
            libc::madvise(block.wrapping_sub(before).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
    block
}

// SAFETY: every call is passed on to `System` as it is, and its result is returned as it is. Nothing unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        guard::charge(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { granted(System.alloc(layout), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        guard::charge(layout.size());
        // SAFETY: as above.
        unsafe { granted(System.alloc_zeroed(layout), layout.size()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        guard::charge(size.saturating_sub(layout.size()));
        // SAFETY: as above.
        unsafe { granted(System.realloc(block, layout, size), size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
