use super::output::Output;
use anyhow::Result;
use clap_complete::Shell;
use std::process::ExitCode;

/// Print a script that completes tracker's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(tracker completions bash)")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn execute(args: &Args, mut parser: clap::Command) -> Result<ExitCode> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut parser, "tracker", &mut script);
    Output::open(None)?.write(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
