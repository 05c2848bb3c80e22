use super::output::Output;
use crate::process::launch;
use anyhow::Result;
use std::process::ExitCode;

/// Print where libtrack.so is
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(tracker lib-path) ./app")]
pub struct Args {}

pub fn execute(_: &Args) -> Result<ExitCode> {
    let library = launch::library_path()?;
    Output::open(None)?.write(|out| out.write_all(&[library.as_os_str().as_encoded_bytes(), b"\n"].concat()))?;
    Ok(ExitCode::SUCCESS)
}
