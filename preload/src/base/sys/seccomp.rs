//! Reading a seccomp filter, to learn whether the recorder can live under it.

use libc::*;

/// Every system call that the recorder makes once it has started, on any thread and in a forked child.
#[rustfmt::skip]
const USED: &[c_long] = &[
    SYS_bind, SYS_clock_gettime, SYS_clone, SYS_close, SYS_close_range, SYS_exit, SYS_faccessat, SYS_faccessat2,
    SYS_fallocate, SYS_fcntl, SYS_fstat, SYS_ftruncate, SYS_futex, SYS_getcwd, SYS_getpid, SYS_getppid, SYS_getrandom,
    SYS_getsockname, SYS_gettid, SYS_lseek, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_newfstatat,
    SYS_openat, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_read, SYS_readlinkat, SYS_recvmsg, SYS_rt_sigprocmask,
    SYS_sched_yield, SYS_sendmsg, SYS_socket, SYS_tgkill, SYS_uname, SYS_unlinkat, SYS_write, SYS_writev,
    SYS_fchmod, SYS_pwrite64,
];

/// Tells whether the filter may kill or trap one of the recorder's calls. The recorder can bear calls that only fail.
pub fn may_kill_recorder(filter: &[sock_filter]) -> bool {
    USED.iter().any(|&number| may_kill(filter, number as u32))
}

/// Follows every path that the call's arguments could take. What it does not understand counts as unknown.
fn may_kill(filter: &[sock_filter], number: u32) -> bool {
    const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;
    let mut seen = std::collections::BTreeSet::new();
    let mut paths = vec![(0, None)];
    while let Some((at, value)) = paths.pop() {
        let Some(&sock_filter { code, jt, jf, k }) = filter.get(at).filter(|_| seen.insert((at, value))) else {
            continue;
        };
        match (u32::from(code), u32::from(code) & 7) {
            (LOAD, _) => paths.push((
                at + 1,
                [(0, number), (4, crate::base::arch::AUDIT_ARCH)].iter().find(|it| it.0 == k).map(|it| it.1),
            )),
            (BPF_RET, _)
                if matches!(k & SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ALLOW | SECCOMP_RET_LOG | SECCOMP_RET_ERRNO) => {}
            (_, BPF_RET) => return true,
            (BPF_JMP, _) => paths.push((at + 1 + k as usize, value)),
            (code, BPF_JMP) => {
                let taken = value.and_then(|value| match code & !BPF_JMP {
                    BPF_JEQ => Some(value == k),
                    BPF_JGT => Some(value > k),
                    BPF_JGE => Some(value >= k),
                    BPF_JSET => Some(value & k != 0),
                    _ => None,
                });
                let ways = [(true, jt), (false, jf)].into_iter().filter(|&(way, _)| taken.is_none_or(|it| it == way));
                paths.extend(ways.map(|(_, skip)| (at + 1 + usize::from(skip), value)));
            }
            _ => paths.push((at + 1, None)),
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a filter that gives `action` for one call and `otherwise` for the rest.
    fn filter(number: c_long, action: u32, otherwise: u32) -> [sock_filter; 4] {
        let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        [
            instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            instruction(BPF_JMP | BPF_JEQ, 1, number as u32),
            instruction(BPF_RET, 0, action),
            instruction(BPF_RET, 0, otherwise),
        ]
    }

    #[test]
    fn only_a_filter_that_kills_a_call_of_the_recorder_is_fatal() {
        assert!(!may_kill_recorder(&filter(SYS_reboot, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW)));
        assert!(!may_kill_recorder(&filter(SYS_socket, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_ALLOW)));
        assert!(may_kill_recorder(&filter(SYS_futex, SECCOMP_RET_TRAP, SECCOMP_RET_ALLOW)));
        assert!(may_kill_recorder(&filter(SYS_write, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_THREAD)));
    }
}
