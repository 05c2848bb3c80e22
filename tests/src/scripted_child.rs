//! A child process that a test steps through a script, so that no test sleeps to wait for it.

use crate::{Outcome, Run, Running, wait_until};
use std::io::{PipeWriter, Write};
use std::process::Command;

/// A program that reads commands of one letter, and ends at `q`. Its source says what the other letters do.
///
/// It prints `step 0 in PID.` when it is ready, and `step N in PID.` after its Nth command.
pub struct ScriptedChild {
    pub running: Running,
    /// The id of the process that answered last.
    pub pid: String,
    commands: PipeWriter,
    steps: usize,
}

impl ScriptedChild {
    /// Starts the program, and returns once it is ready.
    pub fn start(command: &mut Command) -> Self {
        let (input, commands) = std::io::pipe().unwrap();
        let mut child = Self { running: command.stdin(input).start(), pid: String::new(), commands, steps: 0 };
        child.await_answer();
        child
    }

    fn await_answer(&mut self) {
        let start = format!("step {} in ", self.steps);
        self.pid = wait_until(&start, || {
            let output = self.running.output();
            assert!(!output.contains("failed"), "{output}");
            Some(output.split_once(&start)?.1.split_once('.')?.0.to_owned())
        });
    }

    /// Sends commands, and returns once they are carried out.
    pub fn send(&mut self, letters: &str) {
        self.commands.write_all(letters.as_bytes()).unwrap();
        self.steps += letters.len();
        self.await_answer();
    }

    /// Ends the program with `SIGKILL`, and returns once it is gone.
    pub fn kill(self) {
        self.running.signal(libc::SIGKILL);
        self.running.finish();
    }

    /// Ends the program, and requires status 0.
    #[track_caller]
    pub fn quit(mut self) -> Outcome {
        self.commands.write_all(b"q").unwrap();
        self.running.finish().succeeded()
    }
}
