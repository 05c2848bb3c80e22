//! The flags that `diff` and `check` share, and the way from a verdict to output and a status.

use super::counting::Counting;
use crate::commands::messages::{FAILURE, complain};
use crate::commands::output::{Output, refuse_to_overwrite};
use crate::comparison::{Condition, Gate, NoiseFloor, Notice, Rule, Verdict, budget, parse_amount};
use crate::views::diff::{DiffOptions, json, junit, markdown, text};
use crate::views::html;
use anyhow::{Result, anyhow};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const RULE_BROKEN: u8 = 1;

#[derive(clap::Args)]
pub struct Judging {
    /// Fail if this holds, as in 'lost_bytes>0', 'leaked_bytes>+0' or 'mmap:peak_bytes>+5%'; + is over the base
    #[arg(long, value_name = "RULE")]
    fail_on: Vec<Condition>,
    /// Take rules from this TOML file
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,
    /// Judge what there is of a run that was killed, is still going, or lacks events or symbols
    #[arg(long)]
    allow_incomplete: bool,
    /// Count a change of up to this many bytes as none
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_amount(text, true))]
    noise_bytes: Option<i64>,
    /// Count a change of up to this many allocations as none
    #[arg(long, value_name = "N", value_parser = |text: &str| parse_amount(text, false))]
    noise_allocations: Option<i64>,
    /// The form of the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many sites to list; 0 lists all
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How many caller paths to show for each site; 0 shows all
    #[arg(long, value_name = "N")]
    stacks: Option<usize>,
    #[command(flatten)]
    pub counting: Counting,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Junit,
    Html,
}

impl Judging {
    /// Gathers the rules from the flags and the budgets.
    pub fn gate(&self, inputs: &[&Path]) -> Result<Gate> {
        refuse_to_overwrite(
            self.output.as_deref(),
            inputs.iter().copied().chain(self.budget.iter().map(|path| &**path)),
        )?;
        let flags = NoiseFloor { bytes: self.noise_bytes, allocations: self.noise_allocations };
        let budget = budget::read(&self.budget)?;
        Ok(Gate {
            heap: self.counting.query.heap.clone(),
            rules: self.fail_on.iter().cloned().map(Rule::from).chain(budget.rules).collect(),
            noise: flags.or(budget.noise),
            allow_incomplete: self.allow_incomplete,
            one_run: false,
        })
    }

    /// Writes the verdict and gives the exit status. `inputs` are as the user named them.
    pub fn conclude(&self, verdict: &Verdict, inputs: &[&Path]) -> Result<ExitCode> {
        let page =
            DiffOptions { top: self.top, stacks: self.stacks, root: std::env::current_dir().unwrap_or_default() };
        let output = Output::open(self.output.as_deref())?;
        match self.format {
            Format::Text => output.write_styled(|out| text::write_verdict(out, verdict, &page))?,
            Format::Json => output.write(|out| json::write_verdict(out, verdict, &page))?,
            Format::Markdown => output.write(|out| markdown::write_verdict(out, verdict, &page))?,
            Format::Junit => output.write(|out| junit::write_verdict(out, verdict, &page))?,
            Format::Html => {
                let title = Vec::from_iter(inputs.iter().map(|input| input.to_string_lossy())).join(" → ");
                output.write(|out| html::write_comparison(out, verdict, &page, &title))?;
            }
        }
        if !verdict.gaps.is_empty() {
            return Ok(refuse(&verdict.gaps));
        }
        // A job's log must say why it failed, wherever the result went.
        if !verdict.passed() && (self.output.is_some() || self.format != Format::Text) {
            Output::standard_error()?.write_styled(|out| text::write_failures(out, verdict, &page))?;
        }
        Ok(if verdict.passed() { ExitCode::SUCCESS } else { ExitCode::from(RULE_BROKEN) })
    }
}

/// Says why the input cannot be judged, and gives the exit status for that.
pub fn refuse(gaps: &[Notice]) -> ExitCode {
    for gap in gaps {
        complain(&anyhow!("{}", gap.message));
    }
    complain(&anyhow!("missing data never passes; --allow-incomplete takes the run as it is"));
    ExitCode::from(FAILURE)
}
