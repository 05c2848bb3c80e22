//! The live blocks of a heap, by address.

mod backing;
mod block;
mod cells;
mod region;
mod store;
mod table;

pub use backing::{Backing, Fullness};
pub use block::{Began, Block, Ending, end_of};
pub use cells::UnallocatedCells;
pub use store::{BlockStore, StoredBlock};
pub use table::{BlockTable, LARGE_BLOCK_BYTES};
