//! Entering a hook: decides whether the call is recorded, and in which lane.

use crate::arch::Caller;
use crate::cold::cold;
use crate::lane::Lane;
use crate::local::{Role, local};
use crate::recorder::{self, Recorder};
use crate::unwind::Nesting;
use crate::{attach, lifecycle, next};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

/// Runs the body of a hook. It gets no lane if the call is not the program's, or nothing is recording.
#[inline(always)]
pub fn with_lane<T>(caller: Caller, body: impl FnOnce(Option<&mut Lane>) -> T) -> T {
    enter::<false, T>(caller, body)
}

/// For annotations, which count also when the allocator beneath a hook makes them.
#[inline(always)]
pub fn with_lane_even_in_allocator<T>(caller: Caller, body: impl FnOnce(Option<&mut Lane>) -> T) -> T {
    enter::<true, T>(caller, body)
}

#[inline(always)]
fn enter<const IN_ALLOCATOR: bool, T>(caller: Caller, body: impl FnOnce(Option<&mut Lane>) -> T) -> T {
    match Entered::quickly(caller) {
        Some(mut lane) => body(Some(&mut lane)),
        None => enter_slowly(caller, IN_ALLOCATOR, body),
    }
}

/// The thread's lane, with the guard set until this is dropped.
pub struct Entered(&'static mut Lane);

impl Entered {
    /// `None` if anything is out of the ordinary.
    #[inline(always)]
    pub fn quickly(caller: Caller) -> Option<Self> {
        let local = local();
        if local.guard.get() != 0 || local.ticket.get() + 1 != recorder::epoch() {
            std::hint::cold_path();
            return None;
        }
        local.guard.set(caller.stack_pointer());
        // The fences order the guard for a signal handler on this thread.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: a ticket is issued only with a lane, and the guard keeps this thread from using it twice.
        Some(Self(unsafe { &mut *local.lane.get().cast() }))
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        local().guard.set(0);
    }
}

impl Deref for Entered {
    type Target = Lane;

    #[inline(always)]
    fn deref(&self) -> &Lane {
        self.0
    }
}

impl DerefMut for Entered {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Lane {
        self.0
    }
}

#[cold]
#[inline(never)]
fn enter_slowly<T>(caller: Caller, in_allocator: bool, body: impl FnOnce(Option<&mut Lane>) -> T) -> T {
    let Some(admission) = admit(caller, in_allocator) else { return body(None) };
    // SAFETY: the admission has set the guard for this lane.
    let result = body(Some(unsafe { &mut *local().lane.get().cast() }));
    admission.end();
    result
}

/// The guard is set and the thread's lane is ready.
struct Admission {
    /// The guard and lane of the hook that a signal interrupted.
    interrupted: Option<(usize, *mut ())>,
}

impl Admission {
    fn end(self) {
        let local = local();
        compiler_fence(Ordering::SeqCst);
        if local.exiting.get() {
            lifecycle::write_late_event();
        }
        let (guard, lane) = self.interrupted.unwrap_or((0, local.lane.get()));
        local.lane.set(lane);
        compiler_fence(Ordering::SeqCst);
        local.guard.set(guard);
    }
}

#[inline(never)]
fn admit(caller: Caller, in_allocator: bool) -> Option<Admission> {
    let local = local();
    if local.role.get() != Role::Program && !(in_allocator && local.role.get() == Role::Allocator) {
        return None;
    }
    if !recorder::was_tried() {
        lifecycle::start();
    }
    let epoch = recorder::epoch();
    let Some(recorder) = recorder::current() else {
        recorder::report_stop();
        attach::tidy();
        return None;
    };
    if local.guard.get() != 0 {
        return admit_nested(recorder, caller, in_allocator);
    }
    // Signals stay blocked until the lane and the guard are both in place.
    let _blocked = crate::sys::signals::Blocked::most();
    let lane = ready_lane(recorder, own_lane(recorder))?;
    if local.lane.replace(lane.as_ptr().cast()) != lane.as_ptr().cast() {
        attach::leave_old_lanes();
    }
    local.guard.set(caller.stack_pointer());
    local.ticket.set(if local.exiting.get() { 0 } else { epoch - 1 });
    // SAFETY: the lane is this thread's, and no hook is running on it.
    unsafe { (*lane.as_ptr()).introduce() };
    Some(Admission { interrupted: None })
}

/// The thread's lane, unless it has none or has only its parent process's.
fn own_lane(recorder: &Recorder) -> Option<NonNull<Lane>> {
    // SAFETY: a lane is freed only after its thread has left it, and a child inherits their memory.
    NonNull::new(local().lane.get().cast::<Lane>())
        .filter(|lane| std::ptr::eq(unsafe { (*lane.as_ptr()).recorder }, recorder))
}

fn ready_lane(recorder: &'static Recorder, lane: Option<NonNull<Lane>>) -> Option<NonNull<Lane>> {
    cold(|cold| {
        recorder.is_current().then_some(())?;
        let mut lane = lane.unwrap_or_else(|| recorder.lanes.get(cold).acquire(recorder, cold));
        // SAFETY: the lane is this thread's, and no hook is running on it.
        unsafe { lane.as_mut() }.catch_up(cold);
        Some(lane)
    })?
}

/// A hook is entered while the guard says that another is running. Its stack tells what that means.
fn admit_nested(recorder: &'static Recorder, caller: Caller, in_allocator: bool) -> Option<Admission> {
    let local = local();
    let _blocked = crate::sys::signals::Blocked::most();
    // A child that was forked inside a hook has no lane yet.
    let outer = own_lane(recorder).or_else(|| ready_lane(recorder, None))?.as_ptr();
    local.lane.set(outer.cast());
    // SAFETY: the outer hook is suspended beneath this one, and never touches this field.
    let mut spare = unsafe {
        (*outer).spare = Some(ready_lane(recorder, (*outer).spare)?);
        (*outer).spare?
    };
    // SAFETY: the spare is this thread's, and only a hook nested directly in `outer` uses it.
    let lane = unsafe { spare.as_mut() };
    let interrupted = match lane.walker.nesting(caller, &next::own_module(), &mut |note| lane.log.note(note)) {
        Nesting::Direct if !in_allocator => return None,
        Nesting::Direct | Nesting::Interrupt => {
            lane.introduce();
            local.lane.set(spare.as_ptr().cast());
            Some((local.guard.get(), outer.cast()))
        }
        Nesting::None => {
            // SAFETY: the hook that was using the lane will never resume.
            unsafe { (*outer).recover() };
            ready_lane(recorder, NonNull::new(outer))?;
            // SAFETY: as above.
            unsafe { (*outer).introduce() };
            None
        }
    };
    local.guard.set(caller.stack_pointer());
    Some(Admission { interrupted })
}

/// Call it with each block that is freed while the loader is unloading: it frees its record of each module.
pub fn notice_unloading(block: usize) {
    if let Some(recorder) = recorder::current().filter(|_| local().role.get() != Role::Cold) {
        cold(|cold| recorder.code.get(cold).forget(block).then(recorder::next_epoch));
    }
}
