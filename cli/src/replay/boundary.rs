//! Where the ends of a window fall in each process's events.

use crate::model::ids::Birth;
use track_format::process::ProcessId;

/// A moment as one process's replay recognises it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Boundary {
    /// The first tick at or after this time.
    Time(u64),
    /// Just after this allocation; 0 is the start.
    Birth(Birth),
    Mark(String),
    End,
}

/// A moment placed in a run: exactly in the process where it happened, and by its time in the others.
#[derive(Debug, Clone)]
pub(crate) struct PlacedMoment {
    pub exact: Option<(ProcessId, Boundary)>,
    pub elsewhere: Boundary,
}

impl PlacedMoment {
    pub fn everywhere(boundary: Boundary) -> Self {
        Self { exact: None, elsewhere: boundary }
    }

    pub fn boundary_in(&self, process: ProcessId) -> Boundary {
        match &self.exact {
            Some((owner, boundary)) if *owner == process => boundary.clone(),
            _ => self.elsewhere.clone(),
        }
    }
}
