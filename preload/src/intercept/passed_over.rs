//! The C library's allocator, in a program that has another.
//!
//! Code that is loaded with `RTLD_DEEPBIND` still binds to it, and must keep doing so. These hooks are not exported.

use super::blocks::{allocate, reallocate, release};
use crate::base::arch::{Caller, pass_caller};
use crate::base::real::Pointer;
use crate::features::deep_binding::SecondHook;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Defines each hook by a body in which `$real` is the C library's function.
macro_rules! hooks {
    (|$real:ident, $caller:ident| $($name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        pub static SECOND_HOOKS: &[SecondHook] = &[$({
            static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
            unsafe extern "C" fn hook($($arg: $type,)* $caller: Caller) -> $result {
                type Real = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the program's own call, passed on. The original is stored before anything leads here.
                unsafe {
                    let $real = std::mem::transmute::<usize, Real>(ORIGINAL.load(Ordering::Acquire));
                    $body
                }
            }
            SecondHook { name: stringify!($name), entry: pass_caller!(hook), original: &ORIGINAL }
        }),*];
    };
}

hooks! {
    |real, caller|
    malloc(size: usize) -> Pointer { allocate(size, caller, |size| real(size)) }
    valloc(size: usize) -> Pointer { allocate(size, caller, |size| real(size)) }
    pvalloc(size: usize) -> Pointer { allocate(size, caller, |size| real(size)) }
    calloc(count: usize, size: usize) -> Pointer { allocate(count.wrapping_mul(size), caller, |_| real(count, size)) }
    memalign(alignment: usize, size: usize) -> Pointer { allocate(size, caller, |size| real(alignment, size)) }
    aligned_alloc(alignment: usize, size: usize) -> Pointer { allocate(size, caller, |size| real(alignment, size)) }
    posix_memalign(out: *mut Pointer, alignment: usize, size: usize) -> c_int {
        let mut error = 0;
        allocate(size, caller, |size| {
            error = real(out, alignment, size);
            if error == 0 { *out } else { null_mut() }
        });
        error
    }
    realloc(old: Pointer, size: usize) -> Pointer {
        if old.is_null() {
            allocate(size, caller, |size| real(old, size))
        } else {
            reallocate(old, size, caller, |old, size| real(old, size))
        }
    }
    free(block: Pointer) -> () {
        if !block.is_null() {
            release(block, caller, |block| real(block));
        }
    }
}
