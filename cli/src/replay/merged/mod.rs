//! Adds up ended processes, so that a server which forks for each request takes no more memory than one process.
//!
//! Counts, leaks, histograms and warnings add up. Each heap's peak is the highest member's, and so is the peak RSS.
//! Threads, scans and the history that growth is judged by are dropped.

mod heap;
mod levels;
mod process;
mod stacks;

pub(crate) use process::{MergedProcess, ProcessKind};
