//! The observers behind the exports that list single blocks.
//!
//! They watch a second replay, for which the first has found the names. They know no file format: each format is a
//! [`HeapExporter`] or a [`RecordExporter`] in `views::export`.

mod heap_export;
mod record_export;
mod selection;
mod stream;
mod usage;
mod writer;

pub use heap_export::{ExportObserver, HeapExporter};
pub use record_export::{BlockRecord, RecordExporter, RecordObserver};
pub use selection::{BlockSelection, BlockWeight};
pub use stream::ChunkStream;
pub use usage::{BlockTotal, HeapUsage, StackUsage};
pub use writer::{BlockWriter, OptionalWriter};
