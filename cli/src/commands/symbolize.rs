use super::finish::make_self_contained;
use super::flags::symbols::SymbolArgs;
use super::messages::{FAILURE, complain, warn};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker symbolize trace.gz
  tracker symbolize rank*.gz --debug-dir build/debug";

/// Store symbols in a trace, so that it no longer needs the binaries, and fold in the journals of killed processes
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
        if let Err(error) = symbolize(path, &args.symbols) {
            complain(&error);
            status = ExitCode::from(FAILURE);
        }
    }
    Ok(status)
}

fn symbolize(path: &Path, symbols: &SymbolArgs) -> Result<()> {
    ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
    let (profile, stored) = make_self_contained(symbols.open(&[path])?)?;
    for warning in profile.all_warnings() {
        warn(&warning.message);
    }
    stored
}
