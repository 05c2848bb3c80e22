//! Turns a scan's words into a graph of the blocks that were live at its instant.
//!
//! Nothing here knows names or suppressions, so nothing here decides what is lost.

mod capture;
mod linker;
mod reader;

pub(crate) use reader::{Instant, ScanNotes, ScanReader};
