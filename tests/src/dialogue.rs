//! Steps a program that takes commands of one letter, and answers each with `step N in PID.`

use crate::{Outcome, Run, Running, wait_until};
use std::io::{PipeWriter, Write};
use std::process::Command;

pub struct Dialogue {
    pub running: Running,
    /// Of the process that answered last.
    pub pid: String,
    commands: PipeWriter,
    steps: usize,
}

impl Dialogue {
    pub fn with(command: &mut Command) -> Self {
        let (input, commands) = std::io::pipe().unwrap();
        let mut dialogue = Self { running: command.stdin(input).start(), pid: String::new(), commands, steps: 0 };
        dialogue.await_answer();
        dialogue
    }

    fn await_answer(&mut self) {
        let start = format!("step {} in ", self.steps);
        self.pid = wait_until(&start, || {
            let output = self.running.output();
            assert!(!output.contains("failed"), "{output}");
            Some(output.split_once(&start)?.1.split_once('.')?.0.to_owned())
        });
    }

    pub fn say(&mut self, letters: &str) {
        self.commands.write_all(letters.as_bytes()).unwrap();
        self.steps += letters.len();
        self.await_answer();
    }

    #[track_caller]
    pub fn quit(mut self) -> Outcome {
        self.commands.write_all(b"q").unwrap();
        self.running.finish().succeeded()
    }
}
