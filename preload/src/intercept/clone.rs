//! Forks that run no handlers. The kernel usually tells the child by wiping the recorder's state; where it refuses to,
//! these hooks do.

use super::errno::unsupported;
use crate::base::real::Next;
use crate::base::sys::memory;
use crate::core::lifecycle;
use libc::{c_int, c_long};

type Body = unsafe extern "C" fn(usize) -> c_int;

static CLONE: Next<unsafe extern "C" fn(Option<Body>, usize, c_int, usize, usize, usize, usize) -> c_int> =
    Next::new(c"clone");

pub fn prepare() {
    CLONE.resolve();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    body: Option<Body>,
    stack: usize,
    flags: c_int,
    argument: usize,
    parent_tid: usize,
    tls: usize,
    child_tid: usize,
) -> c_int {
    unsafe extern "C" fn in_child(call: usize) -> c_int {
        // SAFETY: the child has a copy of the frame below, and this is the first that it does.
        unsafe {
            let (body, argument) = *(call as *const (Body, usize));
            lifecycle::after_raw_fork_in_child();
            body(argument)
        }
    }

    let Some(real) = CLONE.get() else { return unsupported() };
    let call = body.filter(|_| flags & libc::CLONE_VM == 0 && memory::wipe_was_refused()).map(|body| (body, argument));
    let (body, argument) = match &call {
        Some(call) => (Some(in_child as Body), std::ptr::from_ref(call) as usize),
        None => (body, argument),
    };
    // SAFETY: the program's own call, passed on.
    unsafe { real(body, stack, flags, argument, parent_tid, tls, child_tid) }
}

/// Passes on the result of `fork`, `clone` or `clone3` by way of `syscall`.
///
/// # Safety
/// The call has just returned this, and `first` was its first argument.
pub unsafe fn after_call(number: c_long, first: usize, result: c_long) -> c_long {
    if result == 0 {
        let flags = match number {
            libc::SYS_clone => first,
            // SAFETY: the kernel has read the structure, which starts with the flags.
            libc::SYS_clone3 => unsafe { (first as *const usize).read_unaligned() },
            _ => 0,
        };
        if flags & libc::CLONE_VM as usize == 0 {
            // SAFETY: by the caller.
            unsafe { lifecycle::after_raw_fork_in_child() };
        }
    }
    result
}
