use super::flags::counting::Opened;
use super::flags::judging::Judging;
use crate::comparison::ComparedRun;
use crate::symbols::SiteRules;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker check trace.gz --fail-on 'lost_bytes>0' --fail-on 'peak_bytes>10MiB'
  tracker check trace.gz --since mark:warm --fail-on 'allocations>0'
  tracker check trace.gz --budget heap.toml --format junit -o heap.xml

The status is 0 if no rule is broken, 1 if one is, and 2 if the input cannot be judged.";

/// Fail if a run exceeds absolute limits
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A trace, TRACE@MOMENT, or a baseline
    #[arg(default_value = DEFAULT_OUTPUT)]
    trace: PathBuf,
    #[command(flatten)]
    judging: Judging,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let counting = &args.judging.counting;
    let input = counting.input(&args.trace)?;
    let gate = args.judging.gate(&[&input.path])?;
    ensure!(!gate.rules.is_empty(), "there is nothing to check; give --budget FILE or --fail-on 'peak_bytes>10MiB'");
    let mut opened = counting.open(&input.path)?;
    if let Opened::Baseline(summary) = &opened {
        let flags = counting.options();
        let fits = (flags.is_empty() || flags == summary.options) && counting.query.suppressions.is_empty();
        ensure!(fits, "a baseline is counted already; give --filter, --skip and --suppressions to `tracker baseline`");
    }
    let summary = counting.summarize(&mut opened, &gate.spans(&input.span), SiteRules::LATEST)?;
    args.judging.conclude(&gate.judge(None, &ComparedRun { summary, span: input.span })?, &[&args.trace])
}
