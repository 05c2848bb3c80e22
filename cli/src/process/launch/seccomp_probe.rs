//! Trying a scan's system calls under the seccomp filters that the program will inherit, as it does in a container.
//!
//! The recorder cannot read such filters, and so would have to assume that they kill for those calls.

use libc::*;

/// The calls that only a scan makes, with the first argument where a filter is likely to look at it. The other
/// arguments are -1, so that each fails without doing anything.
const CALLS: &[(c_long, c_long)] = &[
    (SYS_fstatfs, -1),
    (SYS_get_robust_list, -1),
    (SYS_getdents64, -1),
    (SYS_mincore, -1),
    (SYS_process_vm_readv, -1),
    (SYS_pipe2, -1),
    (SYS_rt_sigaction, -1),
    (SYS_prctl, PR_SET_PDEATHSIG as c_long),
    (SYS_prctl, PR_SET_PTRACER as c_long),
    (SYS_ptrace, PTRACE_SEIZE as c_long),
    (SYS_ptrace, PTRACE_INTERRUPT as c_long),
    (SYS_ptrace, PTRACE_GETREGS as c_long),
    (SYS_ptrace, PTRACE_GETREGSET as c_long),
    (SYS_ptrace, PTRACE_POKEUSER as c_long),
    (SYS_ptrace, PTRACE_DETACH as c_long),
    (SYS_wait4, -1),
];

/// Gives the number of this process's filters, if it has some and a child survives a scan's calls under them.
pub fn filters_that_bear_a_scan() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/thread-self/status").ok()?;
    let count = status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:"))?.trim().parse().ok()?;
    (count != 0 && status_of_child(try_calls) == Some(0)).then_some(count)
}

/// Whether this process's filters kill for the call by which the recorder asks how full the disk is.
pub fn filters_kill_for_fstatfs() -> bool {
    // SAFETY: the call only asks.
    let is_filtered = unsafe { prctl(PR_GET_SECCOMP) } > 0;
    is_filtered && status_of_child(try_fstatfs).is_some_and(|status| status != 0)
}

fn status_of_child(body: unsafe fn() -> !) -> Option<c_int> {
    let mut status = 0;
    // SAFETY: the child makes only system calls, and never returns. The parent waits for its own child.
    unsafe {
        match fork() {
            0 => {
                // A kill is to leave no core dump.
                prctl(PR_SET_DUMPABLE, 0 as c_long);
                body()
            }
            -1 => None,
            child => (waitpid(child, &raw mut status, 0) == child).then_some(status),
        }
    }
}

/// # Safety
/// The caller is a forked child with nothing else to do.
unsafe fn try_fstatfs() -> ! {
    // SAFETY: by the caller. The call fails for its descriptor.
    unsafe {
        syscall(SYS_fstatfs, -1 as c_long, 0 as c_long);
        _exit(0)
    }
}

/// Exits with 0 unless a call kills the process.
///
/// # Safety
/// The caller is a forked child with nothing else to do.
unsafe fn try_calls() -> ! {
    const INVALID: c_long = -1;
    // SAFETY: by the caller. No call is given an address that it could write to.
    unsafe {
        for &(number, first) in CALLS {
            syscall(number, first, INVALID, INVALID, INVALID, INVALID, INVALID);
        }
        syscall(SYS_kill, getpid() as c_long, 0 as c_long);
        // Filters tell threads from processes by the flags, so this one is real.
        match syscall(SYS_clone, CLONE_UNTRACED as c_long, 0 as c_long, 0 as c_long, 0 as c_long, 0 as c_long) {
            0 => _exit(0),
            -1 => _exit(1),
            child => _exit(c_int::from(waitpid(child as pid_t, std::ptr::null_mut(), __WALL) < 0)),
        }
    }
}
