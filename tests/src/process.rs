//! Runs a command in a process group of its own, which is all that a time-out kills.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// The longest wait for anything. Only a hang should reach it, even on a slow and busy machine.
const TIMEOUT: Duration = Duration::from_secs(120);

pub fn is_root() -> bool {
    // SAFETY: the call only asks.
    unsafe { libc::geteuid() == 0 }
}

/// Polls until `ready` gives something.
#[track_caller]
pub fn wait_until<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "waited {TIMEOUT:?} for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// How a command ended, and what it printed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Requires status 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Requires status 2, and a message with these words.
    #[track_caller]
    pub fn refused(&self, words: &str) {
        assert!(self.status.code() == Some(2) && self.stderr.contains(words), "not refused with {words:?}: {self:?}");
    }

    /// Requires that standard error is one line from the library, and gives it.
    #[track_caller]
    pub fn only_message(&self) -> &str {
        let line = self.stderr.strip_prefix("libtrack: ").and_then(|rest| rest.strip_suffix('\n'));
        line.filter(|line| !line.contains('\n')).unwrap_or_else(|| panic!("not one line from the library: {self:?}"))
    }
}

/// The ways to run a [`Command`] with its output captured.
pub trait Run {
    /// Starts it in the background.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }

    /// Runs it and requires status 0.
    #[track_caller]
    fn succeed(&mut self) -> Outcome {
        self.run().succeeded()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        // Files, not pipes: a daemon may hold them open long after the command has ended.
        let stdout = tempfile::tempfile().expect("a file for the output");
        let stderr = tempfile::tempfile().expect("a file for the messages");
        self.process_group(0).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let name = format!("{self:?}");
        let child = self.spawn().unwrap_or_else(|error| panic!("{name}: {error} (see scripts/install-test-deps)"));
        Running { name, child, stdout, stderr }
    }
}

/// A command in the background. Dropping it kills its process group.
pub struct Running {
    name: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        self.send(self.pid() as i32, signal);
    }

    pub fn signal_group(&self, signal: i32) {
        self.send(-(self.pid() as i32), signal);
    }

    fn send(&self, target: i32, signal: i32) {
        // SAFETY: kill takes no pointers. The child is not yet reaped, so the id is still its own and its group's.
        unsafe { libc::kill(target, signal) };
    }

    /// The standard output so far.
    pub fn output(&self) -> String {
        contents(&self.stdout)
    }

    /// The standard error so far.
    pub fn messages(&self) -> String {
        contents(&self.stderr)
    }

    /// Stops the process with `SIGSTOP`, and waits until that has taken effect.
    pub fn suspend(&self) {
        self.signal(libc::SIGSTOP);
        let status = || std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        wait_until("the stop", || status().contains("State:\tT").then_some(()));
    }

    pub fn wait_for_output(&self, text: &str) {
        wait_until(&format!("{text:?} from {}", self.name), || contents(&self.stdout).contains(text).then_some(()));
    }

    /// Waits for the command to end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let status = wait_until(&format!("the end of {}", self.name), || self.child.try_wait().unwrap());
        Outcome { status, stdout: contents(&self.stdout), stderr: contents(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal_group(libc::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// Reads a whole file without moving its position, which the child shares.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
