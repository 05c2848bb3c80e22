//! The observer that a command gives each process.

use crate::replay::{Began, BlockEvent, Ending, Observer};

/// An observer that writes the blocks of one process.
pub trait BlockWriter: Observer {
    /// Writes what is left, and may give a warning.
    fn finish(self: Box<Self>) -> Option<String>;
}

/// The observer of a process, which has a writer only if the process is exported.
pub struct OptionalWriter(pub Option<Box<dyn BlockWriter>>);

impl Observer for OptionalWriter {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        if let Some(writer) = &mut self.0 {
            writer.began(block, how);
        }
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        if let Some(writer) = &mut self.0 {
            writer.ended(block, how);
        }
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        if let Some(writer) = &mut self.0 {
            writer.tick(time_us, rss_bytes);
        }
    }
}
