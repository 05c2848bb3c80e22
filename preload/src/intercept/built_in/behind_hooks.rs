//! A shared allocator whose `malloc` is one of its patched entry points, or calls one.
//!
//! The exported hooks have recorded such a call already, so they must enter the allocator with the thread marked.

use super::inside::call_quietly;
use crate::base::real::{self, ALLOCATOR_FUNCTIONS};
use std::sync::atomic::{AtomicUsize, Ordering};

static ORIGINALS: [AtomicUsize; ALLOCATOR_FUNCTIONS] = [const { AtomicUsize::new(0) }; ALLOCATOR_FUNCTIONS];

unsafe extern "C" fn quietly<const N: usize>(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
    // SAFETY: a hook's call, passed on. The original is stored before anything leads here.
    unsafe { call_quietly(ORIGINALS[N].load(Ordering::Relaxed), [a, b, c, d, e, f]) }
}

/// Makes the exported hooks do so from now on.
pub fn forward_quietly() {
    let wrappers: [_; ALLOCATOR_FUNCTIONS] = [
        quietly::<0>,
        quietly::<1>,
        quietly::<2>,
        quietly::<3>,
        quietly::<4>,
        quietly::<5>,
        quietly::<6>,
        quietly::<7>,
        quietly::<8>,
    ];
    let wrap = |position: usize, function: usize| {
        if !real::allocator_module().contains(&function) {
            return function;
        }
        ORIGINALS[position].store(function, Ordering::Relaxed);
        wrappers[position] as *const () as usize
    };
    // SAFETY: each wrapper passes its arguments and its result on.
    unsafe { real::wrap_allocator(wrap) };
}
