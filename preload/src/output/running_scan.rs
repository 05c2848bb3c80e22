//! What the writer keeps of a scan between its rounds of work.

use track_format::event::Tick;
use track_format::scan::Obstacle;

/// A scan that has begun, and whose notes come in over time. `W` is the writer.
pub trait RunningScan<W> {
    /// Stores what has come, without waiting.
    fn advance(&mut self, writer: &mut W) -> ScanProgress;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanProgress {
    Waiting,
    Advanced,
    Ended,
}

/// The writer's state of scanning.
pub struct Scans<W> {
    pub running: Option<Box<dyn RunningScan<W>>>,
    /// The number of the command that is answered when the scan ends.
    pub command: Option<u64>,
    /// The reason why the last scan was skipped or failed.
    pub failure: Option<Obstacle>,
    /// The last reading of the resident memory and its peak, if a scan at exit has since added to them.
    pub settled: Option<(Tick, u64)>,
}

impl<W> Default for Scans<W> {
    fn default() -> Self {
        Self { running: None, command: None, failure: None, settled: None }
    }
}
