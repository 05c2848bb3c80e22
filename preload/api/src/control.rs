//! Calls that concern the whole recording, and no one heap.

use crate::call::{ApiCall, call, text};

/// Tells whether the process is being traced. That includes while recording is stopped, since frees still count then.
#[inline]
pub fn is_active() -> bool {
    call(ApiCall::IsActive, 0, [0; 3]) != 0
}

pub fn start() {
    call(ApiCall::Record, 0, [0, 1, 0]);
}

/// Leaves out what is allocated until the next [`start`], by any thread.
pub fn stop() {
    call(ApiCall::Record, 0, [0; 3]);
}

/// Names this moment, for `--since mark:LABEL` and `--at mark:LABEL`.
pub fn mark(label: &str) {
    let [label, length] = text(label);
    call(ApiCall::Mark, 0, [label, 0, length]);
}

/// Stores the process's pointers as they are now, so that a report can tell lost blocks from reachable ones. It also
/// sets a [`mark`]. All threads pause briefly, and the scan is stored as they run on.
pub fn scan(label: &str) {
    let [label, length] = text(label);
    call(ApiCall::Scan, 0, [label, 0, length]);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// Charges a copy to the blocks that the range covers.
#[inline]
pub fn transfer<T: ?Sized>(start: *const T, size: usize, direction: Direction) {
    call(ApiCall::Transfer, 0, [start.addr(), size, direction as usize]);
}
