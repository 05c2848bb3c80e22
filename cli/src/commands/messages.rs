//! What commands say on standard error.

use crate::views::escape::printable;
use std::io::{self, Write};

/// The exit status for bad usage, or input that cannot be judged.
pub const FAILURE: u8 = 2;

/// Prints an error with its causes.
pub fn complain(error: &anyhow::Error) {
    // There is nowhere left to report a failure to write to stderr.
    let _ = writeln!(io::stderr(), "tracker: {}", printable(&format!("{error:#}")));
}

/// Says what the command is busy with.
pub fn inform(message: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(message));
}
