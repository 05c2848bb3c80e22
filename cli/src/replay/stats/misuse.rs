//! Counts the calls to `track.h` that made no sense.

use std::collections::BTreeMap;

/// What was wrong with a call on a known heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A double free, or a free of what was never allocated.
    UnknownFree,
    /// A split, a move or a name for what is not live.
    UnknownBlock,
    Overlap,
    /// A split that grows, or cells without a size.
    BadSize,
    /// The malloc heap or the mmap heap was to be emptied or destroyed.
    BuiltIn,
}

pub type Faults = BTreeMap<Fault, u64>;

/// What belongs to no heap.
#[derive(Debug, Clone, Default)]
pub struct Misuse {
    pub unknown_handles: u64,
    /// What the recorder refused, in its own words.
    pub refused: BTreeMap<String, u64>,
}

impl Misuse {
    pub(crate) fn refuse(&mut self, what: String) {
        self.count(what, 1);
    }

    /// Adds the mistakes of another process.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.unknown_handles += other.unknown_handles;
        for (what, &times) in &other.refused {
            self.count(what.clone(), times);
        }
    }

    fn count(&mut self, what: String, times: u64) {
        const MAX_KINDS: usize = 16;
        let has_room = self.refused.len() < MAX_KINDS || self.refused.contains_key(&what);
        *self.refused.entry(if has_room { what } else { "another mistake".to_owned() }).or_default() += times;
    }
}
