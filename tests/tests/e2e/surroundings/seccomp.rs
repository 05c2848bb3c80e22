//! The recorder knows every system call that it makes, and so which filters it must stop for.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use tracker_tests::{Run, Scratch, library};

/// Failures that send the recorder down its rare paths, as strace injects them.
const FAULTS: [&[&str]; 4] = [
    &[],
    &["close_range:error=ENOSYS", "fallocate:error=EOPNOTSUPP", "faccessat2:error=ENOSYS", "mremap:error=EFAULT"],
    &["socket:error=EPERM", "madvise:error=EINVAL", "fallocate:error=ENOSPC", "writev:error=EPIPE"],
    // A short write, and then a full disk.
    &["write:retval=1:when=2+"],
];

/// The calls that only rare paths make. A run that misses one has stopped testing that path.
const RARE: [&str; 7] =
    ["getdents64", "pwrite64", "geteuid", "restart_syscall", "rt_sigtimedwait", "fchmod", "sendmsg"];

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

fn code_of_library(maps: &str) -> Range<u64> {
    let line = maps.lines().find(|line| line.contains(" r-xp ") && line.contains("libtrack")).expect(maps);
    let mut ends = line.split(['-', ' ']).filter_map(hexadecimal);
    ends.next().unwrap()..ends.next().unwrap()
}

/// Reads the number, address and name from a line such as `77 [  39] [00007f12345678ab] getpid() = 77`.
fn call_in(line: &str) -> Option<(&str, u64, &str)> {
    let [_, number, _, address, rest] = line.splitn(5, ['[', ']']).collect::<Vec<_>>()[..] else { return None };
    let name = rest.trim_start().split_once('(')?.0;
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((number.trim(), hexadecimal(address)?, name))
}

/// The numbers, by name, of the calls that the library makes once a filter is installed.
fn calls_under_a_filter(scratch: &Scratch, faults: &[&str]) -> BTreeMap<String, String> {
    let mut strace = scratch.untraced(&["strace", "-f", "-n", "-i", "-o", "log", "-E"]);
    strace.arg(format!("LD_PRELOAD={}", library())).args(faults.iter().map(|fault| format!("--inject={fault}")));
    // An exit scan makes calls too, but under a filter only such as are declared.
    strace.env("TRACK_SCAN", "1").args(["./app", "roam"]).succeed();
    let read = |name| fs::read_to_string(scratch.join(name)).unwrap();
    let (code, log) = (code_of_library(&read("maps")), read("log"));
    let filtered = log.lines().filter_map(call_in).skip_while(|&(.., name)| name != "seccomp");
    let own = filtered.filter(|(_, address, _)| code.contains(address));
    own.map(|(number, _, name)| (name.to_owned(), number.to_owned())).collect()
}

#[test]
fn a_filter_that_kills_any_call_that_strace_sees_ends_recording_first() {
    let scratch = Scratch::with("driven/filtered");
    let calls: BTreeMap<_, _> = FAULTS.iter().flat_map(|faults| calls_under_a_filter(&scratch, faults)).collect();
    let missed: Vec<_> = RARE.iter().filter(|&&name| !calls.contains_key(name)).collect();
    assert!(missed.is_empty(), "no path led to {missed:?}, only to {calls:?}");
    let is_declared = |number: &str| {
        let outcome = scratch.traced(&["./app", "kill", number]).run();
        outcome.status.success() && outcome.stderr.contains("seccomp filter")
    };
    let undeclared: Vec<_> = calls.iter().filter(|(_, number)| !is_declared(number)).collect();
    assert!(undeclared.is_empty(), "add {undeclared:?} to `system_calls!` in the files that make them");
}

#[test]
fn a_filter_against_other_calls_changes_nothing() {
    let scratch = Scratch::with("driven/filtered");
    for number in [libc::SYS_unshare, libc::SYS_ptrace, libc::SYS_mount] {
        assert_eq!(scratch.traced(&["./app", "kill", &number.to_string()]).succeed().stderr, "");
        assert_eq!(scratch.report().figure("site_filtered", "allocations"), 100);
    }
}

#[test]
fn a_program_that_is_started_under_a_fatal_filter_runs() {
    let scratch = Scratch::with("driven/filtered");
    let outcome = scratch.traced(&["./app", "kill", &libc::SYS_clone.to_string(), "/bin/echo", "ran"]).succeed();
    assert!(outcome.stdout == "ran\n" && outcome.only_message().contains("seccomp filter"), "{outcome:?}");
    assert!(scratch.report_with(&["trace.gz"]).warns("incomplete"));
}

#[test]
fn a_child_that_has_not_begun_to_record_may_install_one() {
    let scratch = Scratch::with("driven/filtered");
    let outcome = scratch.traced(&["./app", "fork", &libc::SYS_clone.to_string()]).succeed();
    assert!(outcome.only_message().contains("seccomp filter"));
    assert!(scratch.report_with(&["trace.gz"]).warns("incomplete"));
}
