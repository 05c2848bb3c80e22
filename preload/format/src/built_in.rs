//! What a recording says about the allocators that it has found by their names, in any module.

use serde::{Deserialize, Serialize};

/// An allocator whose functions the recorder knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Allocator {
    Jemalloc,
    Mimalloc,
    Tcmalloc,
}

impl Allocator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jemalloc => "jemalloc",
            Self::Mimalloc => "mimalloc",
            Self::Tcmalloc => "tcmalloc",
        }
    }
}

/// What became of an allocator's entry points. Variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Outcome {
    /// Every one leads to the recorder. With all other outcomes but the last, none does.
    Recorded,
    /// `TRACK_BUILT_IN` is 0.
    SwitchedOff,
    /// Other threads may have been running its code already.
    AlreadyRunning,
    /// The first instructions of the named function cannot be moved.
    Unmovable,
    /// The kernel would not let its code be changed, or had no room near it.
    Forbidden,
    /// Its functions that allocate have names and those that free have none, or the other way round.
    Incomplete,
    /// It was recorded, and then the named function freed blocks that the recorder could not list.
    FreedUnseen,
}

/// One allocator in one module. A module may have several, and each may get several notes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuiltInNote<'a> {
    /// The module's path, as a [`Module`](crate::note::Module) note has it.
    pub path: &'a [u8],
    /// The module's lowest address.
    pub start: u64,
    pub allocator: Allocator,
    pub outcome: Outcome,
    /// The function that the outcome speaks of, or empty.
    pub function: &'a [u8],
}
