//! How processes ended, as their parents tell it.

use super::contents::{Trace, TracedProcess};
use super::source::Source;
use track_format::child_exit::ChildExit;
use track_format::member::{Effort, Framer, Header, Kind};
use track_format::note::{Ending, Note};
use track_format::process::RunId;

impl Trace {
    /// Gives an exit to the latest process with its pid, and returns that one's position.
    pub(super) fn add_exit(&mut self, run: RunId, exit: ChildExit) -> Option<usize> {
        let position = *self.latest_by_pid.get(&(run, exit.pid))?;
        let process = &mut self.processes[position];
        // Otherwise it is an earlier holder of the pid, or one in another pid namespace.
        if process.exit.is_some() || process.start.parent_pid != exit.parent_pid {
            return None;
        }
        process.exit = Some(exit);
        Some(position)
    }

    /// Takes in how a child of `tracker` ended. If that is news, [`Self::fold_journals`] adds it to the file.
    pub(crate) fn add_own_child_exit(&mut self, pid: u32, killed: bool) {
        let run = self.processes[0].run;
        let exit = ChildExit::new(pid, std::process::id(), killed);
        let Some(position) = self.add_exit(run, exit) else { return };
        let is_news = match self.last_ending(&self.processes[position]) {
            Some(Ending::Exit | Ending::Exec) => false,
            Some(Ending::Killed) | None => !killed,
            Some(Ending::Detached) => killed,
        };
        if is_news {
            let header = Header { kind: Kind::CHILD_EXIT, run, process: 0, sequence: 0, watermark: 0 };
            let mut member = Vec::new();
            Framer::default().frame(&header, &[&exit.encode()], Effort::Store, &mut member);
            self.sources.push(Source::Recovered(member));
        }
    }

    fn last_ending(&self, process: &TracedProcess) -> Option<Ending> {
        let batch = self.batch(process.events.last()?)?;
        (0..batch.notes.len() as u32).rev().find_map(|position| match batch.note(position)? {
            Note::End { how, .. } => Some(how),
            _ => None,
        })
    }
}
