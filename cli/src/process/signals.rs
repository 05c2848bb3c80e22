//! Reads and changes `tracker`'s own signal mask and signal actions.

use libc::{c_int, sigset_t};
use std::mem::zeroed;
use std::time::Duration;

pub fn signal_set(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: all zeroes is a valid set, and the calls write only to it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Changes the calling thread's signal mask, and returns the old one. It is async-signal-safe.
pub fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut old = signal_set([]);
    // SAFETY: both pointers are to valid sets.
    unsafe { libc::pthread_sigmask(how, set, &mut old) };
    old
}

/// Ignores a signal or gives it its default action, and tells whether it was ignored. It is async-signal-safe.
pub fn set_ignored(signal: c_int, ignored: bool) -> bool {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) == libc::SIG_IGN }
}

/// Takes one of these blocked signals, if one is pending or comes within this time, and tells whether it did.
pub fn take_signal(set: &sigset_t, within: Duration) -> bool {
    let time = libc::timespec { tv_sec: within.as_secs() as _, tv_nsec: within.subsec_nanos().into() };
    // SAFETY: the set and the time are valid, and no information is asked for.
    unsafe { libc::sigtimedwait(set, std::ptr::null_mut(), &time) > 0 }
}
