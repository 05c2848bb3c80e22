//! The thread buffers of one recorder, and which thread has each.

use super::thread_buffer::ThreadBuffer;
use crate::base::sys::{self, task};
use std::ptr::NonNull;
use track_format::event::ThreadId;

/// A buffer and the thread that has it.
struct BufferOwner {
    buffer: NonNull<ThreadBuffer>,
    /// The thread's id in the kernel, or `None` if that is unknown, and so too when the thread is gone.
    tid: Option<u32>,
    pthread: usize,
    thread: ThreadId,
}

/// Every thread buffer of a recorder.
#[derive(Default)]
pub struct BufferPool {
    all: Vec<BufferOwner>,
    next_to_check: usize,
    last_thread: ThreadId,
}

// SAFETY: the pool touches a buffer only while no thread has it, and nothing in a buffer is tied to one thread.
unsafe impl Send for BufferPool {}

impl BufferPool {
    /// The number of buffers that a new thread tries. About one buffer in as many stays idle, however threads come and
    /// go.
    const CHECKED_FOR_REUSE: usize = 16;

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Gives the calling thread the buffer of a thread of process `pid` that is gone, or else one that `create` makes
    /// from its number.
    ///
    /// Asking the kernel who is gone needs no hook at thread exit, after which the C library still frees.
    pub fn acquire(&mut self, pid: u32, create: impl FnOnce(usize) -> ThreadBuffer) -> NonNull<ThreadBuffer> {
        self.last_thread = self.last_thread.wrapping_add(1).max(1);
        // A vfork child takes the buffer for its parent's thread, whose id it does not know.
        let tid = (pid == sys::pid()).then(sys::tid);
        let vacant = tid.and_then(|_| self.find_vacant(pid));
        let mut buffer = match vacant {
            Some(position) => self.all[position].buffer,
            None => NonNull::from(Box::leak(Box::new(create(self.all.len())))),
        };
        // SAFETY: the buffer is new, or its thread is gone.
        unsafe { buffer.as_mut() }.assign(self.last_thread);
        let owner = BufferOwner { buffer, tid, pthread: crate::base::arch::thread_pointer(), thread: self.last_thread };
        match vacant {
            Some(position) => self.all[position] = owner,
            None => self.all.push(owner),
        }
        buffer
    }

    fn find_vacant(&mut self, pid: u32) -> Option<usize> {
        (0..self.all.len().min(Self::CHECKED_FOR_REUSE)).find_map(|_| {
            self.next_to_check = (self.next_to_check + 1) % self.all.len();
            self.all[self.next_to_check].tid.filter(|&tid| task::is_gone(pid, tid)).map(|_| self.next_to_check)
        })
    }

    /// Frees the buffers of the threads that are gone and of `leaving`, and tells whether none is left.
    ///
    /// # Safety
    /// That thread will not use them again, and no buffer is acquired any more.
    pub unsafe fn free_unused(&mut self, pid: u32, leaving: Option<u32>) -> bool {
        let is_unused =
            |it: &mut BufferOwner| it.tid.is_some_and(|tid| Some(tid) == leaving || task::is_gone(pid, tid));
        for owner in self.all.extract_if(.., is_unused) {
            // SAFETY: `acquire` leaked the box.
            drop(unsafe { Box::from_raw(owner.buffer.as_ptr()) });
        }
        self.all.shrink_to_fit();
        self.all.is_empty()
    }

    /// Gives the id under which a living pthread records, if it has yet. Its address alone may be that of a thread that
    /// was just joined, and that the kernel still knows.
    pub fn thread_of(&self, pthread: usize, tid: u32) -> Option<ThreadId> {
        self.all.iter().filter(|it| it.pthread == pthread && it.tid == Some(tid)).map(|it| it.thread).min()
    }
}
