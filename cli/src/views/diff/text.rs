//! A verdict for a terminal or a job's log.

use super::layout::{self, DiffLayout, FAILURES_OF_A_RULE};
use super::selection::{DiffOptions, most};
use crate::comparison::{Notice, Verdict};
use crate::views::document::terminal;
use std::io::{self, Write};

pub use crate::aliases::verdicts::text::*;

pub(crate) fn write_verdict(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    let layout = DiffLayout { sites: 10, paths: 2, failures_of_a_rule: most(options.top, FAILURES_OF_A_RULE) };
    terminal::write(out, &layout::document(verdict, options, &layout), usize::MAX, None)
}

/// Writes only the rules that failed.
pub(crate) fn write_failures(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    terminal::write_failures(out, &layout::failures(verdict, options, most(options.top, FAILURES_OF_A_RULE)))
}

pub fn write_warnings(out: &mut dyn Write, warnings: &[Notice]) -> io::Result<()> {
    for warning in warnings {
        terminal::write_warning(out, &warning.message)?;
    }
    Ok(())
}
