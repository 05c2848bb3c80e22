//! What a replay refuses to hold. A small file can claim any amount, since events compress a thousandfold.

use crate::model::units;
use anyhow::{Context, Result};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::journal::record;
use track_format::settings::parse_size;

/// Limits that each process has to itself.
pub const MAX_DEPTH: usize = 2 * record::MAX_DEPTH;
pub const MAX_NODES: usize = 1 << 27;
pub const MAX_FRAMES: usize = 1 << 24;
pub const MAX_THREADS: usize = 1 << 26;
pub const MAX_ACCOUNTS: usize = 1 << 28;

const VARIABLE: &str = "TRACKER_MAX_MEMORY";

/// The error for a limit that was passed. Unlike damage, it ends the whole replay.
#[derive(Debug)]
pub struct LimitExceeded(String);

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
        let limit = match std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) {
            Some(text) => (text.to_str().and_then(parse_size))
                .with_context(|| format!("{VARIABLE} is a size, such as 8GiB, not {}", text.display()))?,
            None => available_bytes().map_or(u64::MAX, |bytes| bytes / 8 * 7),
        };
        Ok(Self { limit, used: Arc::default(), own: 0 })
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

/// The least of what the machine has free, and of what this process and its control groups are limited to.
fn available_bytes() -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let after = |text: &str, key: &str| -> Option<u64> {
        text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
    };
    let (memory, limits) = (read("/proc/meminfo".as_ref()), read("/proc/self/limits".as_ref()));
    let free_kib = after(&memory, "MemAvailable:").map(|kib| kib + after(&memory, "SwapFree:").unwrap_or(0));
    let mut bounds = vec![free_kib.map(|kib| kib << 10), after(&limits, "Max address space")];
    for line in read("/proc/self/cgroup".as_ref()).lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        bounds.extend(groups.map(|group| after(&read(&Path::new(root).join(group).join(file)), "")));
    }
    bounds.into_iter().flatten().min()
}
