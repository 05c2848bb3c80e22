use super::flags::query::Query;
use super::flags::values;
use super::messages::warn;
use super::output::{Output, refuse_to_overwrite};
use super::progress::with_progress_bar;
use crate::analyses::block_exports::{BlockSelection, BlockWriter, ChunkStream, OptionalWriter};
use crate::model::metrics::Metric;
use crate::pipeline::Pipeline;
use crate::profile::{GroupBy, Report};
use crate::replay::{Observers, ProcessFacts};
use crate::views::export::{self, dhat, events, flamegraph, folded, heapprofile, heaptrack, massif, pprof, speedscope};
use anyhow::{Result, anyhow, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;

const EXAMPLES: &str = "Examples:
  tracker export trace.gz --to pprof -o heap.pb.gz
  tracker export trace.gz --to flamegraph --figure leaked_bytes -o leaks.svg
  tracker export trace.gz --to heaptrack --process cc1plus -o heaptrack.cc1plus.gz
  tracker export trace.gz --to events --since mark:warm -o blocks.csv";

/// Write a trace in the format of another tool
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A finished or a growing trace
    trace: PathBuf,
    /// The format
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// Write to this file, not to standard output; a name that ends in .gz is compressed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What a stack weighs [default: peak_bytes; live_bytes with --at; survivor_bytes with --since]
    #[arg(long, value_parser = values::figure())]
    figure: Option<Metric>,
    #[command(flatten)]
    query: Query,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// For `go tool pprof`
    Pprof,
    /// A line for each stack, for flame graph tools
    Folded,
    /// An SVG file for a browser
    Flamegraph,
    /// For speedscope
    Speedscope,
    /// For ms_print and Massif-Visualizer
    Massif,
    /// For Valgrind's dh_view.html
    Dhat,
    /// For heaptrack_print and heaptrack_gui
    Heaptrack,
    /// For Chrome's developer tools
    Heapprofile,
    /// CSV with a row for each block
    Events,
}

type MakeWriter = fn(BlockSelection, ChunkStream) -> Box<dyn BlockWriter>;

enum Source {
    Stacks(fn(&mut dyn Write, &Report, Metric) -> io::Result<()>),
    Blocks(MakeWriter),
}

impl Format {
    fn source(self) -> Source {
        match self {
            Self::Pprof => Source::Stacks(|out, profile, figure| {
                pprof::write_report(out, profile, &pprof::PprofContents::all(profile, figure))
            }),
            Self::Folded => Source::Stacks(folded::write_report),
            Self::Flamegraph => Source::Stacks(flamegraph::write_report),
            Self::Speedscope => Source::Stacks(speedscope::write_report),
            Self::Heapprofile => Source::Stacks(heapprofile::write_report),
            Self::Massif => Source::Blocks(massif::writer),
            Self::Dhat => Source::Blocks(dhat::writer),
            Self::Heaptrack => Source::Blocks(heaptrack::writer),
            Self::Events => Source::Blocks(events::writer),
        }
    }
}

impl Args {
    fn output_ends_in(&self, extension: &str) -> bool {
        self.output.as_ref().and_then(|path| path.extension()).is_some_and(|found| found == extension)
    }

    fn check(&self) -> Result<()> {
        refuse_to_overwrite(self.output.as_deref(), [&self.trace])?;
        ensure!(!self.output_ends_in("zst"), "zstd is not written; a name that ends in .gz gets gzip");
        let to_terminal = self.output.as_ref().is_none_or(|path| path == "-") && io::stdout().is_terminal();
        ensure!(self.to != Format::Pprof || !to_terminal, "pprof is not for a terminal; pass -o FILE");
        let Some(figure) = self.figure else { return Ok(()) };
        let weighs_stacks = matches!(self.to.source(), Source::Stacks(_));
        ensure!(weighs_stacks, "--figure does not apply to this format, whose reader works the figures out");
        ensure!(
            figure.info().adds_up,
            "{figure} does not add up over stacks, as this format needs; use `tracker report --sort {figure}`"
        );
        let is_drawable = figure != Metric::GrowthBytes || self.to == Format::Pprof;
        ensure!(is_drawable, "growth_bytes may be negative, which only pprof can show; try --figure survivor_bytes");
        ensure!(figure.is_bytes() || self.to != Format::Heapprofile, "a heapprofile can hold only bytes, not {figure}");
        Ok(())
    }

    fn write(&self, view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        Output::open(self.output.as_deref())?.write(|out| {
            if self.to == Format::Pprof || !self.output_ends_in("gz") {
                return view(out);
            }
            let mut packed = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::new(2)));
            view(&mut packed)?;
            packed.into_inner()?.try_finish()
        })
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    args.check()?;
    let options = args.query.profile_options(GroupBy::Site)?;
    let mut pipeline = args.query.symbols.open(&[&args.trace])?;
    let snapshot = with_progress_bar(|progress| pipeline.replay(&args.query.replay_options(GroupBy::Site), progress))?;
    let (profile, nodes) = pipeline.full_profile(&snapshot, &options)?;
    let processes = snapshot.processes.iter().map(|process| process.facts.clone()).collect();
    drop(snapshot);

    for warning in profile.all_warnings() {
        warn(&warning.message);
    }
    if let Some(caveat) = export::caveat(&profile) {
        warn(&format!("the figures are {caveat}"));
    }
    if pipeline.is_recording() {
        warn("the program is still running; this is the run so far");
    }
    match args.to.source() {
        Source::Stacks(write) => {
            let figure = args.figure.unwrap_or_else(|| export::default_figure(&profile).metric());
            ensure!(profile.knows(figure) || figure.figure().is_none(), "{figure} cannot be told from a sampled trace");
            profile.require(figure)?;
            if profile.measured_sites().all(|site| site.metrics[figure] == 0) {
                warn(&format!("no stack has any {figure}"));
            }
            args.write(|out| write(out, &profile, figure))?;
        }
        Source::Blocks(writer) => {
            let profile = Arc::new(profile.profile);
            let mut selections = BlockSelection::all(&profile, processes, nodes);
            if args.to != Format::Events && selections.len() > 1 {
                selections = vec![selections.swap_remove(profile.peak_process)];
                let label = selections[0].facts.label();
                warn(&format!(
                    "this format holds one process: {label}, whose peak is highest; --process picks another"
                ));
            }
            write_blocks(args, pipeline, selections, writer)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Replays the trace again, and writes while it does.
fn write_blocks(args: &Args, pipeline: Pipeline, selections: Vec<BlockSelection>, writer: MakeWriter) -> Result<()> {
    let mut selections: HashMap<_, _> = selections.into_iter().map(|chosen| (chosen.facts.key, chosen)).collect();
    let options = args.query.replay_options(GroupBy::Site);
    let (send, chunks) = mpsc::sync_channel::<Vec<u8>>(16);
    let replay = move || -> Result<Vec<String>> {
        let observers = |facts: &ProcessFacts| {
            let selection = selections.remove(&facts.key);
            Observers::of(OptionalWriter(selection.map(|selection| writer(selection, ChunkStream::to(send.clone())))))
        };
        let (_, observers) = with_progress_bar(|progress| pipeline.observe(&options, observers, progress))?;
        Ok(observers.into_iter().filter_map(|mut observers| observers.take::<OptionalWriter>()?.0?.finish()).collect())
    };
    thread::scope(|scope| {
        let replay = scope.spawn(replay);
        args.write(|out| {
            out.write_all(if args.to == Format::Events { events::HEADER.as_bytes() } else { b"" })?;
            chunks.into_iter().try_for_each(|chunk| out.write_all(&chunk))
        })?;
        let warnings = replay.join().map_err(|_| anyhow!("the replay has failed"))??;
        for warning in &warnings {
            warn(warning);
        }
        Ok(())
    })
}
