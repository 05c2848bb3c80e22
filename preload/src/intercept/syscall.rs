//! `syscall`, through which programs make the calls that the C library has, or once had, no wrapper for.

use super::errno::unsupported;
use super::identity::as_only_thread;
use super::{clone, exec, exit, sandbox, thread_count, threads, wait};
use crate::base::real::Next;
use crate::core::lifecycle;
use libc::{c_int, c_long};

static SYSCALL: Next<unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long> =
    Next::new(c"syscall");

pub fn prepare() {
    SYSCALL.resolve();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    let Some(real) = SYSCALL.get() else { return unsupported() };
    // SAFETY: the program's own call, passed on.
    let with = |b, c, d| unsafe { real(number, a, b, c, d, e, f) };
    let with_second = |b| with(b, c, d);
    let real = || with_second(b);
    match number {
        libc::SYS_unshare | libc::SYS_setns => as_only_thread(real),
        libc::SYS_execve => exec::exec_by_number(None, a, c, |list| with(b, list, d) as c_int).into(),
        libc::SYS_execveat => exec::exec_by_number(Some(a), b, d, |list| with(b, c, list) as c_int).into(),
        libc::SYS_exit_group => exit::exit_now(a as c_int),
        libc::SYS_exit => {
            lifecycle::before_bare_thread_exit();
            real()
        }
        libc::SYS_seccomp => {
            sandbox::before_seccomp(a, b, c);
            real()
        }
        libc::SYS_prctl => {
            sandbox::before_prctl(a, b, c);
            let result = real();
            threads::after_prctl(a, result == 0);
            result
        }
        // SAFETY: that argument is the place for the status.
        libc::SYS_wait4 => unsafe { wait::with_status(b as *mut c_int, |status| with_second(status as usize)) },
        // SAFETY: that argument is the place for what was found.
        libc::SYS_waitid => unsafe { wait::after_waitid(real(), c as *const libc::siginfo_t) },
        // SAFETY: it is that call's result.
        libc::SYS_fork | libc::SYS_clone | libc::SYS_clone3 => unsafe { clone::after_call(number, a, real()) },
        libc::SYS_stat | libc::SYS_lstat | libc::SYS_fstat | libc::SYS_newfstatat | libc::SYS_statx => {
            // SAFETY: these are that call's arguments.
            unsafe { thread_count::examine(number, &[a, b, c, d, e], real) }
        }
        // SAFETY: that argument is the path.
        libc::SYS_open => unsafe { thread_count::after_open(a, real()) },
        // SAFETY: that argument is the path.
        libc::SYS_openat => unsafe { thread_count::after_open(b, real()) },
        libc::SYS_close => {
            thread_count::bring_writer_back();
            real()
        }
        _ => real(),
    }
}
