//! What is done to a trace once it has been recorded.

use super::flags::symbols::SymbolArgs;
use super::messages::{complain, inform, warn};
use super::output::Output;
use super::progress::with_progress_bar;
use crate::memory;
use crate::pipeline::Pipeline;
use crate::profile::Report;
use crate::trace::Trace;
use crate::views::text;
use anyhow::Result;

/// Folds journals in and stores names. The profile is good even if the file could not be changed.
pub fn make_self_contained(mut pipeline: Pipeline) -> Result<(Report, Result<()>)> {
    pipeline.announce_downloads(|server| {
        inform(&format!("Downloading debug files from {server}; unset DEBUGINFOD_URLS to do without"));
    });
    let outcome = with_progress_bar(|progress| pipeline.make_self_contained(progress))?;
    for trace in pipeline.traces().iter().filter(|trace| trace.is_recording()) {
        let path = trace.path().display();
        warn(&format!("processes are still writing to {path}; run `tracker symbolize {path}` when they have ended"));
    }
    Ok(outcome)
}

/// Leaves one file that needs no other, and prints the summary.
pub fn conclude(trace: Trace) -> Result<()> {
    conclude_with(trace, &SymbolArgs::default())
}

/// Does the same, and looks for symbols in further places.
pub fn conclude_with(trace: Trace, symbols: &SymbolArgs) -> Result<()> {
    memory::enforce();
    let command = vec!["tracker".to_owned(), "report".to_owned(), trace.path().display().to_string()];
    let (profile, stored) = make_self_contained(symbols.adopt(trace)?)?;
    if let Err(error) = stored {
        complain(&error);
    }
    let output = Output::standard_error()?;
    let page = text::TextOptions { width: output.width(), command };
    output.write_styled(|out| text::write_totals(out, &profile, &page))
}
