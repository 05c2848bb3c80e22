//! What is asked of a graph of blocks. Nothing here recurses, or knows of addresses and names.

mod dominators;
mod marking;
mod owners;
mod retention;
#[cfg(test)]
mod tests;

pub use marking::Marking;
pub use owners::for_each_lost_group;
pub use retention::Sets;
