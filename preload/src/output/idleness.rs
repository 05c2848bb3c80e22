//! The state from which the writer tells that the program is idle.

use track_format::event::Tick;

/// What the writer knows of when the program last did anything. *News* is all but a tick that shows no change.
#[derive(Default)]
pub(super) struct Idleness {
    /// The length of the member up to which it has been searched for news.
    pub known_len: usize,
    pub has_unwritten_news: bool,
    pub quiet_since_us: u64,
    pub flushed_us: u64,
    pub last_tick: Tick,
    /// The resident memory at its last notable change.
    pub noted_kib: u64,
}
