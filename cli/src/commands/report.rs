use super::flags::query::Query;
use super::flags::values;
use super::group_by::Grouping;
use super::messages::warn;
use super::output::{Output, refuse_to_overwrite};
use super::page;
use super::progress::with_progress_bar;
use crate::analyses::reachability::ScanQuery;
use crate::model::metrics::Metric;
use crate::profile::{Ended, GroupBy, Report};
use crate::replay::ReplayOptions;
use crate::views::html::PageContent;
use crate::views::listing::Listing;
use crate::views::{csv, html, json, markdown, omissions, text};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;
use std::process::ExitCode;
use track_format::settings::DEFAULT_OUTPUT;

const EXAMPLES: &str = "Examples:
  tracker report trace.gz
  tracker report trace.gz --sort leaked_bytes --stacks 3
  tracker report trace.gz --group-by root
  tracker report trace.gz --since 10s --at 60s
  tracker report rank*.gz --format json -o heap.json
  tracker report trace.gz --format html -o heap.html";

/// Show where a recorded run allocated, peaked and leaked
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// One or more traces, shown together
    #[arg(value_name = "TRACE", default_value = DEFAULT_OUTPUT)]
    traces: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give one list, ordered by this figure
    #[arg(long, value_name = "FIGURE", value_parser = values::figure())]
    sort: Option<Metric>,
    /// How many sites to list; 0 lists all
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How many stacks to show for each site; 0 shows all
    #[arg(long, value_name = "N")]
    stacks: Option<usize>,
    /// What one row stands for
    #[arg(long, value_name = "WHAT", value_enum, default_value = "site")]
    group_by: Grouping,
    /// Put the source lines around each frame into the HTML page, for all who get the page to read
    #[arg(long)]
    sources: bool,
    #[command(flatten)]
    query: Query,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
    Html,
}

fn save_page(args: &Args) -> Result<ExitCode> {
    let noun = args.group_by.noun();
    let group = match args.group_by {
        Grouping::Scan(_) => Some(format!("view=holders&group={noun}")),
        Grouping::Stacks(GroupBy::Site) => {
            (args.sort == Some(Metric::RetainedBytes)).then(|| "view=holders".to_owned())
        }
        _ => Some(format!("view=sites&group={noun}")),
    };
    let opening = Vec::from_iter(group.into_iter().chain(args.sort.map(|figure| format!("figure={figure}")))).join("&");
    let page = page::saved(&args.traces, &args.query, args.sources, opening, args.sort)?;
    if let (Grouping::Scan(_), PageContent::Saved { sheets, .. }) = (args.group_by, &page)
        && let Some(why) = sheets[0].why_no_verdict()
    {
        bail!("cannot group by {noun}: {why}");
    }
    Output::open(args.output.as_deref())?.write(|out| html::write(out, &page))?;
    Ok(ExitCode::SUCCESS)
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    refuse_to_overwrite(args.output.as_deref(), &args.traces)?;
    if args.format == Format::Html {
        return save_page(args);
    }
    ensure!(!args.sources, "--sources needs --format html");
    let profile = profile(args)?;
    if let Some(metric) = args.sort {
        profile.require(metric)?;
    }
    let listing = Listing { sort: args.sort, top: args.top, stacks: args.stacks };
    let output = Output::open(args.output.as_deref())?;
    match args.format {
        Format::Text => {
            let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
            let command = ["tracker".to_owned()].into_iter().chain(typed).filter(|_| args.output.is_none()).collect();
            let page = text::TextOptions { width: output.width(), command };
            output.write_styled(|out| text::write_report(out, &profile, &listing, &page))?;
        }
        Format::Json => output.write(|out| json::write_report(out, &profile, &listing))?,
        Format::Markdown => output.write(|out| markdown::write_report(out, &profile, &listing))?,
        Format::Html => unreachable!("a page takes a replay of its own"),
        Format::Csv => {
            output.write(|out| csv::write_report(out, &profile, &listing))?;
            warn_of_caveats(&profile);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn profile(args: &Args) -> Result<Report> {
    let shows_histograms = match args.format {
        Format::Text | Format::Markdown => args.stacks.is_some(),
        Format::Json | Format::Html => true,
        Format::Csv => false,
    };
    let replay =
        ReplayOptions { without_shapes: !shows_histograms, ..args.query.replay_options(args.group_by.of_stacks()) };
    let mut options = args.query.profile_options(args.group_by.of_stacks())?;
    options.plumbing.own.is_grouping = args.group_by == Grouping::Own;
    let mut pipeline = args.query.symbols.open(&args.traces)?;
    let snapshot = with_progress_bar(|progress| pipeline.replay(&replay, progress))?;
    let query = ScanQuery { grouping: args.group_by.of_scan(), ..ScanQuery::default() };
    let report = pipeline.profile_answering(&snapshot, &options, &query)?;
    if query.grouping.is_some() {
        let noun = args.group_by.noun();
        if let Some(why) = report.why_unknown(Metric::ReachableBytes) {
            bail!("cannot group by {noun}: {why}");
        }
        if let Some(metric) = args.sort.filter(|metric| !Metric::OF_POINTERS.contains(metric)) {
            bail!("a {noun} has no {metric}; sort by one of {}", Metric::OF_POINTERS.map(Metric::name).join(", "));
        }
    }
    Ok(report)
}

/// Prints what a table has no place for.
fn warn_of_caveats(profile: &Report) {
    for warning in profile.all_warnings() {
        warn(&warning.message);
    }
    if profile.processes.iter().any(|process| process.ended == Ended::Running) {
        warn("the program is still running; this is the run so far");
    }
    if profile.errors.is_estimate() {
        warn("The figures are estimates, and a sampled peak tends high");
    }
    for omission in omissions(profile) {
        warn(omission);
    }
}
