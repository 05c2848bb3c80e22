use super::flags::values;
use crate::process::attach::{ControlChannel, TargetProcess};
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;
use std::time::Duration;
use track_format::control::Command;
use track_format::note::MAX_TEXT;

const TIMEOUT: Duration = Duration::from_secs(5);
const SCAN_TIMEOUT: Duration = Duration::from_secs(300);

const EXAMPLES: &str = "Examples:
  tracker ctl 4242 start
  tracker ctl 4242 mark warmed-up
  tracker ctl 4242 scan loaded
  tracker report trace.gz --since mark:warmed-up";

/// Start or stop the recording of a running process, mark a moment in its trace, or scan it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Args {
    /// The recorded process, which must be your own unless you are root
    pid: u32,
    #[command(subcommand)]
    action: Action,
    /// How long to wait for its answer [default: 5s, or 5min for a scan]
    #[arg(long, value_name = "TIME", value_parser = values::time, global = true)]
    timeout: Option<Duration>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Record allocations from now on
    Start,
    /// Record no more allocations; frees of recorded blocks still count
    Stop,
    /// Name this moment, for `--since mark:LABEL` and `--at mark:LABEL`
    Mark { label: OsString },
    /// Store the process's pointers, to tell lost blocks from reachable ones; it also sets a mark [default: scan]
    Scan { label: Option<OsString> },
}

fn checked(label: &OsStr) -> Result<&[u8]> {
    ensure!((1..=MAX_TEXT).contains(&label.len()), "a label has from 1 to {MAX_TEXT} bytes");
    Ok(label.as_encoded_bytes())
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let channel = || ControlChannel::of(TargetProcess::find(args.pid)?);
    let send = |command| channel()?.send(&command, args.timeout.unwrap_or(TIMEOUT));
    match &args.action {
        Action::Start => send(Command::Start)?,
        Action::Stop => send(Command::Stop)?,
        Action::Mark { label } => send(Command::Mark(checked(label)?.to_vec()))?,
        Action::Scan { label } => {
            let label = label.as_deref().map(checked).transpose()?.unwrap_or_default();
            channel()?.scan(label, args.timeout.unwrap_or(SCAN_TIMEOUT))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
