//! Scans the served trace's running processes, when its page asks.

use crate::process::attach::{ControlChannel, TargetProcess};
use crate::replay::{Ended, Snapshot};
use anyhow::{Result, bail, ensure};
use std::time::Duration;
use track_format::process::ProcessId;

const TIMEOUT: Duration = Duration::from_secs(300);
const LABEL: &str = "scan";

/// The processes to scan, and the label of the mark that each scan sets.
pub struct ScanOrder {
    processes: Vec<(u32, ProcessId)>,
    label: String,
}

impl ScanOrder {
    /// Chooses the process with a lasting name, or else all that are being recorded.
    pub fn new(snapshot: &Snapshot, name: Option<&str>) -> Self {
        let all = snapshot.processes.iter().map(|process| &process.facts);
        let chosen = all.clone().filter(|facts| name.is_none_or(|name| name == facts.lasting_name()));
        let running = chosen.filter(|facts| facts.ended == Ended::Running && !facts.detached);
        // A label means its first mark, so each scan needs a new one.
        let earlier = all.flat_map(|facts| &facts.marks).filter(|mark| mark.label.starts_with(LABEL)).count();
        let label = format!("{LABEL}-{}", earlier + 1);
        Self { processes: running.map(|facts| (facts.start.pid, facts.id)).collect(), label }
    }

    /// Scans one process after the other, and returns once all scans are in the trace. A failure spares no later one.
    pub fn carry_out(&self) -> Result<()> {
        ensure!(!self.processes.is_empty(), "there is no running process to scan");
        let scan = |&(pid, id): &(u32, ProcessId)| {
            let channel = ControlChannel::of(TargetProcess::find(pid)?)?;
            // The trace may come from another host or container, where the pid means another process.
            ensure!(channel.process_id() == id, "process {pid} is not the one in this trace; use `tracker ctl` there");
            channel.scan(self.label.as_bytes(), TIMEOUT)
        };
        let failures = Vec::from_iter(self.processes.iter().filter_map(|process| scan(process).err()));
        match &failures[..] {
            [] => Ok(()),
            [only] => bail!("{only:#}"),
            [first, others @ ..] => bail!("{first:#} (and {} more failed)", others.len()),
        }
    }
}
