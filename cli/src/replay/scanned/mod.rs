//! What is kept of a scan: the blocks that were live at its instant, the pointers between them, the roots and the pages.

mod blocks;
mod pages;
mod scan;

pub(crate) use blocks::{BlockOrigin, Entry, LARGE, ScannedBlocks};
pub(crate) use pages::{ADDRESS_LIMIT, GlibcHeap, RangeMap, ScannedPages};
pub(crate) use scan::{ProcessScans, RootRange, RootWord, Scan, ScanModule};
