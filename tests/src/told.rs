//! A traced program that runs for as long as a test needs a growing trace.

use crate::{Run, Running, Scratch};
use std::io::{self, PipeWriter, Write};

/// `driven/told`, which must be built in the folder. Its source says what each letter orders.
pub struct Told {
    running: Running,
    input: PipeWriter,
    given: usize,
}

impl Told {
    /// Returns once the program has started its trace.
    pub fn start(scratch: &Scratch, settings: &[(&str, &str)]) -> Self {
        let (orders, input) = io::pipe().unwrap();
        let running = scratch.traced(&["./app"]).envs(settings.iter().copied()).stdin(orders).start();
        let mut told = Self { running, input, given: 0 };
        told.order(".");
        told
    }

    /// Returns once they are carried out.
    pub fn order(&mut self, letters: &str) {
        self.input.write_all(letters.as_bytes()).unwrap();
        self.given += letters.len();
        self.running.wait_for_output(&format!("done {}\n", self.given));
    }

    pub fn end(self) {
        drop(self.input);
        self.running.finish().succeeded();
    }
}
