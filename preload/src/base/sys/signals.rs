//! Keeping the program's signal handlers out of the recorder, and the recorder's signals away from the program.

use crate::base::arch::syscall;

super::seccomp::system_calls![SYS_rt_sigprocmask, SYS_rt_sigtimedwait];

const fn bit(signal: libc::c_int) -> u64 {
    1 << (signal - 1)
}

/// A guard that blocks signals, and restores the thread's mask when dropped.
pub struct Blocked(u64);

impl Blocked {
    /// Blocks all signals but one. SIGSYS stays open: a sandbox that emulates system calls in its handler would
    /// otherwise kill the process.
    pub fn most() -> Self {
        Self::these(!bit(libc::SIGSYS))
    }

    pub fn all() -> Self {
        Self::these(!0)
    }

    /// Unblocks one signal, and leaves the others as they are.
    pub fn without(signal: libc::c_int) -> Self {
        Self::change(libc::SIG_UNBLOCK, bit(signal))
    }

    fn these(signals: u64) -> Self {
        Self::change(libc::SIG_BLOCK, signals)
    }

    fn change(how: libc::c_int, signals: u64) -> Self {
        let mut before = 0_u64;
        let args = [how as usize, &raw const signals as usize, &raw mut before as usize, 8];
        // SAFETY: the kernel reads one mask and writes one.
        unsafe { syscall(libc::SYS_rt_sigprocmask, args) };
        Self(before)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the kernel reads one mask.
        unsafe { syscall(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, &raw const self.0 as usize, 0, 8]) };
    }
}

/// Takes a blocked signal that the recorder's own call raised.
pub fn discard(signal: libc::c_int) {
    let (wanted, at_once) = (bit(signal), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the kernel reads a mask and a timespec.
    unsafe { syscall(libc::SYS_rt_sigtimedwait, [&raw const wanted as usize, 0, &raw const at_once as usize, 8]) };
}
