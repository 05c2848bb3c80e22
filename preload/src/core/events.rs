//! The moments of the life cycle at which features can have a function called. The core names no feature.
//!
//! Functions run in the order in which they were added. A forked child keeps its parent's.

use super::recorder::Recorder;
use crate::base::arch::Caller;
use crate::base::callbacks::Callbacks;
use crate::base::cold::Cold;
use crate::base::loader::LoadedModule;

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident: fn($($argument:ty),*);)*) => {$(
        $(#[$doc])*
        // SAFETY: the type is a function pointer.
        pub static $name: Callbacks<fn($($argument),*)> = unsafe { Callbacks::new() };
    )*};
}

events! {
    /// The library's constructor has found this program being recorded. The program has one thread, and the loader may
    /// be called. It does not happen again in a forked child, nor on attaching.
    ON_START: fn(&'static Recorder);

    /// A `dlopen` has mapped this module, which is not relocated yet. The calling thread holds the loader's lock. This
    /// is cold work.
    ON_LOAD: fn(&'static Recorder, &LoadedModule, &Cold);

    /// A forked child has opened its own recorder, which is not installed yet. This is cold work.
    ON_FORK: fn(&'static Recorder, &Cold);

    /// The trace is about to be ended for an exit or an exec. This may be a signal handler or a vfork child, or nothing
    /// may be recording. It can happen again, after an exec that fails.
    ON_END: fn();

    /// The calling thread, which is in no other hook, has just been given a buffer of the current recorder.
    /// Signals are blocked.
    ON_NEW_BUFFER: fn();

    /// A thread of the program has entered a hook while nothing is recording, or is the first of a forked child.
    /// This may happen at every allocation.
    ON_IDLE: fn();

    /// A block is about to be freed or a range unmapped, by a call with this return address. It happens only after
    /// [`watch_releases`](super::selection::watch_releases).
    ON_RELEASE: fn(usize, usize);
}

pub fn notify_release(address: usize, caller: Caller) {
    for callback in ON_RELEASE.iter() {
        callback(address, caller.return_address());
    }
}

/// Calls the functions of an event that has no arguments.
#[inline]
pub(super) fn notify(event: &Callbacks<fn()>) {
    for callback in event.iter() {
        callback();
    }
}
