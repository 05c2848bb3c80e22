//! Turns events into figures for each stack. Memory follows live blocks and distinct stacks, never events.
//!
//! A [`Replay`] reads traces and gives a [`Snapshot`], which has a [`ProcessSummary`] for each process. An [`Observer`]
//! also sees each block that begins or ends. Each folder uses only those above it in this list:
//!
//! | Folder | Job |
//! | --- | --- |
//! | `blocks` | Keeps the live blocks by address |
//! | `scanned` | Holds a scan: its blocks, the pointers between them, its roots and its resident pages |
//! | `series` | Keeps live bytes over time, in a bounded size |
//! | `stats` | Keeps the figures of one heap, for each stack |
//! | `gpu` | Finds the blocks that a copy, a migration or a page fault belongs to |
//! | `heaps` | Applies allocations, frees and the other calls to blocks and figures |
//! | `scans` | Reads a scan's words against the blocks that were live at its instant |
//! | `resident` | Divides resident memory among the heaps, stacks, static data and files |
//! | `process` | Feeds one process's events to its heaps, and keeps what the process says about itself |
//! | `merged` | Adds up the summaries of ended processes |

mod blind_spots;
mod blocks;
mod boundary;
mod clock;
mod driver;
mod folder;
mod following;
mod gpu;
mod heaps;
mod limits;
mod merged;
mod moments;
mod observer;
mod options;
mod process;
mod renumbering;
mod resident;
mod scanned;
mod scans;
mod series;
mod snapshot;
mod stacks;
mod stats;
mod text;

pub use crate::model::heap_kind::{HeapKind, MALLOC, MMAP};
pub use crate::model::ids::{Birth, ProcessKey};
pub use crate::model::moment::{Moment, Window};
pub(crate) use blocks::end_of;
pub use blocks::{Began, Ending, Fullness};
pub use driver::{Replay, Watcher};
pub(crate) use folder::ProcessFolder;
pub(crate) use following::{MergeRules, Merging};
pub use gpu::{GpuFacts, Transfers};
pub(crate) use observer::Observers;
pub use observer::{BlockEvent, Observer};
pub use options::{Progress, ReplayOptions};
pub use process::{
    Ended, Launch, Mark, Parent, ProcessFacts, ProcessSummary, ThreadName, UnwinderComparison, highest_peak,
    process_matches, program_name,
};
pub use resident::RssParts;
pub(crate) use scanned::{
    ADDRESS_LIMIT, BlockOrigin, GlibcHeap, ProcessScans, RangeMap, RootWord, Scan, ScanModule, ScannedPages,
};
pub use series::{History, MAX_POINTS, Point, SeriesKind, Timeline};
pub(crate) use series::{PeakRss, PeakTracked, RssBasis, RssHistory, SlotWidth};
pub use snapshot::Snapshot;
pub(crate) use stacks::FrameName;
pub use stacks::{LoadedModule, StackTable};
pub(crate) use stats::SampleEstimator;
pub use stats::{Fault, HeapSummary, HistogramBin, Histograms, Peak, Reallocs, Row};

#[doc(hidden)]
pub use crate::aliases::replay::*;
