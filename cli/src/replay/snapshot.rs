//! The figures of all processes at one point of a replay.

use super::process::{Ended, Launch, ProcessSummary, highest_peak};
use super::series::History;
use super::stats::Peak;
use crate::model::moment::{Moment, Window};
use anyhow::{Result, anyhow};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The state of all processes at one point of a replay.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub processes: Vec<Arc<ProcessSummary>>,
    /// What is wrong with the files, a sentence each.
    pub damage: Vec<String>,
    /// The programs that were started and did not join.
    pub untraced: Vec<Launch>,
    pub window: Window,
}

impl Snapshot {
    /// While any process runs, the moment `end` is now, so the processes that have ended hold nothing and grow no more.
    /// It changes nothing once all have ended, or if the window closes at another moment.
    pub(crate) fn release_ended_processes(&mut self) {
        let is_running = |process: &ProcessSummary| process.facts.ended == Ended::Running;
        if self.window.at != Moment::End || !self.processes.iter().any(|process| is_running(process)) {
            return;
        }
        for process in self.processes.iter_mut().filter(|process| !is_running(process)) {
            for heap in &mut Arc::make_mut(process).heaps {
                heap.vacate(false);
                heap.history = History::default();
            }
        }
    }

    /// The largest mean distance between samples, if any process was sampled.
    pub fn sample_bytes(&self) -> Option<u64> {
        self.processes.iter().map(|process| process.facts.start.sample_bytes).max().filter(|&bytes| bytes != 0)
    }

    /// The position of the process in which the heap has its highest peak, and that peak.
    pub fn peak_of(&self, heap: &str) -> Result<(usize, Peak)> {
        highest_peak(&self.processes, heap).ok_or_else(|| {
            let names = self.processes.iter().flat_map(|process| &process.heaps).map(|heap| heap.name.clone());
            anyhow!("there is no heap `{heap}`; there are: {}", some_of(names))
        })
    }
}

/// A list for an error message.
pub(super) fn some_of(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}
