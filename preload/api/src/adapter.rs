//! Profiling a program whose global allocator is built in.

use crate::call::{ApiCall, call, is_loaded};
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

/// A global allocator that records the blocks of the one that it wraps in the malloc heap. What that one asks of
/// `malloc` in turn is not counted again.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: track_api::Tracked<std::alloc::System> = track_api::Tracked(std::alloc::System);
/// ```
#[derive(Debug, Default)]
pub struct Tracked<A>(pub A);

/// The library calls the first field with the address of the whole.
#[repr(C)]
struct Callback<F> {
    function: extern "C" fn(&Self) -> *mut u8,
    real: F,
}

/// Has the library run `real`, so that it can record on either side.
#[inline(always)]
fn through<F: Fn() -> *mut u8>(what: ApiCall, old: *mut u8, size: usize, real: F) -> *mut u8 {
    extern "C" fn run<F: Fn() -> *mut u8>(callback: &Callback<F>) -> *mut u8 {
        (callback.real)()
    }

    if !is_loaded() {
        return real();
    }
    let callback = Callback { function: run::<F>, real };
    call(what, 0, [old as usize, size, &raw const callback as usize]) as *mut u8
}

// SAFETY: each call reaches the inner allocator exactly once with its own arguments, and gives its result.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Tracked<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own call, passed on.
        through(ApiCall::AllocThrough, null_mut(), layout.size(), || unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own call, passed on.
        through(ApiCall::AllocThrough, null_mut(), layout.size(), || unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's own call, passed on.
        through(ApiCall::ReallocThrough, block, size, || unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        through(ApiCall::FreeThrough, block, 0, || {
            // SAFETY: the caller's own call, passed on.
            unsafe { self.0.dealloc(block, layout) };
            null_mut()
        });
    }
}
