//! Questions that take more than the figures of each stack.

pub mod block_exports;
