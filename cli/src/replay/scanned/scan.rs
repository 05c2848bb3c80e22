//! A whole scan, and what a process's other scans came to.

use super::blocks::ScannedBlocks;
use super::pages::ScannedPages;
use crate::model::graph::{Graph, Vertex};
use crate::model::ids::Birth;
use crate::trace::ModuleFile;
use hashbrown::HashMap;
use std::ops::Range;
use std::sync::Arc;
use track_format::event::ModuleId;
use track_format::scan::{Obstacle, RootKind};

/// About what the analysis of a scan takes for each block, and for each edge, with the scan itself.
const BYTES_PER_BLOCK: usize = 56;
const BYTES_PER_EDGE: usize = 12;

/// What a process's scans give, up to the window's closing moment.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProcessScans {
    /// The last whole scan.
    pub last: Option<Arc<Scan>>,
    /// Which of its blocks have been freed, moved or passed to `realloc` since.
    pub ended_later: Vec<bool>,
    /// The words in the old and new blocks of the `realloc` calls that were in progress.
    pub in_realloc: Vec<Vertex>,
    /// Why a later scan was not begun, as a clause.
    pub skipped: Option<Obstacle>,
    /// What went wrong with a later scan, as words that follow "the scan".
    pub failure: Option<String>,
}

#[derive(Debug)]
pub(crate) struct ScanModule {
    pub file: ModuleFile,
    pub bias: u64,
    pub addresses: Range<u64>,
    pub is_loader: bool,
}

/// A word outside the blocks that points to one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RootWord {
    pub location: u64,
    pub target: Vertex,
}

/// A range of roots, with its words that point to blocks.
#[derive(Debug)]
pub(crate) struct RootRange {
    pub addresses: Range<u64>,
    pub kind: RootKind,
    pub words: Vec<RootWord>,
}

/// The blocks of one instant and the pointers to them.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub label: String,
    pub time_us: u64,
    pub pause_us: u64,
    pub at_exit: bool,
    /// Whether new blocks were cleared of stale pointers.
    pub cleared: bool,
    /// The latest allocation before it.
    pub birth: Birth,
    pub blocks: ScannedBlocks,
    /// An edge for each pointer from one block to another, and from each block to its container.
    pub graph: Graph,
    /// The ranges of roots, in address order.
    pub roots: Vec<RootRange>,
    /// The blocks that each thread's registers point to.
    pub registers: Vec<(u32, Vertex)>,
    /// Whether the process has blocks that it was not seen to allocate.
    pub has_unseen_blocks: bool,
    /// The words in no block and no root. They are kept only if unseen blocks or a `realloc` may hold them.
    pub strays: Vec<RootWord>,
    /// The blocks whose first word points into a module, as that of a C++ object does, each with a position in
    /// `first_word_values`.
    pub first_words: Vec<(Vertex, u32)>,
    pub first_word_values: Vec<(ModuleId, u64)>,
    pub modules: HashMap<ModuleId, ScanModule>,
    pub thread_names: HashMap<u32, String>,
    /// Why a block that no root leads to may still be in use, as a clause.
    pub doubt: Option<String>,
    /// The resident pages, unless the recorder was too old to list them.
    pub pages: Option<ScannedPages>,
}

impl Scan {
    /// The range of roots that an address lies in.
    pub fn root_at(&self, address: u64) -> Option<&RootRange> {
        let position = self.roots.partition_point(|root| root.addresses.start <= address).checked_sub(1)?;
        Some(&self.roots[position]).filter(|root| root.addresses.contains(&address))
    }

    /// The memory that the blocks and edges take, from now until the report.
    pub fn footprint(&self, edges: usize) -> usize {
        let pages = self.pages.as_ref().map_or(0, ScannedPages::footprint);
        self.blocks.count() as usize * BYTES_PER_BLOCK
            + self.blocks.origins.len() * 256
            + edges * BYTES_PER_EDGE
            + pages
    }
}
