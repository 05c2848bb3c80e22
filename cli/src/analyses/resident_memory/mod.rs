//! Sets the recorded heaps against each process's resident memory.

mod parts;
mod untracked;

pub(crate) use parts::PartsOfRss;
pub(crate) use untracked::UntrackedMemory;
