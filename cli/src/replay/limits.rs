//! What a replay refuses to hold. A small file can claim any amount, since events compress a thousandfold.

use crate::memory::{self, VARIABLE};
use crate::model::units;
use anyhow::Result;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::journal::record;

/// Limits that each process has to itself.
pub const MAX_DEPTH: usize = 2 * record::MAX_DEPTH;
pub const MAX_NODES: usize = 1 << 27;
pub const MAX_FRAMES: usize = 1 << 24;
pub const MAX_THREADS: usize = 1 << 26;
pub const MAX_ACCOUNTS: usize = 1 << 28;

/// The error for a limit that was passed. Unlike damage, it ends the whole replay.
#[derive(Debug)]
pub struct LimitExceeded(String);

impl LimitExceeded {
    /// For a fold that cannot give what is asked, which ends the replay just as well.
    pub(crate) fn because(reason: String) -> Self {
        Self(reason)
    }
}

impl fmt::Display for LimitExceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LimitExceeded {}

pub fn at_most(count: usize, limit: usize, what: &str) -> Result<(), LimitExceeded> {
    if count <= limit {
        return Ok(());
    }
    Err(LimitExceeded(format!("it has more than {} {what}, which is the limit", units::count(limit as i64))))
}

/// Some things that a process holds: what they are called, how many, and the bytes that they take up to the report.
pub type MemoryUse = (&'static str, usize, usize);

/// One process's part of the memory that all may use together.
pub struct MemoryBudget {
    limit: u64,
    used: Arc<AtomicU64>,
    own: u64,
}

impl MemoryBudget {
    /// The budget that the environment sets, or else that the machine allows. Its parts share the limit.
    pub fn of_machine() -> Result<Self> {
        Ok(Self { limit: memory::limit()?, used: Arc::default(), own: 0 })
    }

    /// The part of one more process.
    pub fn new_part(&self) -> Self {
        Self { limit: self.limit, used: Arc::clone(&self.used), own: 0 }
    }

    /// Replaces what this process has claimed.
    pub fn claim(&mut self, holdings: &[MemoryUse]) -> Result<(), LimitExceeded> {
        let bytes = holdings.iter().map(|&(.., bytes)| bytes as u64).sum::<u64>();
        let more = bytes.wrapping_sub(std::mem::replace(&mut self.own, bytes));
        if self.used.fetch_add(more, Ordering::Relaxed).wrapping_add(more) <= self.limit {
            return Ok(());
        }
        let (what, count, _) = holdings.iter().copied().max_by_key(|&(.., bytes)| bytes).unwrap_or_default();
        Err(LimitExceeded(format!(
            "with its {} {what}, the replay needs more than the {} of memory that it may use; \
             pick one process with --process, record with --sample, or set {VARIABLE}",
            units::count(count as i64),
            units::bytes(self.limit as i64),
        )))
    }
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.used.fetch_sub(self.own, Ordering::Relaxed);
    }
}
