use super::flags::values;
use crate::process::attach::{ControlChannel, TargetProcess};
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;
use track_format::control::Command;
use track_format::note::MAX_TEXT;

const EXAMPLES: &str = "Examples:
  tracker ctl 4242 start
  tracker ctl 4242 mark warmed-up
  tracker report trace.gz --since mark:warmed-up";

/// Start or stop the recording of a running process, or mark a moment in its trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Args {
    /// The recorded process, which must be your own unless you are root
    pid: u32,
    #[command(subcommand)]
    action: Action,
    /// How long to wait for its answer
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::time, global = true)]
    timeout: Duration,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Record allocations from now on
    Start,
    /// Record no more allocations; frees of recorded blocks still count
    Stop,
    /// Name this moment, for `--since mark:LABEL` and `--at mark:LABEL`
    Mark { label: OsString },
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let command = match &args.action {
        Action::Start => Command::Start,
        Action::Stop => Command::Stop,
        Action::Mark { label } => {
            ensure!((1..=MAX_TEXT).contains(&label.len()), "a label has from 1 to {MAX_TEXT} bytes");
            Command::Mark(label.as_encoded_bytes().to_vec())
        }
    };
    ControlChannel::of(TargetProcess::find(args.pid)?)?.send(&command, args.timeout)?;
    Ok(ExitCode::SUCCESS)
}
