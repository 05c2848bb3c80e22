//! The replay of one process, and what is known of the process itself.

mod facts;
mod kept_notes;
mod process_replay;
mod tree;

pub(crate) use facts::image_name;
pub use facts::{
    Ended, Launch, Mark, Parent, ProcessFacts, ProcessSummary, ThreadName, UnwinderComparison, highest_peak,
    process_matches, program_name,
};
pub(crate) use kept_notes::KeptNotes;
pub use process_replay::ProcessReplay;
pub(crate) use process_replay::{MAX_LAUNCHES, MAX_LOSSES};
pub use tree::ProcessTree;
