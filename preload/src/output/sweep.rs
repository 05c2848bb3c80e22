//! When the writer searches for the journals of dead processes, and what it has found.

use track_format::process::ProcessId;

/// The time until the folder is searched, and the least multiple of the last search's cost that this is. The first
/// holds after a child was seen killed, and the others find those that nobody waits for.
const AFTER_KILL: (u64, u64) = (50_000, 20);
const AFTER_FORK: (u64, u64) = (1_000_000, 200);
const OTHERWISE: (u64, u64) = (10_000_000, 10_000);

/// The writer's search for dead processes. Only the run's first process and those that have had children search.
#[derive(Default)]
pub(super) struct Sweep {
    pub due_us: Option<u64>,
    /// The processor time of the latest search, if there was one.
    pub cost_us: Option<u64>,
    /// The pids of the children that were seen killed since.
    pub killed: Vec<u32>,
    /// The dead creators of journals that it found.
    pub found: Vec<ProcessId>,
    /// The kernel's peak of resident memory before sweeping last raised it, and after.
    raised_peak_kib: (u64, u64),
}

impl Sweep {
    pub fn new(is_root: bool) -> Self {
        Self { due_us: is_root.then_some(OTHERWISE.0), ..Self::default() }
    }

    pub fn note_fork(&mut self, now_us: u64) {
        self.plan(now_us, AFTER_FORK);
    }

    pub fn note_search(&mut self, now_us: u64) {
        self.plan(now_us, OTHERWISE);
    }

    pub fn note_raised_peak(&mut self, before_kib: u64, after_kib: u64) {
        self.raised_peak_kib = (self.peak_without(before_kib), after_kib);
    }

    fn plan(&mut self, now_us: u64, (delay_us, times_cost): (u64, u64)) {
        let due_us = now_us + delay_us.max(self.cost_us.unwrap_or(0) * times_cost);
        self.due_us = Some(self.due_us.map_or(due_us, |planned_us| planned_us.min(due_us)));
    }

    /// Gives the peak that the kernel would have without the sweeps, or less.
    pub fn peak_without(&self, peak_kib: u64) -> u64 {
        let (before_kib, after_kib) = self.raised_peak_kib;
        if peak_kib <= after_kib { before_kib } else { peak_kib }
    }

    pub fn note_kill(&mut self, pid: u32, now_us: u64) {
        self.killed.push(pid);
        self.plan(now_us, AFTER_KILL);
    }
}
