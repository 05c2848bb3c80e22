//! The room that each `malloc` block takes, with its header and rounding where those are known.

use crate::model::graph::Vertex;
use crate::replay::{ADDRESS_LIMIT, Scan, ScannedPages};
use std::ops::Range;
use track_format::event::MALLOC_HEAP;
use track_format::scan::MappingKind;

/// The word before each of glibc's blocks, which holds its size.
pub const HEADER_BYTES: u64 = 8;
const ALIGNMENT: u64 = 16;
const SMALLEST_CHUNK: u64 = 32;
/// The size from which glibc may map a block by itself, unless it is told otherwise.
const MAPPING_THRESHOLD: u64 = 128 << 10;

/// A block and its room. The rooms of two blocks do not overlap.
#[derive(Debug, Clone)]
pub struct Footprint {
    pub block: Vertex,
    pub requested: Range<u64>,
    pub room: Range<u64>,
}

impl Footprint {
    pub fn overhead_bytes(&self) -> u64 {
        (self.requested.start - self.room.start) + (self.room.end - self.requested.end)
    }
}

/// The room that a block of this size takes in one of glibc's heaps.
pub fn chunk_bytes(size: u64) -> u64 {
    (size.min(ADDRESS_LIMIT) + HEADER_BYTES).next_multiple_of(ALIGNMENT).max(SMALLEST_CHUNK)
}

/// The footprints of the live `malloc` blocks, in address order.
pub fn footprints<'a>(scan: &'a Scan, pages: &'a ScannedPages) -> impl Iterator<Item = Footprint> + 'a {
    let blocks = &scan.blocks;
    let of_malloc = (0..blocks.count()).filter(|&block| blocks.origin(block).handle == MALLOC_HEAP);
    let mut all = of_malloc.map(|block| by_itself(block, scan, pages)).peekable();
    std::iter::from_fn(move || {
        let mut this = all.next()?;
        let Some(next) = all.peek_mut() else { return Some(this) };
        // A remainder that is too small for a chunk stays with the block.
        if pages.has_glibc_malloc && next.room.start == this.room.end + ALIGNMENT {
            this.room.end = next.room.start;
        }
        // A block whose free was not recorded may lie under later ones.
        next.room.start = next.room.start.max(this.requested.start);
        this.room.end = this.room.end.min(next.room.start);
        this.requested.end = this.requested.end.min(this.room.end);
        Some(this)
    })
}

fn by_itself(block: Vertex, scan: &Scan, pages: &ScannedPages) -> Footprint {
    let start = scan.blocks.start(block).min(ADDRESS_LIMIT);
    let size = scan.blocks.size(block);
    let page = pages.page_bytes;
    let is_in_heap = || {
        pages.heaps.at(start).is_some() || pages.mappings.at(start).is_some_and(|it| it.1.kind == MappingKind::Break)
    };
    let room = if !pages.has_glibc_malloc || start < ALIGNMENT {
        start..start + size
    } else if (size >= MAPPING_THRESHOLD || start & (page - 1) == ALIGNMENT) && !is_in_heap() {
        (start - ALIGNMENT) & !(page - 1)..(start - HEADER_BYTES + chunk_bytes(size)).next_multiple_of(page)
    } else {
        start - HEADER_BYTES..start - HEADER_BYTES + chunk_bytes(size)
    };
    Footprint { block, requested: start..start + size, room }
}
