//! The numbers by which the layers refer to processes, blocks and stacks.

/// Counts from 1 each time that a process's live bytes may rise, in any heap. It orders a block against any moment.
pub type Birth = u64;

/// A process, by the position of its trace and its own position in that.
pub type ProcessKey = (usize, usize);

/// The position of a named frame in a profile's call tree.
pub type FrameId = u32;

/// The position of a call, which is the frames of one return address, in a profile's call tree.
pub type CallId = u32;

/// The position of a stack in a profile's call tree.
pub type NodeId = u32;

/// The thread that stands for all those which a follower does not keep apart.
pub(crate) const LATER_THREADS: track_format::event::ThreadId = track_format::event::ThreadId::MAX;
