use super::flags::counting::{Counting, Opened};
use super::flags::judging::refuse;
use super::output::{Output, refuse_to_overwrite};
use crate::comparison::{ComparedRun, Gate, NoiseFloor, Summary, baseline, budget};
use crate::symbols::SiteRules;
use crate::views::diff::text;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker baseline trace.gz -o heap.baseline
  tracker baseline run1.gz run2.gz run3.gz --budget heap.toml -o heap.baseline";

/// Write a small summary to commit, which `diff` takes in place of a trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// One or more runs of the same program; of several, the spread is kept
    #[arg(value_name = "TRACE", default_value = DEFAULT_OUTPUT)]
    traces: Vec<PathBuf>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also keep the processes and spans that this budget's rules are about
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,
    /// Take even a run that was killed, is still going, or lacks events; the baseline says so
    #[arg(long)]
    allow_incomplete: bool,
    #[command(flatten)]
    counting: Counting,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let counting = &args.counting;
    let inputs = args.traces.iter().map(|trace| counting.input(trace)).collect::<Result<Vec<_>>>()?;
    let sources = inputs.iter().map(|input| &input.path).chain(&args.budget);
    refuse_to_overwrite(args.output.as_deref(), sources)?;
    let mut rules = budget::read(&args.budget)?.rules;
    rules.retain(|rule| rule.condition.limit.needs_base());
    let heap = counting.query.heap.clone();
    let noise = NoiseFloor::default();
    let gate = Gate { heap, rules, noise, allow_incomplete: args.allow_incomplete, one_run: false };

    let mut runs = Vec::new();
    for input in &inputs {
        ensure!(input.span == inputs[0].span, "every run of a baseline must be taken at the same moment");
        let mut opened = counting.open(&input.path)?;
        ensure!(matches!(opened, Opened::Trace(_)), "{} is a baseline already; give traces", input.path.display());
        let mut run = ComparedRun {
            summary: counting.summarize(&mut opened, &gate.spans(&input.span), SiteRules::LATEST)?,
            span: input.span.clone(),
        };
        let prefix = format!("in {}, ", input.path.display());
        gate.require_metrics(&run, &prefix)?;
        let (gaps, warnings) = gate.vet(&run, &prefix);
        Output::standard_error()?.write_styled(|out| text::write_warnings(out, &warnings))?;
        if !gaps.is_empty() {
            return Ok(refuse(&gaps));
        }
        counting.abridge(&mut run.summary);
        runs.push(run.summary);
    }
    let summary = Summary::of_runs(runs)?;
    Output::open(args.output.as_deref())?.write(|out| baseline::write(out, &summary))?;
    Ok(ExitCode::SUCCESS)
}
