//! The figures of one heap of one process, for each stack.

mod accounts;
mod copy_chains;
mod folding;
mod heap_stats;
mod histograms;
mod live_bytes;
mod measure;
mod misuse;
mod realloc_chains;
mod sample;
mod summary;
mod window;
mod young_blocks;

pub(crate) use copy_chains::CopyChains;
pub(crate) use folding::Unfolding;
pub use heap_stats::HeapStats;
pub use histograms::{HistogramBin, Histograms};
pub use misuse::{Fault, Faults, Misuse};
pub(crate) use realloc_chains::ReallocChains;
pub use realloc_chains::Reallocs;
pub use sample::SampleEstimator;
pub use summary::{HeapSummary, Peak, Row};
pub(crate) use young_blocks::YoungBlocks;
