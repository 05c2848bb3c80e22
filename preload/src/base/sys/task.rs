//! A thread that the C library does not know of.
//!
//! A pthread would switch the whole program to glibc's slower multi-threaded paths, keep it alive after its last
//! thread, and call its allocator. The price is that this one may call nothing in libc but the string functions.

use super::{futex, memory, own_ranges, signals};
use crate::base::arch::{self, PAGE};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

super::seccomp::system_calls![SYS_clone, SYS_exit, SYS_munmap, SYS_tgkill];

const STACK: usize = 512 << 10;

/// The descriptor table that a new thread starts with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DescriptorTable {
    Shared,
    Copied,
}

/// The stack and thread-locals for one such thread at a time.
pub struct BareThread {
    stack_top: NonNull<u8>,
    thread_pointer: NonNull<usize>,
    /// The kernel sets it on creation and clears it on exit.
    tid: AtomicU32,
}

// SAFETY: the pointers are only handed to the kernel.
unsafe impl Sync for BareThread {}

/// Gives the room, in whole pages, that such a thread's thread-locals need.
pub fn locals_bytes() -> usize {
    // Thread-locals lie below the thread pointer, at the same distances in every thread.
    // SAFETY: it only computes an address.
    let lowest = (unsafe { libc::__errno_location() } as usize).min(arch::local_block() as usize);
    (arch::thread_pointer() - lowest + PAGE).next_multiple_of(PAGE)
}

impl BareThread {
    pub fn new() -> Option<Self> {
        let locals = locals_bytes();
        let end = memory::map_stack(STACK + locals + PAGE)?;
        // SAFETY: all within the new mapping, whose last page is the control block.
        unsafe {
            let thread_pointer = end.sub(PAGE).cast::<usize>();
            arch::prepare_thread_pointer(thread_pointer.as_ptr());
            let length = STACK + locals + PAGE;
            memory::keep_from_children(end.sub(length), length);
            Some(Self { stack_top: end.sub(PAGE + locals), thread_pointer, tid: AtomicU32::new(0) })
        }
    }

    /// # Safety
    /// The thread has ended, and none is started again.
    pub unsafe fn unmap(&self) {
        // SAFETY: by the caller; this is what `new` mapped, with the guard page.
        unsafe {
            let (start, end) = (self.stack_top.sub(STACK + PAGE), self.thread_pointer.cast::<u8>().add(PAGE));
            own_ranges::remove(start.addr().get());
            let _ = rustix::mm::munmap(start.as_ptr().cast(), end.offset_from_unsigned(start));
        }
    }

    /// Gives the running thread's id, or 0 if there is none.
    pub fn tid(&self) -> u32 {
        self.tid.load(Ordering::Acquire)
    }

    /// Starts `body(argument)` with every signal blocked, and tells whether the kernel allowed it.
    ///
    /// # Safety
    /// The previous thread has ended.
    pub unsafe fn spawn(
        &'static self,
        body: extern "C" fn(usize) -> !,
        argument: usize,
        table: DescriptorTable,
    ) -> bool {
        // With a shared table these are the flags of a pthread, which some sandboxes insist on.
        let flags = libc::CLONE_VM
            | libc::CLONE_FS
            | if table == DescriptorTable::Shared { libc::CLONE_FILES } else { 0 }
            | libc::CLONE_SIGHAND
            | libc::CLONE_THREAD
            | libc::CLONE_SYSVSEM
            | libc::CLONE_SETTLS
            | libc::CLONE_PARENT_SETTID
            | libc::CLONE_CHILD_CLEARTID;
        let _blocked = signals::Blocked::all();
        let (stack, thread_pointer) = (self.stack_top.as_ptr(), self.thread_pointer.as_ptr());
        // SAFETY: nothing else runs on this memory, by the caller, and it outlasts the thread.
        unsafe { arch::clone_thread(flags, stack, self.tid.as_ptr(), thread_pointer, body, argument) > 0 }
    }
}

/// Ends the calling thread alone.
pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: only the recorder's own thread calls this, and nothing borrows from its stack.
        unsafe { arch::syscall(libc::SYS_exit, [status as usize]) };
    }
}

/// Tells whether the kernel has wholly forgotten this thread of process `pid`.
pub fn is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is never delivered.
    unsafe { arch::syscall(libc::SYS_tgkill, [pid as usize, tid as usize, 0]) == -libc::ESRCH as isize }
}

/// Waits for an exiting thread to stop counting as one, which is later than its id is cleared.
pub fn await_gone(task: &BareThread, tid: u32) {
    while task.tid() != 0 {
        futex::sleep(20);
    }
    // Bounded, since a debugger that traces the thread decides when it is reaped.
    for _ in (0..20_000).take_while(|_| !is_gone(super::pid(), tid)) {
        futex::sleep(20);
    }
}
