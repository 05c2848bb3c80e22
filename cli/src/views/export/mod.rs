//! A profile in the formats of other tools, a file for each. Stacks begin at their site, without allocator frames.
//!
//! The formats that list single blocks get them from `analyses::block_exports`.

mod captions;
pub mod dhat;
pub mod events;
pub mod flamegraph;
pub mod folded;
pub mod heapprofile;
pub mod heaptrack;
mod json_list;
pub mod massif;
mod paths;
pub mod pprof;
mod pprof_folding;
mod process;
pub mod speedscope;
mod weighted;

pub use captions::caveat;
pub use weighted::default_figure;

#[doc(hidden)]
pub use crate::aliases::export::*;
