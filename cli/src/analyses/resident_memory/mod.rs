//! Sets the recorded heaps against each process's resident memory.

mod untracked;

pub(crate) use untracked::UntrackedMemory;
