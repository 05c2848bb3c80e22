//! How a cap on disk space is divided, and the locks by which recorders and a folding `tracker` take turns under it.

use crate::attach::ATTACH_LOCK_BYTE;

/// The lowest cap. It leaves room for two journals.
pub const LEAST: u64 = 1 << 20;

/// The byte of the trace on which a recorder holds a read lock while it appends, and a folder a write lock while it
/// rewrites the file.
pub const APPEND_LOCK_BYTE: u64 = ATTACH_LOCK_BYTE - 1;
/// The byte on which `tracker` holds a read lock for as long as it can make room by folding.
pub const FOLDER_LOCK_BYTE: u64 = ATTACH_LOCK_BYTE - 2;

/// Parses a cap, which is a size of at least [`LEAST`].
pub fn parse(text: &str) -> Option<u64> {
    crate::settings::parse_size(text).filter(|&bytes| bytes >= LEAST)
}

/// Gives the most that all journals of a trace take together.
pub const fn journals_limit(cap: u64) -> u64 {
    cap / 4
}

/// Gives the most that the trace itself takes.
pub const fn trace_limit(cap: u64) -> u64 {
    cap - journals_limit(cap)
}

/// Gives the size above which recorders wait for a fold. The rest of the trace's part is the folder's working room.
pub const fn append_limit(cap: u64) -> u64 {
    cap / 8 * 3
}
