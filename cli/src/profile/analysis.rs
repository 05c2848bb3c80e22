//! The way in which an analysis adds its findings to a profile.

use super::report::Report;
use super::site::Site;
use super::warnings::Warning;
use crate::model::ids::NodeId;
use crate::replay::{HeapSummary, ProcessFacts, Row};

/// A row of a process, and where it went in the profile.
pub(crate) struct PlacedRow<'a> {
    pub row: &'a Row,
    pub site: u32,
    /// Its position among the site's stacks.
    pub stack: u32,
    pub node: NodeId,
}

/// A question that is answered while a profile is built. The methods are called in the order in which they stand.
pub(crate) trait Analysis {
    /// Sees the profile's heap in one process, once its rows have been added to `sites`.
    fn add_process(&mut self, _facts: &ProcessFacts, _heap: &HeapSummary, _rows: &[PlacedRow], _sites: &mut [Site]) {}

    /// Gives what a reader must be warned of.
    fn take_warnings(&mut self) -> Vec<Warning> {
        Vec::new()
    }

    /// Writes the other findings into the finished report. Warnings with new codes are among them.
    fn finish(&mut self, report: &mut Report);
}
