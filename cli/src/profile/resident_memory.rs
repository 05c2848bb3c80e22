//! What a scan shows of resident memory: who owns it, and what would give some back.

use super::page_map::PageMap;
use crate::model::rss_parts::RssShares;
use std::ops::AddAssign;

/// The resident memory of one process at its last scan.
#[derive(Debug, Clone)]
pub(crate) struct ResidentMemory {
    /// The process's position in the profile.
    pub process: usize,
    pub label: String,
    pub time_us: u64,
    pub at_exit: bool,
    pub parts: RssShares,
    /// The three shares of the part `MallocOverhead`: headers and rounding, free bytes on pages that are in use, and
    /// whole free pages. Under another allocator than glibc's the first is not known, and lies in the others.
    pub overhead_bytes: Option<u64>,
    pub beside_bytes: u64,
    pub free_page_bytes: u64,
    /// The part of the free pages that `malloc_trim` would give back.
    pub trimmable_bytes: Option<u64>,
    pub swapped_bytes: u64,
    /// Whether it has blocks that were not recorded, which are then the part `Inherited`.
    pub has_unseen_blocks: bool,
    /// The largest first.
    pub savings: Vec<Saving>,
    /// The blocks of each site that has any, by its position. It is empty unless the profile is of `malloc`'s sites.
    pub sites: Vec<(u32, BlockPages)>,
    /// Only the largest processes have one, and only if details were asked for.
    pub map: Option<PageMap>,
}

/// Some live blocks, and the resident memory that is put down to them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BlockPages {
    pub blocks: u64,
    pub live_bytes: u64,
    pub resident_bytes: u64,
    pub overhead_bytes: u64,
    /// Their share of the free bytes on their pages, and the part of that on pages with no other site's blocks.
    pub beside_bytes: u64,
    pub alone_bytes: u64,
    /// The runs of free pages right below them.
    pub below_bytes: u64,
}

impl AddAssign for BlockPages {
    /// Only the blocks' own sizes can overflow, since the rest are disjoint ranges of addresses.
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.live_bytes = self.live_bytes.saturating_add(other.live_bytes);
        self.resident_bytes = self.resident_bytes.saturating_add(other.resident_bytes);
        self.overhead_bytes += other.overhead_bytes;
        self.beside_bytes += other.beside_bytes;
        self.alone_bytes += other.alone_bytes;
        self.below_bytes += other.below_bytes;
    }
}

/// A change, and by how much it would lower RSS.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Saving {
    pub remedy: Remedy,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Calling `malloc_trim`.
    Trim,
    /// Using one arena in place of so many.
    OneArena { arenas: usize },
    /// Giving a site's blocks pages of their own.
    Pool { site: u32 },
    /// Joining a site's small blocks into large ones.
    Pack { site: u32 },
}

impl Remedy {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Trim => "malloc_trim",
            Self::OneArena { .. } => "one_arena",
            Self::Pool { .. } => "pool",
            Self::Pack { .. } => "fewer_blocks",
        }
    }

    /// The position of the site that it is about.
    pub fn site(self) -> Option<u32> {
        match self {
            Self::Pool { site } | Self::Pack { site } => Some(site),
            Self::Trim | Self::OneArena { .. } => None,
        }
    }
}
