use super::query::{self, SymbolArgs};
use super::{complain, warn};
use crate::profile::{Profile, ProfileOptions};
use crate::replay::ReplayOptions;
use crate::trace::Trace;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker symbolize trace.gz
  tracker symbolize rank*.gz --debug-dir build/debug";

/// Store names in a trace, so that it no longer needs the binaries, and fold in the journals of killed processes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// One or more traces, each changed in place
    #[arg(value_name = "TRACE", default_value = DEFAULT_OUTPUT)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in &args.traces {
        let symbolize = || {
            ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
            let (profile, stored) = make_self_contained(Trace::open(path)?, &args.symbols)?;
            profile.warnings.iter().for_each(|warning| warn(&warning.message));
            stored
        };
        if let Err(error) = symbolize() {
            complain(&error);
            status = ExitCode::from(super::FAILURE);
        }
    }
    Ok(status)
}

/// Folds journals in and stores names. The profile is good even if the file could not be changed.
pub fn make_self_contained(mut trace: Trace, symbols: &SymbolArgs) -> Result<(Profile, Result<()>)> {
    let mut symbolizer = symbols.symbolizer(std::slice::from_ref(&trace))?;
    let folded = trace.fold_journals();
    let snapshot = query::replay(
        std::slice::from_ref(&trace),
        &ReplayOptions { without_shapes: true, ..ReplayOptions::default() },
    )?;
    let (profile, _) = Profile::with_nodes(&snapshot, &mut symbolizer, &ProfileOptions::default())?;
    let stored = trace.append_symbols(&symbolizer.unstored());
    if trace.is_recording() {
        let path = trace.path().display();
        warn(&format!("processes are still writing to {path}; run `tracker symbolize {path}` when they have ended"));
    }
    Ok((profile, folded.and(stored)))
}
