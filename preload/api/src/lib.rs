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
mod heap;
mod lookup;
mod measure;
mod search;

pub use adapter::Tracked;
pub use heap::{Heap, Kind};
pub use lookup::{Block, Counts, find};
pub use measure::{Unmeasurable, measure, thread_allocated, try_measure};

use call::{Call, call, text};

/// Whether the process is being traced. It is also while recording is stopped, since frees still count then.
#[inline]
pub fn is_active() -> bool {
    call(Call::IsActive, 0, [0; 3]) != 0
}

pub fn start() {
    call(Call::Record, 0, [0, 1, 0]);
}

/// Leaves out what is allocated until the next [`start`], by any thread.
pub fn stop() {
    call(Call::Record, 0, [0; 3]);
}

/// Names this moment, for `--since mark:LABEL` and `--at mark:LABEL`.
pub fn mark(label: &str) {
    let [label, length] = text(label);
    call(Call::Mark, 0, [label, 0, length]);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// Charges a copy to the blocks that the range covers.
#[inline]
pub fn transfer<T: ?Sized>(start: *const T, size: usize, direction: Direction) {
    call(Call::Transfer, 0, [start.addr(), size, direction as usize]);
}
