//! Reading a seccomp filter, to learn whether the recorder can live under it.

use libc::*;
use std::sync::atomic::{AtomicBool, Ordering};

/// Declares the system calls that a file makes once recording has started, on any thread or in a forked child. A filter
/// that may kill one of them ends recording. The linker gathers the lists.
macro_rules! system_calls {
    ($($name:ident),* $(,)?) => {$(
        const _: () = {
            #[used]
            #[unsafe(link_section = "track_system_calls")]
            static NUMBER: libc::c_long = libc::$name;
        };
    )*};
}
pub(crate) use system_calls;

system_calls![SYS_prctl];

/// The calls that must also succeed. Without them the recorder would spin, be re-entered, or record nonsense.
const VITAL: [c_long; 6] = [SYS_clock_gettime, SYS_exit, SYS_futex, SYS_getpid, SYS_gettid, SYS_rt_sigprocmask];

// The linker would export the ends of the section.
std::arch::global_asm!(".hidden __start_track_system_calls", ".hidden __stop_track_system_calls");

/// Gives the numbers of all declared calls, some of them several times.
fn declared() -> &'static [c_long] {
    unsafe extern "C" {
        static __start_track_system_calls: [c_long; 0];
        static __stop_track_system_calls: [c_long; 0];
    }
    let (start, stop) = (&raw const __start_track_system_calls, &raw const __stop_track_system_calls);
    // SAFETY: the linker puts these names at the ends of the section, which holds only such numbers.
    unsafe { std::slice::from_raw_parts(start.cast(), (stop.addr() - start.addr()) / size_of::<c_long>()) }
}

/// Tells whether the calling thread may be under any filter, so that a call that is not declared must not be made.
pub fn may_be_filtered() -> bool {
    // SAFETY: the call only asks. A kernel without seccomp does not know the question.
    let mode = unsafe { crate::base::arch::syscall(SYS_prctl, [PR_GET_SECCOMP as usize]) };
    mode != 0 && mode != -EINVAL as isize
}

/// Tells whether the filter may kill or trap one of the recorder's calls, or refuses one that it cannot do without.
pub fn forbids_recorder(filter: &[sock_filter]) -> bool {
    declared().iter().any(|number| {
        let Verdicts { may_kill, may_pass } = verdicts(filter, *number as u32);
        may_kill || !may_pass && VITAL.contains(number)
    })
}

/// Whether a filter may kill for `fstatfs`, here and in every forked child.
static FSTATFS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Has the recorder do without `fstatfs` if the filter may kill for it, and tells whether it may.
pub fn give_up_fstatfs_for(filter: &[sock_filter]) -> bool {
    let may_kill = verdicts(filter, SYS_fstatfs as u32).may_kill;
    FSTATFS_FORBIDDEN.fetch_or(may_kill, Ordering::SeqCst);
    may_kill
}

pub fn forbids_fstatfs() -> bool {
    FSTATFS_FORBIDDEN.load(Ordering::SeqCst)
}

/// What a filter may do to a call.
#[derive(Default)]
struct Verdicts {
    may_kill: bool,
    may_pass: bool,
}

/// Follows every path that the call's arguments could take. What it does not understand counts as unknown.
fn verdicts(filter: &[sock_filter], number: u32) -> Verdicts {
    const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;
    let mut seen = std::collections::BTreeSet::new();
    let mut verdicts = Verdicts::default();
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
            (BPF_RET, _) if matches!(k & SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ALLOW | SECCOMP_RET_LOG) => {
                verdicts.may_pass = true;
            }
            (BPF_RET, _) if k & SECCOMP_RET_ACTION_FULL == SECCOMP_RET_ERRNO => {}
            (_, BPF_RET) => verdicts.may_kill = true,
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
    verdicts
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
        assert!(!forbids_recorder(&filter(SYS_reboot, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW)));
        assert!(!forbids_recorder(&filter(SYS_socket, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_ALLOW)));
        assert!(forbids_recorder(&filter(SYS_futex, SECCOMP_RET_TRAP, SECCOMP_RET_ALLOW)));
        assert!(forbids_recorder(&filter(SYS_write, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_THREAD)));
    }

    #[test]
    fn a_filter_that_only_refuses_a_vital_call_is_fatal_too() {
        for number in VITAL {
            assert!(forbids_recorder(&filter(number, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_ALLOW)), "call {number}");
        }
    }
}
