use super::flags::symbols::SymbolArgs;
use super::flags::values;
use super::output::Output;
use super::progress::with_progress_bar;
use crate::analyses::find::AddressSearch;
use crate::model::moment::{Moment, Window};
use crate::replay::ReplayOptions;
use crate::views::found;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

const BLOCKS_IN_TEXT: usize = 10;

const EXAMPLES: &str = "Examples:
  tracker find trace.gz 0x7f3a5c001040
  tracker find trace.gz 0x7f3a5c001040 --at mark:solved --heap device --format json";

/// Show the blocks that held an address: their names, sizes, threads, times and stacks, and what holds them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A finished or a growing trace
    trace: PathBuf,
    /// Any address in a block: hexadecimal after 0x, or else decimal
    #[arg(value_parser = values::address)]
    address: u64,
    /// Only the blocks that hold it at this moment: start, peak, end, a time such as 12.5s, or mark:LABEL
    #[arg(long, value_name = "MOMENT")]
    at: Option<Moment>,
    /// Only this heap [default: all]
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
    /// Only the processes with this pid or program name
    #[arg(long, value_name = "PID|NAME")]
    process: Option<String>,
    /// How many of the latest blocks to list; 0 lists all [default: 10 in text, all in JSON]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// The form of the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(Clone, Copy, PartialEq, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let mut pipeline = args.symbols.open(&[&args.trace])?;
    let last = args.last.or((args.format == Format::Text).then_some(BLOCKS_IN_TEXT));
    let search = AddressSearch {
        address: args.address,
        heap: args.heap.clone(),
        at_closing: args.at.is_some(),
        limit: last.filter(|&count| count != 0).unwrap_or(usize::MAX),
    };
    let options = ReplayOptions {
        window: Window { since: Moment::Start, at: args.at.clone().unwrap_or(Moment::End) },
        heap: args.heap.clone(),
        process: args.process.clone(),
        without_shapes: true,
        ..ReplayOptions::default()
    };
    let (found, states) = with_progress_bar(|progress| pipeline.find(&search, &options, progress))?;
    let output = Output::open(None)?;
    match args.format {
        Format::Text => output.write_styled(|out| found::write_text_with(out, &found, &states))?,
        Format::Json => output.write(|out| found::write_json_with(out, &found, &states))?,
    }
    Ok(ExitCode::SUCCESS)
}
