//! Finds the blocks that the GPU's copies, migrations and page faults belong to.

mod charges;
mod counted_spans;
mod facts;
mod managed_blocks;
mod transfers;

pub(crate) use charges::{ChargedHeaps, PagingRecord, charge_copy};
pub(crate) use counted_spans::CountedSpans;
pub use facts::GpuFacts;
pub use managed_blocks::ManagedBlockHistory;
pub(crate) use transfers::Share;
pub use transfers::Transfers;
