//! A stand-in allocator for `dlsym`, which may allocate while it looks for the real one. It never reuses a block.

use super::next::Pointer;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const WORDS: usize = 2048;

#[repr(align(16))]
struct Buffer([AtomicU64; WORDS]);

static BUFFER: Buffer = Buffer([const { AtomicU64::new(0) }; WORDS]);
static USED: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn owns(block: Pointer) -> bool {
    (block as usize).wrapping_sub(BUFFER.0.as_ptr() as usize) < size_of::<Buffer>()
}

/// Gives the most bytes that a block of the buffer can hold.
pub fn room_at(block: Pointer) -> usize {
    BUFFER.0.as_ptr_range().end as usize - block as usize
}

pub extern "C" fn malloc(size: usize) -> Pointer {
    let words = (size.min(size_of::<Buffer>()) / 16 + 1) * 2;
    let start = USED.fetch_add(words, Ordering::Relaxed);
    BUFFER.0.get(start..start + words).map_or(null_mut(), |block| block.as_ptr() as Pointer)
}

pub extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    malloc(count.saturating_mul(size))
}

pub extern "C" fn ignore() {}

pub extern "C" fn refuse() -> Pointer {
    null_mut()
}

pub extern "C" fn no_memory() -> c_int {
    libc::ENOMEM
}
