//! What a caller asks of a replay.

use crate::model::moment::Window;

#[derive(Debug, Clone, Default)]
pub struct ReplayOptions {
    pub window: Window,
    /// The heap whose peak the moment `peak` is; malloc's if `None`.
    pub heap: Option<String>,
    /// Replays only the processes with this pid or program name.
    pub process: Option<String>,
    /// Keeps each thread's figures apart.
    pub by_thread: bool,
    /// Saves the time that sizes, lifetimes and realloc chains take, and leaves each site's histograms empty.
    pub without_shapes: bool,
}

/// Is told how many of how many bytes one pass over the traces has read.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
