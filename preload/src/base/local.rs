//! What each thread keeps for itself. It starts as zeroes.

use super::arch;
use rustix::fd::RawFd;
use std::cell::Cell;

/// The owner of the code that a thread is running.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    Program = 0,
    /// A built-in allocator, whose call is recorded around it. Only its annotations count.
    Allocator,
    /// The recorder, calling the C library on its own behalf. Nothing is recorded.
    Recorder,
    /// The recorder, inside [`crate::base::cold::cold`].
    Cold,
    Writer,
}

/// What a thread is doing in an allocator whose entry points are patched.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Inside {
    Nothing = 0,
    Allocator,
    /// An `operator new`, which may call the program's `new_handler`.
    New,
}

/// A thread's sampling state. Its methods are with the rest of sampling, in the core.
#[derive(Default)]
pub struct Sampler {
    /// The number of bytes up to and including the next sampled one, or 0 before the first draw.
    pub countdown: Cell<u64>,
    /// The state of the thread's random number generator.
    pub state: Cell<u64>,
}

/// The recorder's thread-local variables.
#[repr(C)]
pub struct Local {
    /// The stack pointer of the caller of the running hook, or 0 outside any.
    pub guard: Cell<usize>,
    /// One less than the epoch in which `buffer` was last found fit for the fast path, or 0.
    pub ticket: Cell<u64>,
    /// The thread's `ThreadBuffer`, or null.
    pub buffer: Cell<*mut ()>,
    pub role: Cell<Role>,
    /// Whether this thread has ended the trace, so whatever it still records must be written at once.
    pub exiting: Cell<bool>,
    /// Whether this thread is in `daemon`, whose parent exits without passing any hook.
    pub daemonising: Cell<bool>,
    /// Whether this thread is between the fork handlers.
    pub forking: Cell<bool>,
    pub inside: Cell<Inside>,
    /// The size that the running `operator new` was asked for, and at least 1. It is 0 outside any.
    pub new_size: Cell<usize>,
    /// The latest blocks that a patched allocator or an annotation has reported, so that none counts twice.
    pub last_allocated: Cell<usize>,
    pub last_freed: Cell<usize>,
    pub sampler: Sampler,
    /// Where the return address of this thread's latest `dlopen` was on its stack, and that address.
    pub opening: Cell<[usize; 2]>,
    /// The loader's last record when that `dlopen` last looked, or 0 if it has not.
    pub last_record: Cell<usize>,
    /// The descriptors on their way to a forked child, each plus one.
    pub lent: Cell<[RawFd; 2]>,
}

const _: () = assert!(size_of::<Local>() <= arch::LOCAL_BYTES);

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the block is large enough, zeroes are a valid `Local`, and the reference cannot leave its thread.
    unsafe { &*arch::local_block().cast() }
}

impl Local {
    /// Runs `work` with the hooks passing everything through, and hides what it does to `errno`.
    pub fn acting_as<T>(&self, role: Role, work: impl FnOnce() -> T) -> T {
        // SAFETY: it only computes this thread's address for errno.
        let errno = unsafe { &*libc::__errno_location().cast::<Cell<libc::c_int>>() };
        let before = (errno.get(), self.role.replace(role), self.guard.replace(usize::MAX));
        let result = work();
        self.guard.set(before.2);
        self.role.set(before.1);
        errno.set(before.0);
        result
    }
}
