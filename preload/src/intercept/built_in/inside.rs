//! Counting each call once, though entry points call each other.
//!
//! A thread is marked while it is inside an allocator, and a stub then skips its hook. The hooks' guard would not do:
//! a call that sampling passes over sets none, and what an allocator asks of the C library's `malloc` is to be recorded.

use super::found;
use crate::base::arch::{Caller, Original};
use crate::base::local::{Inside, Role, local};
use crate::base::real;
use std::sync::atomic::{Ordering, compiler_fence};

/// The registers in which a function gets its arguments. It ignores those that it has no use for.
pub type Arguments = [usize; 6];

/// Calls a function of an allocator's, with its inner calls unseen.
///
/// # Safety
/// The arguments suit the function at that address, which does not throw.
#[inline(always)]
pub unsafe fn call_quietly(function: usize, [a, b, c, d, e, f]: Arguments) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    let before = local().inside.replace(Inside::Allocator);
    compiler_fence(Ordering::SeqCst);
    // SAFETY: by the caller.
    let result = unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f) };
    local().inside.set(before);
    result
}

/// Tells whether a call is the program's, and not that of `Tracked` or of the recorder.
#[inline(always)]
pub fn is_programs() -> bool {
    local().role.get() == Role::Program && local().inside.get() != Inside::Allocator
}

/// Tells whether a call that allocates is the program's, and not the one by which an `operator new` gets its block.
///
/// A `new_handler` and the making of an exception also run inside that operator. Their blocks are smaller than the one
/// that could not be had, or are asked for from another module.
#[inline(always)]
pub fn is_programs_allocation(size: usize, caller: Caller, original: Original) -> bool {
    #[inline(never)]
    fn is_from_elsewhere(address: usize, original: Original) -> bool {
        !real::own_module().contains(&address)
            && found::owner(original).is_some_and(|(found, _)| !found.module.contains(&address))
    }

    is_programs()
        && (local().inside.get() == Inside::Nothing
            || size.max(1) < local().new_size.get()
            || is_from_elsewhere(caller.return_address(), original))
}
