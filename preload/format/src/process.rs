//! The body of the member with which each process enters a trace.

use crate::Error;
use serde::{Deserialize, Serialize};

/// Names one run. Random.
pub type RunId = u64;

/// Names one program image in one process: a fork and an exec each make a new one. Random.
pub type ProcessId = u64;

/// The byte of the trace file on which a process holds a POSIX read lock for as long as it records.
pub const fn liveness_byte(process: ProcessId) -> u64 {
    1 << 62 | process >> 3
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Origin {
    /// It created the trace.
    #[default]
    First,
    /// An exec of a process in the run, or of a child of one.
    Exec,
    /// A copy of this process, whose blocks it may free.
    Fork(ProcessId),
    /// It ran unrecorded before, and may free blocks from then.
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
    /// Recording was stopped at the start.
    pub paused: bool,
}

impl ProcessStart {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }

    pub fn decode(body: &[u8]) -> Result<Self, Error> {
        postcard::from_bytes(body).map_err(|_| Error::Malformed("a process record"))
    }
}

/// The chance that a block was recorded. It stands for `1 / p` blocks and `size / p` bytes.
pub fn sample_probability(size: u64, sample_bytes: u64) -> f64 {
    if sample_bytes == 0 { 1.0 } else { -(-(size.max(1) as f64) / sample_bytes as f64).exp_m1() }
}
