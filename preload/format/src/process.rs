//! The body of the member with which each process enters a trace.

use crate::Error;
use serde::{Deserialize, Serialize};

const MALFORMED: Error = Error::Malformed("a process record");

/// The random id of one run.
pub type RunId = u64;

/// The random id of one program image in one process: a fork and an exec each make a new one.
pub type ProcessId = u64;

/// Gives the byte of the trace file on which a process holds a POSIX read lock for as long as it records.
pub const fn liveness_byte(process: ProcessId) -> u64 {
    1 << 62 | process >> 3
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Origin {
    /// The process created the trace.
    #[default]
    First,
    /// An exec of a process in the run, or of a child of one.
    Exec,
    /// A copy of this process, whose blocks it may free.
    Fork(ProcessId),
    /// The process ran unrecorded before, and may free blocks from then.
    Attach,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct ProcessStart {
    pub origin: Origin,
    pub pid: u32,
    pub parent_pid: u32,
    /// `CLOCK_MONOTONIC` at the process's time 0, which lines up the processes of a run.
    pub monotonic_us: u64,
    pub unix_time_us: u64,
    pub host: Vec<u8>,
    pub command: Vec<Vec<u8>>,
    pub executable: Vec<u8>,
    /// The module whose `malloc` the hooks forward to.
    pub allocator: Vec<u8>,
    /// The module whose `malloc` comes before the hooks and hides calls from them; usually empty.
    pub hiding_allocator: Vec<u8>,
    pub depth: u32,
    pub interval_us: u64,
    /// The mean bytes between samples, or 0 if exact. Only the malloc heap is sampled: see [`sample_probability`].
    pub sample_bytes: u64,
    /// Whether recording was stopped at the start.
    pub paused: bool,
}

impl ProcessStart {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }

    pub fn decode(body: &[u8]) -> Result<Self, Error> {
        postcard::from_bytes(body).map_err(|_| MALFORMED)
    }
}

/// The machine that a process ran on. Its fields follow those of [`ProcessStart`] in the member's body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// The processor architecture, as `uname -m` prints it.
    pub architecture: String,
    /// The size of a page in bytes.
    pub page_size: u64,
}

impl Platform {
    /// Gives the bytes to append to those of [`ProcessStart::encode`].
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }

    /// Reads the platform from the whole body of a start member, and ignores any bytes after it.
    ///
    /// The result is `None` for a trace from a recorder that did not write it. All of those ran on x86-64.
    pub fn decode(body: &[u8]) -> Result<Option<Self>, Error> {
        let (_, rest) = postcard::take_from_bytes::<ProcessStart>(body).map_err(|_| MALFORMED)?;
        if rest.is_empty() {
            return Ok(None);
        }
        postcard::from_bytes(rest).map(Some).map_err(|_| MALFORMED)
    }
}

/// Gives the chance that a block was recorded. It stands for `1 / p` blocks and `size / p` bytes.
pub fn sample_probability(size: u64, sample_bytes: u64) -> f64 {
    if sample_bytes == 0 { 1.0 } else { -(-(size.max(1) as f64) / sample_bytes as f64).exp_m1() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The body of a start member that has no platform.
    const WITHOUT_PLATFORM: &[u8] = b"\0\x07\x01\x02\x03\x01h\x01\x01a\x02/a\0\0\x40\x64\0\0";
    const PLATFORM: &[u8] = b"\x07aarch64\x80\x80\x01";

    fn start() -> ProcessStart {
        ProcessStart {
            pid: 7,
            parent_pid: 1,
            monotonic_us: 2,
            unix_time_us: 3,
            host: b"h".to_vec(),
            command: vec![b"a".to_vec()],
            executable: b"/a".to_vec(),
            depth: 64,
            interval_us: 100,
            ..ProcessStart::default()
        }
    }

    fn platform() -> Platform {
        Platform { architecture: "aarch64".to_owned(), page_size: 16 << 10 }
    }

    #[test]
    fn a_body_without_a_platform_is_read_whole() {
        assert_eq!(start().encode(), WITHOUT_PLATFORM);
        assert_eq!(ProcessStart::decode(WITHOUT_PLATFORM), Ok(start()));
        assert_eq!(Platform::decode(WITHOUT_PLATFORM), Ok(None));
    }

    #[test]
    fn a_reader_that_knows_no_platform_skips_it() {
        assert_eq!(ProcessStart::decode(&[WITHOUT_PLATFORM, PLATFORM].concat()), Ok(start()));
    }

    #[test]
    fn the_platform_is_read_whatever_follows_it() {
        assert_eq!(platform().encode(), PLATFORM);
        for later in [&b""[..], b"later"] {
            assert_eq!(Platform::decode(&[WITHOUT_PLATFORM, PLATFORM, later].concat()), Ok(Some(platform())));
        }
    }

    #[test]
    fn a_cut_platform_is_refused() {
        for length in 1..PLATFORM.len() {
            assert_eq!(Platform::decode(&[WITHOUT_PLATFORM, &PLATFORM[..length]].concat()), Err(MALFORMED));
        }
    }
}
