//! Applies a process's calls to the blocks and the figures of its heaps.

mod calls;
mod heap;
mod process_heaps;
mod shares;
mod usage;

pub use calls::{Calls, ReallocInProgress};
pub use heap::HeapMut;
pub use process_heaps::Heaps;
pub use usage::BuiltInUsage;
