//! Tells the tracker heap profiler about memory that `malloc` does not see. It is `track.h` for Rust.
//!
//! There is nothing to link. Without `libtrack.so` every call does nothing, except that [`measure`] fails.
//! Addresses are never dereferenced, so nothing here is `unsafe`.
//!
//! ```
//! use track_api::{Heap, Kind};
//!
//! let arena = [0_u8; 4096];
//! let nodes = Heap::new("nodes", Kind::Arena);
//! nodes.alloc(&arena[64], 32);
//! nodes.name(&arena[64], "root");
//! nodes.free_all();
//! ```

mod adapter;
mod call;
mod control;
mod counts;
mod heap;
mod lookup;
mod measure;
mod search;

pub use adapter::Tracked;
pub use control::{Direction, is_active, mark, scan, start, stop, transfer};
pub use counts::Counts;
pub use heap::{Heap, Kind};
pub use lookup::{Block, find};
pub use measure::{Unmeasurable, measure, thread_allocated, try_measure};
