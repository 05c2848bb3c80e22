//! Gets the recorder into a process: as it starts, or while it runs.

pub mod attach;
pub mod launch;
mod signals;
