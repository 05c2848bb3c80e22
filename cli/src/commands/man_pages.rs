use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;

/// Write a man page for each command into a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tracker man-pages ~/.local/share/man/man1")]
pub struct Args {
    /// The folder, which is made if it is missing
    folder: PathBuf,
}

pub fn execute(args: &Args, parser: clap::Command) -> Result<ExitCode> {
    std::fs::create_dir_all(&args.folder)
        .and_then(|()| clap_mangen::generate_to(parser, &args.folder))
        .with_context(|| format!("cannot write to {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
