//! What is kept of a scan: the blocks that were live at its instant, the pointers between them, and the roots.

mod blocks;
mod scan;

pub(crate) use blocks::{BlockOrigin, Entry, LARGE, ScannedBlocks};
pub(crate) use scan::{ProcessScans, RootRange, RootWord, Scan, ScanModule};
