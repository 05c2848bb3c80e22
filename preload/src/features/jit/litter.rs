//! Removing the files that node writes only because `tracker run --jit` has told it to.
//!
//! They go as soon as they are seen, while node still has them open, so that nothing stays if it is killed.

use super::code_list::{Reader, Watch, identity_of};
use crate::base::environment;
use crate::base::sys::{self, descriptors::for_each_name};
use rustix::fs::{AtFlags, CWD, statat, unlinkat};
use track_format::settings::NODE_JIT_OPTIONS;

crate::base::sys::seccomp::system_calls![SYS_clock_gettime, SYS_getcwd, SYS_newfstatat, SYS_unlinkat];

/// The starts of V8's flags that ask for its log. Each option is followed by a space, and `=` counts as one.
#[rustfmt::skip]
const LOG_FLAGS: [&str; 17] = [
    "--prof ", "--prof-", "--ll-prof", "--perf-", "--log ", "--logfile", "--log-all", "--log-code", "--log-deopt",
    "--log-feedback", "--log-function", "--log-ic", "--log-internal", "--log-maps", "--log-source", "--log-timer",
    "--trace-ic",
];

/// The files of this process that nobody has asked for.
#[derive(Debug, PartialEq, Eq)]
pub struct Litter {
    map: bool,
    logs: bool,
    /// The working directory at the start, where the first log is.
    folder: Vec<u8>,
    /// The time of the start, in seconds and nanoseconds, by the clock that stamps files.
    started: (i64, u64),
}

impl Litter {
    /// Finds out at start-up whether there will be any.
    pub fn expected() -> Option<Self> {
        environment::variable(b"TRACK_JIT_TIDY").filter(|value| value == b"1")?;
        let folder = rustix::process::getcwd(Vec::new()).map(|path| path.into_bytes()).unwrap_or_default();
        Self::given(
            &environment::variable(b"NODE_OPTIONS")?,
            &Vec::from_iter(environment::arguments()).join(&b' '),
            folder,
        )
    }

    fn given(options: &[u8], arguments: &[u8], folder: Vec<u8>) -> Option<Self> {
        let options = String::from_utf8_lossy(options);
        let (before, after) = options.split_once(NODE_JIT_OPTIONS)?;
        let own =
            format!("{before} {after} {} ", String::from_utf8_lossy(arguments)).replace('_', "-").replace('=', " ");
        let logs = !LOG_FLAGS.iter().any(|flag| own.contains(flag));
        let now = sys::clock_ns(libc::CLOCK_REALTIME_COARSE);
        let started = ((now / 1_000_000_000) as i64, now % 1_000_000_000);
        Some(Self { map: !own.contains("--perf-basic-prof"), logs, folder, started })
    }

    /// Removes the perf map if it is the file that `reader` has read. While the process runs, that is done only if the
    /// map can still be followed.
    pub fn remove_map(&self, watch: &Watch, reader: &Reader, is_ending: bool) {
        let is_map =
            |path: &[u8], flags| statat(CWD, path, flags).is_ok_and(|stat| Some(identity_of(&stat)) == reader.identity);
        let Some(path) = watch.path().filter(|path| self.map && is_map(path.to_bytes(), AtFlags::SYMLINK_NOFOLLOW))
        else {
            return;
        };
        let mut descriptor = None;
        let _ = for_each_name(b"/proc/self/fd", |name| {
            if descriptor.is_none() && is_map(&[b"/proc/self/fd/", name].concat(), AtFlags::empty()) {
                descriptor = str::from_utf8(name).ok().and_then(|number| number.parse().ok());
            }
        });
        if let Some(descriptor) = descriptor {
            watch.set_descriptor(descriptor);
        }
        if descriptor.is_some() || is_ending {
            let _ = unlinkat(CWD, path, AtFlags::empty());
        }
    }

    /// Removes the log that each isolate has opened in the working directory of its time. An older file is that of an
    /// earlier process with this pid, which in a container is the rule.
    pub fn remove_logs(&self, pid: u32) {
        let ending = format!("-{pid}-v8.log");
        let is_new = |path: &[u8]| {
            statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|it| (it.st_mtime, it.st_mtime_nsec) >= self.started)
        };
        for folder in [&self.folder[..], b"."].into_iter().filter(|_| self.logs) {
            let _ = for_each_name(folder, |name| {
                if name.starts_with(b"isolate-0x") && name.ends_with(ending.as_bytes()) {
                    let path = [folder, b"/", name].concat();
                    if is_new(&path) {
                        let _ = unlinkat(CWD, path, AtFlags::empty());
                    }
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_user_asks_for_is_no_litter() {
        let litter = |options: &str, arguments: &str| {
            let options = options.replace("OURS", NODE_JIT_OPTIONS);
            Litter::given(options.as_bytes(), arguments.as_bytes(), Vec::new()).map(|it| (it.map, it.logs))
        };
        assert_eq!(litter("OURS --max-old-space-size=9", "node a.js --profile --log-level=2"), Some((true, true)));
        assert_eq!(litter("OURS", "node --prof"), Some((true, false)));
        assert_eq!(litter("OURS", "node --perf_basic_prof a.js"), Some((false, false)));
        assert_eq!(litter("OURS --perf-basic-prof-only-functions", "node"), Some((false, false)));
        assert_eq!(litter("--perf-basic-prof", "node"), None);
    }
}
