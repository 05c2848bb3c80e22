//! The `status` file in /proc, and the facts in it that decide how a process can be scanned.

use crate::base::sys::descriptors::read_file;
use rustix::fd::BorrowedFd;
use track_format::scan::Obstacle;

/// The path from the process's folder in /proc to the calling thread's. It holds after a `chroot`, in a forked copy,
/// and once the first thread has exited.
pub const OWN_FOLDER: &str = "../thread-self";

pub struct ProcStatus {
    /// The number of threads, the writer included.
    pub threads: u64,
    /// The memory that is resident or swapped out, less that of files.
    pub own_memory_kib: u64,
    pub uses_swap: bool,
    /// The number of seccomp filters on the calling or the first thread, or the highest number if the kernel does not count them.
    pub filters: u64,
    pub is_traced: bool,
}

impl ProcStatus {
    pub fn read(process: BorrowedFd) -> Result<Self, Obstacle> {
        let text = read_file(process, &format!("{OWN_FOLDER}/status")).map_err(|_| Obstacle::NoProc)?;
        let field = |name: &[u8]| field_of(&text, name);
        let swap_kib = field(b"VmSwap:").unwrap_or(0);
        let resident_kib = field(b"RssAnon:").or_else(|| field(b"VmRSS:")).unwrap_or(0);
        // A debugger of the program need not trace the writer, nor a filter apply to it.
        let leader = read_file(process, "status").unwrap_or_default();
        Ok(Self {
            threads: field(b"Threads:").ok_or(Obstacle::NoProc)?,
            own_memory_kib: resident_kib + field(b"RssShmem:").unwrap_or(0) + swap_kib,
            uses_swap: swap_kib != 0,
            filters: filters_in(&text).max(filters_in(&leader)),
            is_traced: field_of(&leader, b"TracerPid:").is_some_and(|pid| pid != 0),
        })
    }
}

/// Gives the number in the line with this name.
pub fn field_of(status: &[u8], name: &[u8]) -> Option<u64> {
    status.split(|&byte| byte == b'\n').find_map(|line| number_after(line, name))
}

fn filters_in(status: &[u8]) -> u64 {
    let is_filtered = field_of(status, b"Seccomp:").is_some_and(|mode| mode != 0);
    if is_filtered { field_of(status, b"Seccomp_filters:").unwrap_or(u64::MAX) } else { 0 }
}

/// Gives the number in a line such as `Rss:   4 kB`, if the line has this name.
pub fn number_after(line: &[u8], name: &[u8]) -> Option<u64> {
    let digits = line.strip_prefix(name)?.trim_ascii_start().split(|&byte| byte == b' ').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
