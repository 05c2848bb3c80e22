//! Reads a trace file: which processes it has, and each one's events as batches in order.

mod append;
mod batches;
mod contents;
mod damage;
mod exits;
mod files;
mod flaws;
mod foreign;
mod forgetting;
mod journal;
mod locks;
mod module;
mod recompressed;
mod recovery;
mod refresh;
mod scan;
mod shortfall;
mod source;
mod starting;

pub use contents::{Member, Trace, TracedProcess};
pub(crate) use files::is_same_file;
pub(crate) use locks::hold_attach_lock;
pub use module::ModuleFile;
pub(crate) use source::may_begin_with;

#[doc(hidden)]
pub use crate::aliases::trace::*;
