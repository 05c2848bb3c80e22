//! The C allocator.

use super::set_errno;
use crate::arch::{Caller, export_with_caller};
use crate::entry::{notice_unloading, with_lane};
use crate::next::{self, bootstrap};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use track_format::journal::record::{self, head};

type Pointer = *mut c_void;

export_with_caller! {
    malloc => on_malloc;
    calloc => on_calloc;
    realloc => on_realloc;
    reallocarray => on_reallocarray;
    posix_memalign => on_posix_memalign;
    aligned_alloc => on_aligned_alloc;
    memalign => on_memalign;
    valloc => on_valloc;
    pvalloc => on_pvalloc;
    free => on_free;
    // Plain `free` is a valid way to do these, and most C libraries lack them.
    free_sized => on_free;
    free_aligned_sized => on_free;
}

#[inline(always)]
pub fn allocate(size: usize, caller: Caller, real: impl FnOnce() -> Pointer) -> Pointer {
    with_lane(caller, move |lane| {
        let block = real();
        if let Some(lane) = lane.filter(|_| !block.is_null()) {
            lane.allocated(record::ALLOC, block as u64, size as u64, caller);
        }
        block
    })
}

/// Defines hooks that pass their arguments on and allocate `$size` bytes.
macro_rules! allocating {
    ($($body:ident = $real:ident($($arg:ident),*) of $size:expr;)*) => {$(
        unsafe extern "C" fn $body($($arg: usize,)* caller: Caller) -> Pointer {
            // SAFETY: the program's own call, passed on.
            allocate($size, caller, move || unsafe { next::$real($($arg),*) })
        }
    )*};
}

allocating! {
    on_malloc = malloc(size) of size;
    on_calloc = calloc(count, size) of count.wrapping_mul(size);
    on_aligned_alloc = aligned_alloc(alignment, size) of size;
    on_memalign = memalign(alignment, size) of size;
    on_valloc = valloc(size) of size;
    on_pvalloc = pvalloc(size) of size;
}

unsafe extern "C" fn on_posix_memalign(out: *mut Pointer, alignment: usize, size: usize, caller: Caller) -> c_int {
    let mut error = 0;
    // SAFETY: the program's own call, passed on; success has written `out`.
    allocate(size, caller, || unsafe {
        error = next::posix_memalign(out, alignment, size);
        if error == 0 { *out } else { null_mut() }
    });
    error
}

pub unsafe extern "C" fn on_free(block: Pointer, caller: Caller) {
    if block.is_null() || bootstrap::owns(block) {
        return;
    }
    notice_unloading(block as usize);
    with_lane(caller, move |lane| {
        if let Some(lane) = lane {
            lane.freeing(record::FREE, block as u64);
        }
        // SAFETY: the program's own call, passed on.
        unsafe { next::free(block) }
    })
}

unsafe extern "C" fn on_realloc(old: Pointer, size: usize, caller: Caller) -> Pointer {
    // SAFETY: the program's own call, passed on.
    let real = move || unsafe { next::realloc(old, size) };
    if old.is_null() {
        return allocate(size, caller, real);
    }
    if bootstrap::owns(old) {
        // SAFETY: the copy stays within the new block and the bootstrap buffer.
        return unsafe {
            let block = on_malloc(size, caller);
            if !block.is_null() {
                block.copy_from(old, size.min(bootstrap::room_at(old)));
            }
            block
        };
    }
    with_lane(caller, move |lane| {
        let Some(lane) = lane else { return real() };
        lane.freeing(record::REALLOC_BEGIN, old as u64);
        let block = real();
        match (block.is_null(), size) {
            (false, _) => lane.allocated(record::REALLOC, block as u64, size as u64, caller),
            (true, 0) => lane.log.append([head(record::REALLOC_FREED, 0)]),
            (true, _) => lane.log.append([head(record::REALLOC_FAILED, 0)]),
        }
        block
    })
}

/// The C library's calls `realloc`, and so would be counted twice.
unsafe extern "C" fn on_reallocarray(old: Pointer, count: usize, size: usize, caller: Caller) -> Pointer {
    let Some(size) = count.checked_mul(size) else {
        set_errno(libc::ENOMEM);
        return null_mut();
    };
    // SAFETY: the program's own call, passed on.
    unsafe { on_realloc(old, size, caller) }
}
