//! The kernel, reached without the C library: its wrappers set `errno`, may be cancelled, and may be interposed.

pub mod descriptors;
pub mod futex;
pub mod heap;
pub mod mappings;
pub mod memory;
pub mod own_ranges;
pub mod proc_status;
pub mod seccomp;
pub mod signals;
pub mod stderr;
pub mod task;

use crate::base::arch;
use rustix::io::Errno;

seccomp::system_calls![SYS_getpid, SYS_gettid, SYS_clock_gettime, SYS_getrandom];

pub fn pid() -> u32 {
    rustix::process::getpid().as_raw_pid() as u32
}

pub fn tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

pub fn clock_us(clock: libc::clockid_t) -> u64 {
    clock_ns(clock) / 1000
}

pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one timespec.
    unsafe { arch::syscall(libc::SYS_clock_gettime, [clock as usize, &raw mut now as usize]) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn monotonic_us() -> u64 {
    clock_us(libc::CLOCK_MONOTONIC)
}

/// Gives a random number that is not 0.
pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // Where the kernel has none to give, the clock and the pid still tell processes apart.
    let _ = rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::NONBLOCK);
    let fallback = (clock_us(libc::CLOCK_REALTIME) ^ u64::from(pid()) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (u64::from_ne_bytes(bytes) ^ fallback).max(1)
}

/// Describes an error in words. `strerror` would take locks and allocate.
pub fn describe(error: Errno) -> String {
    let known = match error {
        Errno::ACCESS | Errno::PERM => "permission denied",
        Errno::NOENT => "no such file or directory",
        Errno::NOTDIR => "part of the path is not a directory",
        Errno::ISDIR => "it is a directory",
        Errno::LOOP => "it is a symbolic link",
        Errno::NOSPC => "no space left on the device",
        Errno::DQUOT => "the disk quota is used up",
        Errno::FBIG => "the file size limit is reached",
        Errno::ROFS => "the file system is read-only",
        Errno::NAMETOOLONG => "the name is too long",
        Errno::MFILE | Errno::NFILE => "too many open files",
        Errno::NOMEM => "out of memory",
        Errno::IO => "input/output error",
        Errno::SPIPE => "it is not a regular file",
        Errno::STALE => "it now holds another run",
        _ => return format!("system error {}", error.raw_os_error()),
    };
    known.to_owned()
}
