//! Cuts the resident memory into pieces, each of which has one owner.

use super::footprints::{Footprint, HEADER_BYTES, footprints};
use super::regions::{Region, Regions};
use crate::model::graph::Vertex;
use crate::model::rss_parts::RssPart;
use crate::replay::{Scan, ScannedPages};
use std::ops::Range;

/// The links at the start of one of glibc's free chunks, after its header. `malloc_trim` keeps their page.
pub const LINK_BYTES: u64 = 40;
/// The widest gap between two live blocks that is taken for free where glibc's heap could not be followed.
const WIDEST_HOLE: u64 = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Owner {
    /// The requested bytes of a live `malloc` block.
    Block(Vertex),
    /// Its header and rounding.
    Overhead(Vertex),
    /// The allocator holds it, and no block does.
    Free {
        /// The block that keeps the heap from shrinking past it.
        above: Option<Vertex>,
        /// The addresses whose whole pages `malloc_trim` would give back, but for those of cached chunks.
        trimmed: Range<u64>,
    },
    Other(RssPart),
}

/// Visits the pieces of the listed resident pages, in address order.
pub fn for_each_piece(scan: &Scan, pages: &ScannedPages, mut visit: impl FnMut(Range<u64>, Owner)) {
    let regions = Regions::new(scan, pages);
    let mut region = (Region::Spare, 0);
    let mut blocks = footprints(scan, pages).peekable();
    let mut gap_start = 0;
    for (run, ()) in pages.resident.entries() {
        let mut at = run.start;
        while at < run.end {
            while let Some(passed) = blocks.next_if(|block| block.room.end <= at) {
                gap_start = passed.room.end;
            }
            let (end, owner) = match blocks.peek() {
                Some(block) if block.room.start <= at => in_block(block, at),
                next => {
                    if at >= region.1 {
                        region = regions.at(at);
                    }
                    let gap = gap_start..next.map_or(u64::MAX, |next| next.room.start);
                    let is_hole =
                        pages.has_glibc_malloc && !scan.has_unseen_blocks && gap.end - gap.start <= WIDEST_HOLE;
                    (gap.end.min(region.1), in_gap(&region.0, gap, next.map(|next| next.block), is_hole))
                }
            };
            visit(at..end.min(run.end), owner);
            at = end;
        }
    }
}

/// The owner of an address in a block's room, and where its piece ends.
fn in_block(Footprint { block, requested, room }: &Footprint, address: u64) -> (u64, Owner) {
    if address < requested.start {
        (requested.start, Owner::Overhead(*block))
    } else if address < requested.end {
        (requested.end, Owner::Block(*block))
    } else {
        (room.end, Owner::Overhead(*block))
    }
}

/// The owner of a region's part of the gap below the `next` block.
fn in_gap(region: &Region, gap: Range<u64>, next: Option<Vertex>, is_hole: bool) -> Owner {
    match region {
        Region::GlibcFree { extent, trim_end } => {
            let above = next.filter(|_| gap.end <= extent.end);
            let end = if above.is_some() { gap.end.saturating_sub(HEADER_BYTES) } else { *trim_end };
            Owner::Free { above, trimmed: gap.start.max(extent.start + HEADER_BYTES) + LINK_BYTES..end }
        }
        Region::Spare => Owner::Free { above: None, trimmed: 0..0 },
        // Only the chunks in a heap begin and end like this; those that are mapped have whole pages.
        Region::Other(RssPart::Unexplained)
            if is_hole && gap.start % 16 == HEADER_BYTES && gap.end % 16 == HEADER_BYTES =>
        {
            Owner::Free { above: next, trimmed: gap.start + LINK_BYTES..gap.end - HEADER_BYTES }
        }
        Region::Other(part) => Owner::Other(*part),
    }
}
