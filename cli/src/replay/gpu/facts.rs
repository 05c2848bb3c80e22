//! How the recording of a process's GPU memory went.

use crate::replay::text::lossy_text;
use track_format::note::GpuStage;

const MAX_TROUBLES: usize = 8;

/// How the recording of a process's GPU memory went.
#[derive(Debug, Clone, Default)]
pub struct GpuFacts {
    /// How far recording got; `None` if it was not asked for.
    pub stage: Option<GpuStage>,
    /// What went wrong: whether events are missing, and why.
    pub troubles: Vec<(bool, String)>,
    pub dropped_records: u64,
    /// Records that came after their blocks may have been forgotten.
    pub overdue_records: u64,
}

impl GpuFacts {
    pub fn has_started(&self) -> bool {
        self.stage == Some(GpuStage::Started)
    }

    /// Adds the facts of another process.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.stage = if other.has_started() { other.stage } else { self.stage.or(other.stage) };
        for trouble in &other.troubles {
            if !self.troubles.contains(trouble) {
                self.add_trouble(trouble.0, trouble.1.as_bytes());
            }
        }
        self.dropped_records = self.dropped_records.saturating_add(other.dropped_records);
        self.overdue_records = self.overdue_records.saturating_add(other.overdue_records);
    }

    pub(crate) fn add_trouble(&mut self, missing: bool, reason: &[u8]) {
        if self.troubles.len() < MAX_TROUBLES {
            self.troubles.push((missing, lossy_text(reason)));
        }
    }
}
