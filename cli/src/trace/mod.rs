//! Reads a trace file: which processes it has, and each one's events as batches in order.

mod append;
mod batches;
mod contents;
mod damage;
mod exits;
mod files;
mod flaws;
mod folds;
mod foreign;
mod forgetting;
mod image;
mod journal;
mod locks;
mod mirror;
mod module;
mod recompressed;
mod recovery;
mod refresh;
mod rewrite;
mod scan;
mod shortfall;
mod source;
mod starting;

pub use contents::{Member, Trace, TracedProcess};
pub(crate) use files::is_same_file;
pub(crate) use image::Cut;
pub(crate) use locks::hold_attach_lock;
pub use module::ModuleFile;
#[cfg(test)]
pub(crate) use rewrite::Step;
pub(crate) use source::may_begin_with;

#[doc(hidden)]
pub use crate::aliases::trace::*;
