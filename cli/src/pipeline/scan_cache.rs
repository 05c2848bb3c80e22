//! Spares a view that refreshes the analysis of a scan that it has seen already.

use crate::analyses::reachability::WARNING_CODE;
use crate::profile::{Findings, Notice, Reachability};
use crate::replay::{Ended, ProcessKey, ProcessSummary, Snapshot};
use std::sync::Arc;

/// All that the verdict on one process depends on: how it has ended, when it was scanned, and what went wrong since.
type ScanState = (ProcessKey, Ended, Option<(Option<u64>, bool, Option<String>)>);

fn state_of(process: &ProcessSummary) -> ScanState {
    let scans = process.stacks.scans.as_deref();
    let scans = scans.map(|it| (it.last.as_ref().map(|scan| scan.time_us), it.skipped.is_some(), it.failure.clone()));
    (process.facts.key, process.facts.ended, scans)
}

/// The verdict of the latest scans, for one choice of heap and filter. It has no metrics of single stacks.
#[derive(Default)]
pub(crate) struct ScanCache {
    states: Vec<ScanState>,
    verdict: Option<(Reachability, Vec<Notice>)>,
}

impl ScanCache {
    /// Takes the scans out of a snapshot if their verdict is known, so that its profile does not analyse them.
    pub fn remove_known(&mut self, snapshot: &mut Snapshot) {
        let states: Vec<_> = snapshot.processes.iter().map(|process| state_of(process)).collect();
        if states != self.states {
            *self = Self { states, verdict: None };
        }
        for process in snapshot.processes.iter_mut().filter(|it| self.verdict.is_some() && it.stacks.scans.is_some()) {
            Arc::make_mut(&mut Arc::make_mut(process).stacks).scans = None;
        }
    }

    /// Puts the known verdict into the findings of that snapshot, or else keeps theirs.
    pub fn complete(&mut self, findings: &mut Findings) {
        if let Some((reachability, warnings)) = &self.verdict {
            findings.reachability = Some(reachability.clone());
            findings.warnings.extend_from_slice(warnings);
        } else if let Some(reachability) = &findings.reachability {
            let warnings = findings.warnings.iter().filter(|warning| warning.code == WARNING_CODE);
            self.verdict = Some((reachability.clone(), warnings.cloned().collect()));
        }
    }
}
