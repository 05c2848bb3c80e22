//! System calls, grouped by what a ptrace stop does to them.

use libc::*;

/// Calls that wait, and that a stop leaves as they were.
#[rustfmt::skip]
pub const SLEEPING_SYSCALLS: &[c_long] = &[
    SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_pause, SYS_rt_sigsuspend, SYS_poll,
    SYS_ppoll, SYS_select, SYS_pselect6, SYS_wait4, SYS_waitid,
];

/// Calls that may have sent a part of their data, and that a stop makes return with that.
pub const SENDING_SYSCALLS: &[c_long] = &[SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile, SYS_splice];

/// Calls that fail with EINTR at any stop, before they have done anything. On sockets they do so only under a time-out.
#[rustfmt::skip]
pub const REPEATABLE_SYSCALLS: &[c_long] = &[
    SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
    SYS_io_getevents, SYS_io_uring_enter, SYS_accept, SYS_accept4, SYS_connect, SYS_read, SYS_readv, SYS_recvfrom,
    SYS_recvmsg, SYS_recvmmsg, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
];
