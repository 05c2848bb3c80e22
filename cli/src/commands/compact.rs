use super::flags::recording::folder_of;
use super::flags::symbols::SymbolArgs;
use super::messages::warn;
use super::progress::with_progress_bar;
use crate::model::units;
use crate::trace::is_same_file;
use crate::views::escape::printable;
use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker compact trace.gz
  tracker compact trace.gz -o artifact.gz";

/// Fold a finished trace's events into their figures, which makes it far smaller and drops the history of single blocks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace
    #[arg(value_name = "TRACE", default_value = DEFAULT_OUTPUT)]
    trace: PathBuf,
    /// Write the folded trace here, and leave the trace as it is [default: replace it]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let (path, output) = (&args.trace, args.output.as_ref().unwrap_or(&args.trace));
    ensure!(
        args.output.is_some() || path.is_file() || !path.exists(),
        "{} cannot be replaced; give -o",
        path.display()
    );
    let mut pipeline = args.symbols.open(&[path])?;
    let (bytes, report) = with_progress_bar(|progress| pipeline.compact(progress))
        .with_context(|| format!("cannot compact {}", path.display()))?;
    for warning in report.all_warnings() {
        warn(&warning.message);
    }
    let before = path.metadata().ok().filter(fs::Metadata::is_file);
    let is_replaced = is_same_file(path.metadata(), output.metadata());
    let journals = if is_replaced { pipeline.traces()[0].spent_journals() } else { Vec::new() };
    write_whole(output, &bytes).with_context(|| format!("cannot write {}", output.display()))?;
    for journal in journals {
        fs::remove_file(&journal).with_context(|| format!("cannot remove {}", journal.display()))?;
    }
    let from = before.map(|it| format!(", from {}", units::bytes(it.len() as i64))).unwrap_or_default();
    let (name, size) = (output.display().to_string(), units::bytes(bytes.len() as i64));
    let _ = writeln!(io::stderr(), "{} has {size}{from}", printable(&name));
    Ok(ExitCode::SUCCESS)
}

/// Gives a regular file all of its new contents, or none. A new one is private, as a trace is.
fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok(fs::write(path, bytes)?);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(folder_of(&path))?;
    if let Some(old) = old {
        // Only root can give a file away.
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}
