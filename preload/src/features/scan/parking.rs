//! Holding threads in a signal handler at exit. The signal is the one by which glibc changes every thread's user, which a
//! program cannot block.
//!
//! Where ptrace is refused, threads are *parked*, and the kernel saves their registers on their stacks. That makes calls
//! such as `poll` fail, so it is done only if a scan was asked for.
//!
//! A thread that ptrace has stopped is *detained* until the process is gone. Without the scan it would have had no time
//! to meet what the destructors have left.

use crate::base::arch::{self, SignalAction, syscall};
use crate::base::cold;
use crate::base::sys::{self, futex};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

const SIGNAL: c_int = 33;
const PLACES: usize = 4096;
/// The longest that a thread stays parked, in case the helper dies: so many waits of so many microseconds.
const MOST_WAITS: usize = 5000;
const WAIT_US: u64 = 1000;
/// The time for which a thread stays detained after the scan. The rest of the exit may turn out to need it.
const GRACE_US: u64 = 500_000;

/// The record of one summoned thread. It sets `stack_start` last.
pub struct Place {
    tid: AtomicU32,
    pub thread_pointer: AtomicUsize,
    pub stack_start: AtomicUsize,
}

static LOT: [Place; PLACES] =
    [const { Place { tid: AtomicU32::new(0), thread_pointer: AtomicUsize::new(0), stack_start: AtomicUsize::new(0) } };
        PLACES];
/// 1 while threads are to stay parked.
static HOLDING: AtomicU32 = AtomicU32::new(0);
/// 1 from when a thread is detained until the scan is in the trace.
static DETAINING: AtomicU32 = AtomicU32::new(0);
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, usize);

/// Lets the signal reach threads that wait for cold work, which the exiting thread holds up during its scan.
pub fn prepare() {
    cold::admit_while_waiting(SIGNAL);
}

/// Installs the handler for the rest of the process's life, and tells whether it could.
pub fn install() -> bool {
    let action = SignalAction::new(park);
    let mut previous = SignalAction::default();
    // SAFETY: the kernel writes one action.
    if unsafe { syscall(libc::SYS_rt_sigaction, [SIGNAL as usize, 0, &raw mut previous as usize, 8]) } != 0 {
        return false;
    }
    // A child that was forked after its parent's scan has the handler already, and its parent's places.
    if previous.handler == action.handler {
        return false;
    }
    GLIBC_HANDLER.store(previous.handler, Ordering::Release);
    // SAFETY: the kernel reads one action, whose handler stays loaded and passes glibc's own signals on.
    unsafe { syscall(libc::SYS_rt_sigaction, [SIGNAL as usize, &raw const action as usize, 0, 8]) == 0 }
}

pub fn place(position: usize) -> Option<&'static Place> {
    LOT.get(position)
}

/// Sends a thread to the place at `position`, and tells whether it could. The caller is another process.
pub fn summon(pid: u32, tid: u32, position: usize) -> bool {
    let Some(place) = place(position) else { return false };
    HOLDING.store(1, Ordering::Release);
    place.tid.store(tid, Ordering::Release);
    send_signal(pid, tid)
}

/// Detains a stopped thread as soon as it goes on, and tells whether it could. The caller is another process.
pub fn detain(pid: u32, tid: u32) -> bool {
    DETAINING.store(1, Ordering::Release);
    send_signal(pid, tid)
}

/// Lets detained threads go on if the process is still there after a while.
pub fn end_detention() {
    DETAINING.store(0, Ordering::Release);
}

fn send_signal(pid: u32, tid: u32) -> bool {
    // SAFETY: the thread runs `park`, which `install` has made the handler.
    unsafe { syscall(libc::SYS_tgkill, [pid as usize, tid as usize, SIGNAL as usize]) == 0 }
}

pub fn release() {
    HOLDING.store(0, Ordering::Release);
}

extern "C" fn park(signal: c_int, info: *mut libc::siginfo_t, context: usize) {
    // SAFETY: the kernel passes a handler with SA_SIGINFO a valid record.
    if unsafe { (*info).si_pid() } as u32 == sys::pid() {
        let handler = GLIBC_HANDLER.load(Ordering::Acquire);
        if handler > libc::SIG_IGN {
            // SAFETY: it is the handler that glibc installed, with SA_SIGINFO, for the signals that it sends.
            unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
        }
        return;
    }
    let tid = sys::tid();
    let Some(place) = LOT.iter().find(|place| place.tid.load(Ordering::Acquire) == tid) else {
        while DETAINING.load(Ordering::Acquire) == 1 {
            futex::wait(&DETAINING, 1, GRACE_US);
        }
        return futex::sleep(GRACE_US);
    };
    place.thread_pointer.store(arch::thread_pointer(), Ordering::Relaxed);
    place.stack_start.store(context, Ordering::Release);
    for _ in (0..MOST_WAITS).take_while(|_| HOLDING.load(Ordering::Acquire) == 1) {
        futex::wait(&HOLDING, 1, WAIT_US);
    }
}
