//! The parts of an RSS where nothing was read but its size: in an old trace, or a small or short-lived process.

use super::division::{BLOCK_OVERHEAD, Levels};
use crate::model::rss_parts::{RssPart, RssShares};
use crate::replay::heaps::BuiltInUsage;
use serde::Serialize;

/// The parts of a process's peak RSS, which add up to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct RssParts {
    pub malloc_bytes: u64,
    /// Headers and rounding, and memory that was freed but not returned to the kernel.
    pub malloc_overhead_bytes: u64,
    pub mmap_bytes: u64,
    /// What a forked child had of its parent's.
    pub inherited_bytes: u64,
    pub file_bytes: u64,
    /// The rest, with stacks and static data.
    pub unexplained_bytes: u64,
    pub recorder_bytes: u64,
}

impl RssParts {
    pub(crate) fn of(shares: &RssShares) -> Self {
        let rest = [RssPart::Stack, RssPart::Static, RssPart::Unexplained].map(|part| shares[part]);
        Self {
            malloc_bytes: shares[RssPart::Malloc],
            malloc_overhead_bytes: shares[RssPart::MallocOverhead],
            mmap_bytes: shares[RssPart::Mmap],
            inherited_bytes: shares[RssPart::Inherited],
            file_bytes: shares[RssPart::File],
            unexplained_bytes: rest.into_iter().fold(0, u64::saturating_add),
            recorder_bytes: shares[RssPart::Recorder],
        }
    }

    pub(crate) fn shares(&self) -> RssShares {
        let mut shares = RssShares::default();
        shares[RssPart::Malloc] = self.malloc_bytes;
        shares[RssPart::MallocOverhead] = self.malloc_overhead_bytes;
        shares[RssPart::Mmap] = self.mmap_bytes;
        shares[RssPart::Inherited] = self.inherited_bytes;
        shares[RssPart::File] = self.file_bytes;
        shares[RssPart::Unexplained] = self.unexplained_bytes;
        shares[RssPart::Recorder] = self.recorder_bytes;
        shares
    }
}

/// Gives each heap as much as it `held`, up to what is left. `high_water` is the most that they had held until then.
pub(super) fn estimate(levels: Levels, held: BuiltInUsage, high_water: BuiltInUsage, inherited: u64) -> RssShares {
    let mut shares = RssShares::default();
    let mut left = levels.rss_bytes;
    for (part, most) in [
        (RssPart::File, levels.file_bytes),
        (RssPart::Recorder, levels.recorder_bytes),
        (RssPart::Inherited, inherited),
        (RssPart::Malloc, held.malloc_bytes),
        (RssPart::MallocOverhead, high_water.malloc_blocks.saturating_mul(BLOCK_OVERHEAD)),
        (RssPart::Mmap, held.mmap_bytes),
        (RssPart::MallocOverhead, high_water.malloc_bytes.saturating_sub(held.malloc_bytes)),
        // Allocators with size classes round up by as much as an eighth on average.
        (RssPart::MallocOverhead, high_water.malloc_bytes / 8),
        (RssPart::Unexplained, u64::MAX),
    ] {
        shares[part] += most.min(left);
        left = left.saturating_sub(most);
    }
    shares
}
