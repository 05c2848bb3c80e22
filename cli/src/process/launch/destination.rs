//! Tells the recorder where to write, and finds the trace afterwards.

use crate::trace::{Trace, TracedProcess};
use anyhow::{Result, anyhow};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use track_format::process::Origin;
use track_format::settings::{OutputFacts, diverted_output, expand_output};

/// How many names the recorder tries.
const MAX_DIVERTED_NAMES: usize = 16;

/// The output name of one run, which may still depend on the pid.
#[derive(Clone)]
pub struct TraceDestination {
    /// The name, in which only `%p` and `%%` are left to expand.
    pattern: Vec<u8>,
    started: SystemTime,
}

impl TraceDestination {
    /// Expands all but the pid now. For a script, `%e` is then the script and not its interpreter.
    pub fn new(pattern: &OsStr, program: &OsStr) -> Result<Self> {
        let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let variable = |name: &[u8]| std::env::var_os(OsStr::from_bytes(name)).map(OsString::into_vec);
        let facts = OutputFacts { pid: 0, program: program.as_bytes(), host: host.trim_ascii(), variable: &variable };
        let mut parts = Vec::new();
        for part in split_at_pids(pattern.as_bytes()) {
            let text =
                expand_output(part, &facts).map_err(|why| anyhow!("bad output name {}: {why}", pattern.display()))?;
            parts.push(text.split(|&byte| byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]));
        }
        Ok(Self { pattern: parts.join(&b"%p"[..]), started: SystemTime::now() })
    }

    /// The value for `TRACK_OUTPUT`.
    pub fn pattern(&self) -> &OsStr {
        OsStr::from_bytes(&self.pattern)
    }

    /// The path that a process with this pid tries first.
    pub fn path(&self, pid: u32) -> PathBuf {
        let facts = OutputFacts { pid, program: b"", host: b"", variable: &|_| None };
        OsString::from_vec(expand_output(&self.pattern, &facts).unwrap_or_default()).into()
    }

    /// Opens the trace that process `pid` started: at its path, or beside it if other runs held that, or moved aside by
    /// a rerun. `through_child` says that the process could not record, so that the trace may be a descendant's.
    pub fn find(&self, pid: u32, through_child: bool) -> Option<Trace> {
        let divert = |path: &Vec<u8>| Some(diverted_output(path, pid));
        let mut names: Vec<_> = std::iter::successors(Some(self.path(pid).into_os_string().into_vec()), divert)
            .take(MAX_DIVERTED_NAMES)
            .collect();
        names.reverse();
        let moved_aside: Vec<_> = names.iter().map(|name| [name, &b".old"[..]].concat()).collect();
        // In a container every run may have the same pid, so the time must fit too.
        let is_ours = |TracedProcess { start, .. }: &TracedProcess| {
            let started = SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(start.unix_time_us));
            start.origin == Origin::First && (start.pid == pid || through_child) && started >= Some(self.started)
        };
        let paths = names.into_iter().chain(moved_aside).map(|name| PathBuf::from(OsString::from_vec(name)));
        let mut traces = paths.filter(|path| path.is_file()).filter_map(|path| Trace::open(&path).ok());
        traces.find(|trace| trace.processes().iter().any(is_ours))
    }
}

/// Splits a pattern at each `%p`, but not inside `%%p`.
fn split_at_pids(pattern: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut position = 0;
    while position < pattern.len() {
        if pattern[position..].starts_with(b"%p") {
            parts.push(&pattern[start..position]);
            start = position + 2;
        }
        position += if pattern[position] == b'%' { 2 } else { 1 };
    }
    parts.push(&pattern[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pid_is_left_for_the_library_to_expand() {
        let destination = TraceDestination::new("%e-%%p-%p.gz".as_ref(), "./100%.sh".as_ref()).unwrap();
        assert_eq!(destination.pattern(), "100%%.sh-%%p-%p.gz");
        assert_eq!(destination.path(42), PathBuf::from("100%.sh-%p-42.gz"));
        assert!(TraceDestination::new("trace%".as_ref(), "app".as_ref()).is_err());
    }
}
