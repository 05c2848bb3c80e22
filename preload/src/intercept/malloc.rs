//! The C allocator.

use super::blocks::{allocate, reallocate, release};
use super::errno::set_errno;
use crate::base::arch::{Caller, export_with_caller};
use crate::base::loader;
use crate::base::real::{self, Pointer, bootstrap};
use crate::core::entry::notice_unloading;
use crate::core::loading;
use std::ffi::c_int;
use std::ptr::null_mut;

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

/// Defines hooks that take a size, after the argument that is named.
macro_rules! allocating {
    ($($body:ident = $real:ident($($arg:ident)?);)*) => {$(
        unsafe extern "C" fn $body($($arg: usize,)? size: usize, caller: Caller) -> Pointer {
            // SAFETY: the program's own call, passed on.
            allocate(size, caller, move |size| unsafe { real::$real($($arg,)? size) })
        }
    )*};
}

allocating! {
    on_malloc = malloc();
    on_aligned_alloc = aligned_alloc(alignment);
    on_memalign = memalign(alignment);
    on_valloc = valloc();
    on_pvalloc = pvalloc();
}

unsafe extern "C" fn on_calloc(count: usize, size: usize, caller: Caller) -> Pointer {
    loading::notice(caller);
    // SAFETY: the program's own call, passed on.
    allocate(count.wrapping_mul(size), caller, move |_| unsafe { real::calloc(count, size) })
}

unsafe extern "C" fn on_posix_memalign(out: *mut Pointer, alignment: usize, size: usize, caller: Caller) -> c_int {
    let mut error = 0;
    // SAFETY: the program's own call, passed on; success has written `out`.
    allocate(size, caller, |size| unsafe {
        error = real::posix_memalign(out, alignment, size);
        if error == 0 { *out } else { null_mut() }
    });
    error
}

#[inline(always)]
pub unsafe extern "C" fn on_free(block: Pointer, caller: Caller) {
    #[cold]
    #[inline(never)]
    unsafe fn free_while_unloading(block: Pointer, caller: Caller) {
        notice_unloading(block as usize);
        // SAFETY: the program's own call, passed on.
        release(block, caller, |block| unsafe { real::free(block) });
    }

    if block.is_null() || bootstrap::owns(block) {
        return;
    }
    // SAFETY: the program's own call, passed on.
    unsafe {
        if loader::is_unloading() {
            free_while_unloading(block, caller)
        } else {
            release(block, caller, |block| real::free(block))
        }
    }
}

unsafe extern "C" fn on_realloc(old: Pointer, size: usize, caller: Caller) -> Pointer {
    if old.is_null() {
        // SAFETY: the program's own call, passed on.
        return allocate(size, caller, |size| unsafe { real::realloc(null_mut(), size) });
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
    // SAFETY: the program's own call, passed on.
    reallocate(old, size, caller, |old, size| unsafe { real::realloc(old, size) })
}

/// Does the work of `reallocarray` itself. The C library's calls `realloc`, and so would be counted twice.
unsafe extern "C" fn on_reallocarray(old: Pointer, count: usize, size: usize, caller: Caller) -> Pointer {
    let Some(size) = count.checked_mul(size) else {
        set_errno(libc::ENOMEM);
        return null_mut();
    };
    // SAFETY: the program's own call, passed on.
    unsafe { on_realloc(old, size, caller) }
}
