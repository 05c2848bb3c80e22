//! Counts of blocks and bytes, as the library gives them.

use crate::call::{ApiCall, call};

/// A number of blocks and their total size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(C)]
pub struct Counts {
    pub blocks: u64,
    pub bytes: u64,
}

impl Counts {
    /// Asks the library for counts. Gives them with the call's result, or `None` if that is 0.
    pub(crate) fn ask(question: ApiCall, heap: u32) -> Option<(Self, usize)> {
        let mut counts = Self::default();
        let result = call(question, heap, [&raw mut counts as usize, 0, 0]);
        (result != 0).then_some((counts, result))
    }
}
