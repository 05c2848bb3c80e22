//! The fork handlers.

use super::end::end;
use super::sandbox::is_sandboxed;
use super::start::{LATEST_PROCESS, start, take_lent, wipe_after_fork};
use crate::base::local::local;
use crate::base::sys::memory;
use crate::base::{inherited, status};
use crate::core::events;
use crate::core::recorder::{self, with_recorder};
use crate::core::thread_buffer::ThreadBuffer;
use crate::output::{Descriptors, Writer, lost_children};
use std::sync::atomic::Ordering;
use track_format::journal::SLOT_BYTES;
use track_format::note::{Ending, Note};

/// Prepares what the child will need, and holds back changes to what it inherits.
pub extern "C" fn before_fork() {
    if status::has_stopped() {
        LATEST_PROCESS.store(0, Ordering::Relaxed);
    }
    with_recorder(|recorder, cold| {
        lost_children::prepare(cold);
        recorder.writer.note_fork();
        inherited::hold_for_fork(cold);
        // Other handlers may allocate in the child before the recorder's has run.
        local().ticket.set(0);
        if recorder.config.children && !recorder.location.is_reachable() {
            let Descriptors { trace, journal, .. } = recorder.writer.borrow(cold, Writer::admit_guest);
            if trace.is_none() {
                let reason = b"a forked child could not be given the trace";
                recorder.writer.call(cold, |writer| writer.note(&Note::Lost { reason }));
            }
            local().lent.set([trace, journal].map(|file| file.map_or(0, |file| file.into_raw() + 1)));
        }
    });
}

pub extern "C" fn after_fork_in_parent() {
    inherited::release();
    drop(take_lent());
    if local().daemonising.get() {
        end(Ending::Exit);
    }
}

/// Forgets the parent's recorder, if this is a forked child and the kernel has not seen to that.
///
/// # Safety
/// The caller is the thread that forks, in either process, and has not been outside the fork since.
pub unsafe fn notice_fork() {
    if !is_sandboxed() && recorder::installed().is_some_and(|recorder| !recorder.is_this_process()) {
        // SAFETY: by the caller, the child has one thread.
        unsafe { wipe_after_fork() };
    }
}

/// Does as [`notice_fork`] after a fork that runs no handlers. The child starts recording at its first hook.
///
/// # Safety
/// This is a child with memory of its own, that has done nothing else yet.
pub unsafe fn after_raw_fork_in_child() {
    if status::was_tried() {
        // SAFETY: by the caller.
        unsafe { wipe_after_fork() };
    }
}

/// Starts the child's own recording.
pub extern "C" fn after_fork_in_child() {
    let local = local();
    local.daemonising.set(false);
    local.exiting.set(false);
    local.ticket.set(0);
    if is_sandboxed() {
        return;
    }
    // SAFETY: this is the child.
    unsafe { notice_fork() };
    if status::was_tried() {
        return;
    }
    // SAFETY: a buffer is freed only after its thread has left it, and a child inherits their memory.
    let interrupted = unsafe { local.buffer.get().cast::<ThreadBuffer>().as_ref() }.filter(|_| local.guard.get() != 0);
    if let Some(chunk) = interrupted.and_then(|buffer| buffer.log.chunk()) {
        // SAFETY: a signal handler forked inside a hook, which may resume. The child has nothing mapped there yet.
        unsafe { memory::blank(chunk.start(), SLOT_BYTES) };
    }
    start();
    events::notify(&events::ON_IDLE);
}
