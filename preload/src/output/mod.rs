//! The way from committed records to the trace file.
//!
//! Threads fill [`chunk`]s, which are slots of the [`journal`], and stamp their records by the shared [`order`]. The
//! [`writer`] merges the chunks in its [`backlog`], compresses them, and appends them to the [`trace_file`].

mod backlog;
mod channels;
pub mod chunk;
mod claim;
mod contention;
mod dating;
mod dead_journal;
mod descriptors;
mod doze;
mod handle;
mod idleness;
mod journal;
pub mod lost_children;
pub mod order;
mod pace;
mod proc_stats;
mod resident;
mod room;
mod running_scan;
mod shortfall;
mod stored_names;
mod sweep;
mod trace_file;
mod writer;

pub use claim::TraceLocation;
pub use dating::LatestInterval;
pub use descriptors::Descriptors;
pub use handle::WriterHandle;
pub use room::Room;
pub use running_scan::{RunningScan, ScanProgress};
pub use writer::{ON_SCAN_COMMAND, Writer, WriterSetup};
