//! Entering a hook: decides whether the call is recorded, and in which buffer.

use super::log::RecordLog;
use super::recorder::{self, Recorder};
use super::thread_buffer::ThreadBuffer;
use super::{events, lifecycle};
use crate::base::arch::Caller;
use crate::base::cold::cold;
use crate::base::local::{Role, local};
use crate::base::{real, status};
use crate::stack::{Nesting, Unwinder};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

/// Runs the body of a hook. It gets no buffer if the call is not the program's, or nothing is recording.
#[inline(always)]
pub fn with_buffer<T>(caller: Caller, body: impl FnOnce(Option<&mut ThreadBuffer>) -> T) -> T {
    enter::<false, T>(caller, body)
}

/// Does as [`with_buffer`] for annotations, which count also when the allocator beneath a hook makes them.
#[inline(always)]
pub fn with_buffer_even_in_allocator<T>(caller: Caller, body: impl FnOnce(Option<&mut ThreadBuffer>) -> T) -> T {
    enter::<true, T>(caller, body)
}

#[inline(always)]
fn enter<const IN_ALLOCATOR: bool, T>(caller: Caller, body: impl FnOnce(Option<&mut ThreadBuffer>) -> T) -> T {
    match EnteredBuffer::quickly(caller) {
        Some(mut buffer) => body(Some(&mut buffer)),
        None => enter_slowly(caller, IN_ALLOCATOR, body),
    }
}

/// The thread's buffer, with the guard set until this is dropped.
pub struct EnteredBuffer(&'static mut ThreadBuffer);

impl EnteredBuffer {
    /// Enters by the fast path, or gives `None` if anything is out of the ordinary.
    #[inline(always)]
    pub fn quickly(caller: Caller) -> Option<Self> {
        let local = local();
        if local.guard.get() != 0 || local.ticket.get() + 1 != status::epoch() {
            std::hint::cold_path();
            return None;
        }
        local.guard.set(caller.stack_pointer());
        // The fences order the guard for a signal handler on this thread.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: a ticket is issued only with a buffer, and the guard keeps this thread from using it twice.
        Some(Self(unsafe { &mut *local.buffer.get().cast() }))
    }
}

impl Drop for EnteredBuffer {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        local().guard.set(0);
    }
}

impl Deref for EnteredBuffer {
    type Target = ThreadBuffer;

    #[inline(always)]
    fn deref(&self) -> &ThreadBuffer {
        self.0
    }
}

impl DerefMut for EnteredBuffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadBuffer {
        self.0
    }
}

#[cold]
#[inline(never)]
fn enter_slowly<T>(caller: Caller, in_allocator: bool, body: impl FnOnce(Option<&mut ThreadBuffer>) -> T) -> T {
    let Some(admission) = admit(caller, in_allocator) else { return body(None) };
    // SAFETY: the admission has set the guard for this buffer.
    let buffer: &mut ThreadBuffer = unsafe { &mut *local().buffer.get().cast() };
    buffer.log.date();
    let result = body(Some(buffer));
    admission.end();
    result
}

/// An entry by the slow path: the guard is set and the thread's buffer is ready.
struct SlowEntry {
    /// The guard and buffer of the hook that a signal interrupted.
    interrupted: Option<(usize, *mut ())>,
}

impl SlowEntry {
    fn end(self) {
        let local = local();
        compiler_fence(Ordering::SeqCst);
        if local.exiting.get() {
            lifecycle::write_late_event();
        }
        let (guard, buffer) = self.interrupted.unwrap_or((0, local.buffer.get()));
        local.buffer.set(buffer);
        compiler_fence(Ordering::SeqCst);
        local.guard.set(guard);
    }
}

#[inline(never)]
fn admit(caller: Caller, in_allocator: bool) -> Option<SlowEntry> {
    let local = local();
    if local.role.get() != Role::Program && !(in_allocator && local.role.get() == Role::Allocator) {
        return None;
    }
    if local.forking.get() {
        // SAFETY: this thread is between the fork handlers.
        unsafe { lifecycle::notice_fork() };
    }
    if !status::was_tried() {
        lifecycle::start();
    }
    let epoch = status::epoch();
    let Some(recorder) = recorder::current() else {
        status::report_stop();
        events::notify(&events::ON_IDLE);
        return None;
    };
    recorder.writer.rouse();
    if local.guard.get() != 0 {
        return admit_nested(recorder, caller, in_allocator);
    }
    let runs_writer = !recorder.writer.has_thread();
    if runs_writer {
        recorder.writer.work_if_due(recorder.pid);
    }
    // Unless the writer keeps time by itself a ticket is even, so that every event comes this far and has its time.
    let watches_clock = runs_writer || recorder.writer.leaves_dating();
    if watches_clock && local.ticket.get() == status::epoch() {
        local.guard.set(caller.stack_pointer());
        compiler_fence(Ordering::SeqCst);
        return Some(SlowEntry { interrupted: None });
    }
    // Signals stay blocked until the buffer and the guard are both in place.
    let _blocked = crate::base::sys::signals::Blocked::most();
    let buffer = ready_buffer(recorder, own_buffer(recorder))?;
    if local.buffer.replace(buffer.as_ptr().cast()) != buffer.as_ptr().cast() {
        events::notify(&events::ON_NEW_BUFFER);
    }
    local.guard.set(caller.stack_pointer());
    local.ticket.set(if local.exiting.get() || local.forking.get() { 0 } else { epoch - u64::from(!watches_clock) });
    // SAFETY: the buffer is this thread's, and no hook is running on it.
    unsafe { (*buffer.as_ptr()).announce_thread() };
    Some(SlowEntry { interrupted: None })
}

/// Gives the thread's buffer, unless it has none or has only its parent process's.
fn own_buffer(recorder: &Recorder) -> Option<NonNull<ThreadBuffer>> {
    // SAFETY: a buffer is freed only after its thread has left it, and a child inherits their memory.
    NonNull::new(local().buffer.get().cast::<ThreadBuffer>())
        .filter(|buffer| unsafe { (*buffer.as_ptr()).log.process } == recorder.process)
}

fn ready_buffer(recorder: &'static Recorder, buffer: Option<NonNull<ThreadBuffer>>) -> Option<NonNull<ThreadBuffer>> {
    cold(|cold| {
        if !recorder.is_current() {
            return None;
        }
        let create = |number| {
            let config = recorder.config;
            let unwinder = Unwinder::new(&recorder.modules, config.depth, config.unwinder, cold);
            ThreadBuffer::new(config, RecordLog::new(recorder.process, recorder.writer, number), unwinder)
        };
        let mut buffer = buffer.unwrap_or_else(|| recorder.buffers.get(cold).acquire(recorder.pid, create));
        // SAFETY: the buffer is this thread's, and no hook is running on it.
        unsafe { buffer.as_mut() }.catch_up(cold);
        Some(buffer)
    })?
}

/// Admits a hook that is entered while the guard says that another is running. Its stack tells what that means.
fn admit_nested(recorder: &'static Recorder, caller: Caller, in_allocator: bool) -> Option<SlowEntry> {
    let local = local();
    let _blocked = crate::base::sys::signals::Blocked::most();
    // A child that was forked inside a hook has no buffer yet.
    let outer = own_buffer(recorder).or_else(|| ready_buffer(recorder, None))?.as_ptr();
    local.buffer.set(outer.cast());
    // SAFETY: the outer hook is suspended beneath this one, and never touches this field.
    let mut spare = unsafe {
        (*outer).spare = Some(ready_buffer(recorder, (*outer).spare)?);
        (*outer).spare?
    };
    // SAFETY: the spare is this thread's, and only a hook nested directly in `outer` uses it.
    let buffer = unsafe { spare.as_mut() };
    let interrupted = match buffer.unwinder.nesting(caller, &real::own_module(), &mut buffer.log) {
        Nesting::Direct if !in_allocator => return None,
        Nesting::Direct | Nesting::Interrupt => {
            buffer.announce_thread();
            local.buffer.set(spare.as_ptr().cast());
            Some((local.guard.get(), outer.cast()))
        }
        Nesting::None => {
            // SAFETY: the hook that was using the buffer will never resume.
            unsafe { (*outer).recover() };
            ready_buffer(recorder, NonNull::new(outer))?;
            // SAFETY: as above.
            unsafe { (*outer).announce_thread() };
            None
        }
    };
    local.guard.set(caller.stack_pointer());
    Some(SlowEntry { interrupted })
}

/// Notices that a module is unloaded. Call it with each block that is freed while the loader is unloading: it frees its
/// record of each module.
pub fn notice_unloading(block: usize) {
    if let Some(recorder) = recorder::current().filter(|_| local().role.get() != Role::Cold) {
        cold(|cold| {
            if recorder.modules.forget(cold, block) {
                status::next_epoch();
            }
        });
    }
}
