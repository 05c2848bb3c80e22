use super::flags::counting::Opened;
use super::flags::judging::Judging;
use crate::comparison::ComparedRun;
use crate::symbols::SiteRules;
use crate::trace::is_same_file;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "Examples:
  tracker diff old.gz new.gz
  tracker diff heap.baseline trace.gz --fail-on 'peak_bytes>+5%' --fail-on 'leaked_bytes>+0'
  tracker diff heap.baseline trace.gz --budget heap.toml --format markdown
  tracker diff trace.gz@5s trace.gz
  tracker diff trace.gz@mark:first trace.gz@mark:second

The status is 0 if no rule is broken, 1 if one is, and 2 if the input cannot be judged.";

/// Show what changed between two runs or two moments, and fail if it breaks a rule
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A baseline, a trace, or TRACE@MOMENT
    base: PathBuf,
    /// The same, to compare with it
    new: PathBuf,
    #[command(flatten)]
    judging: Judging,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let counting = &args.judging.counting;
    let base = counting.input(&args.base)?;
    let new = counting.input(&args.new)?;
    let mut gate = args.judging.gate(&[&base.path, &new.path])?;
    let one_file = is_same_file(base.path.metadata(), new.path.metadata());

    let mut opened = counting.open(&base.path)?;
    // A trace that grows must be the same one for both sides.
    let other = (!one_file).then(|| counting.open(&new.path)).transpose()?;
    let rules = opened.rules().or(other.as_ref().and_then(Opened::rules)).unwrap_or(SiteRules::LATEST);
    gate.one_run = one_file && base.span != new.span;
    let mut before = counting.summarize(&mut opened, &gate.spans(&base.span), rules)?;
    if matches!(opened, Opened::Trace(_)) {
        counting.abridge(&mut before);
    }
    opened = other.unwrap_or(opened);
    let after = counting.summarize(&mut opened, &gate.spans(&new.span), rules)?;
    let base = ComparedRun { summary: before, span: base.span };
    let new = ComparedRun { summary: after, span: new.span };
    args.judging.conclude(&gate.judge(Some(&base), &new)?, &[&args.base, &args.new])
}
