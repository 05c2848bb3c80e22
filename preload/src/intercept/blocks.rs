//! Records the three things that can happen to a block of the malloc heap, around the allocator's own call.
//!
//! Each has a plain path for exact recording, a check that lets a skipped call jump straight on, and a general path.

use crate::base::arch::Caller;
use crate::base::real::Pointer;
use crate::core::entry::{EnteredBuffer, with_buffer};
use crate::core::events;
use crate::core::selection::mode;
use crate::core::thread_buffer::ThreadBuffer;
use crate::features::annotations::lookup;
use track_format::journal::record::{self, head};

/// The most bytes of a new block that are cleared for a scan. Clearing more would make untouched pages resident.
const MOST_CLEARED: usize = 4096;

#[inline(always)]
pub fn allocate(size: usize, caller: Caller, real: impl FnOnce(usize) -> Pointer) -> Pointer {
    match mode() {
        mode if mode.is_plain() => allocate_plainly(size, caller, real),
        mode if mode.skips_allocation(size) => real(size),
        _ => allocate_in_general(size, caller, real),
    }
}

#[inline(never)]
fn allocate_plainly(size: usize, caller: Caller, real: impl FnOnce(usize) -> Pointer) -> Pointer {
    let Some(mut buffer) = EnteredBuffer::quickly(caller) else { return allocate_in_general(size, caller, real) };
    let block = real(size);
    if !block.is_null() {
        buffer.allocated(record::ALLOC, block as u64, size as u64, caller);
    }
    block
}

/// Records a block that the program says it has allocated. Its memory is not touched.
#[inline(always)]
pub fn announce(block: Pointer, size: usize, caller: Caller) {
    match mode() {
        mode if mode.is_plain() => _ = allocate_plainly(size, caller, |_| block),
        mode if mode.skips_allocation(size) => {}
        _ => _ = record_allocation(size, caller, |_| block),
    }
}

#[inline(never)]
fn allocate_in_general(size: usize, caller: Caller, real: impl FnOnce(usize) -> Pointer) -> Pointer {
    record_allocation(size, caller, move |size| {
        let block = real(size);
        if mode().clears_blocks() && !block.is_null() {
            // SAFETY: the allocator has just handed out this many bytes, whose contents are unspecified or zero.
            unsafe { block.cast::<u8>().write_bytes(0, size.min(MOST_CLEARED)) };
        }
        block
    })
}

#[inline(always)]
fn record_allocation(size: usize, caller: Caller, real: impl FnOnce(usize) -> Pointer) -> Pointer {
    with_buffer(caller, move |buffer| {
        // Decided whatever follows: a draw that was due and is left would make the next block likelier.
        let taken = mode().takes_allocation(size, caller);
        let block = real(size);
        if let Some(buffer) = buffer.filter(|_| taken && !block.is_null()) {
            keep(buffer, record::ALLOC, block, size, caller);
        }
        block
    })
}

#[inline(never)]
fn keep(buffer: &mut ThreadBuffer, tag: u8, block: Pointer, size: usize, caller: Caller) {
    buffer.allocated(tag, block as u64, size as u64, caller);
    buffer.log.writer.expect_growth(size as u64);
    mode().expect_free(block as usize);
    lookup::add_to_malloc(buffer, block as u64, size as u64, caller);
}

#[inline(always)]
pub fn release(block: Pointer, caller: Caller, real: impl FnOnce(Pointer)) {
    match mode() {
        mode if mode.is_plain() => release_plainly(block, caller, real),
        mode if mode.skips_free(block as usize) => real(block),
        _ => release_in_general(block, caller, real),
    }
}

#[inline(never)]
fn release_plainly(block: Pointer, caller: Caller, real: impl FnOnce(Pointer)) {
    let Some(mut buffer) = EnteredBuffer::quickly(caller) else { return release_in_general(block, caller, real) };
    buffer.freeing(record::FREE, block as u64);
    real(block);
}

#[inline(never)]
fn release_in_general(block: Pointer, caller: Caller, real: impl FnOnce(Pointer)) {
    if mode().watches_releases() {
        events::notify_release(block as usize, caller);
        if mode().after_watching().skips_free(block as usize) {
            return real(block);
        }
    }
    with_buffer(caller, move |buffer| {
        if let Some(buffer) = buffer.filter(|_| mode().takes_free(block as usize)) {
            buffer.freeing(record::FREE, block as u64);
            lookup::take_from_malloc(buffer, block as u64);
        }
        real(block);
    })
}

/// Records a `realloc` around the real call. `old` is not null.
#[inline(always)]
pub fn reallocate(old: Pointer, size: usize, caller: Caller, real: impl FnOnce(Pointer, usize) -> Pointer) -> Pointer {
    match mode() {
        mode if mode.is_plain() && size != 0 => reallocate_plainly(old, size, caller, real),
        mode if mode.skips_free(old as usize) && mode.skips_allocation(size) => real(old, size),
        _ => reallocate_in_general(old, size, caller, real),
    }
}

#[inline(never)]
fn reallocate_plainly(
    old: Pointer,
    size: usize,
    caller: Caller,
    real: impl FnOnce(Pointer, usize) -> Pointer,
) -> Pointer {
    let Some(mut buffer) = EnteredBuffer::quickly(caller) else {
        return reallocate_in_general(old, size, caller, real);
    };
    buffer.freeing(record::REALLOC_BEGIN, old as u64);
    let block = real(old, size);
    if block.is_null() {
        buffer.log.append([head(record::REALLOC_FAILED, 0)]);
    } else {
        buffer.allocated(record::REALLOC, block as u64, size as u64, caller);
    }
    block
}

#[inline(never)]
fn reallocate_in_general(
    old: Pointer,
    size: usize,
    caller: Caller,
    real: impl FnOnce(Pointer, usize) -> Pointer,
) -> Pointer {
    with_buffer(caller, move |buffer| {
        let taken = mode().takes_allocation(size, caller);
        let Some(buffer) = buffer else { return real(old, size) };
        if !mode().takes_free(old as usize) {
            let block = real(old, size);
            if taken && !block.is_null() {
                keep(buffer, record::ALLOC, block, size, caller);
            }
            return block;
        }
        buffer.freeing(record::REALLOC_BEGIN, old as u64);
        let entry = lookup::take_from_malloc(buffer, old as u64);
        let block = real(old, size);
        if block.is_null() && size != 0 {
            buffer.log.append([head(record::REALLOC_FAILED, 0)]);
            mode().expect_free(old as usize);
            if let Some(entry) = entry {
                lookup::put_back_in_malloc(old as u64, entry);
            }
        } else if taken && !block.is_null() {
            keep(buffer, record::REALLOC, block, size, caller);
        } else {
            buffer.log.append([head(record::REALLOC_FREED, 0)]);
        }
        block
    })
}
