//! Where in `malloc`'s resident pages each site's blocks lie, and which free memory they pin.

/// The resident pages of `malloc`, in cells of equal size.
#[derive(Debug, Clone)]
pub(crate) struct PageMap {
    pub page_bytes: u64,
    pub cell_bytes: u64,
    /// By area, and then by address.
    pub cells: Vec<MapCell>,
}

/// The memory that a cell belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MapArea {
    /// One of glibc's arenas. The main one is 0, and the others are counted by address.
    Arena(u32),
    FurtherArenas,
    /// Blocks that are mapped by themselves, or the memory of another allocator.
    Outside,
}

#[derive(Debug, Clone)]
pub(crate) struct MapCell {
    pub area: MapArea,
    pub start: u64,
    /// Its resident bytes that are the allocator's, in use or free.
    pub bytes: u64,
    /// The share of each site, by its position. Blocks that a filter leaves out have no site.
    pub shares: Vec<(Option<u32>, CellShare)>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CellShare {
    /// The bytes of live blocks, with their headers and rounding.
    pub used_bytes: u64,
    pub pinned_bytes: u64,
}
