use super::output::Output;
use super::query::SymbolArgs;
use super::symbolize::make_self_contained;
use super::{complain, warn};
use crate::launch::{self, Destination, Supervised};
use crate::trace::Trace;
use crate::views::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use track_format::journal::record::MAX_DEPTH;
use track_format::settings::{DEFAULT_OUTPUT, parse_duration, parse_size};

/// As a shell ends when it cannot start a program.
const NOT_FOUND: u8 = 127;
const NOT_EXECUTABLE: u8 = 126;

const EXAMPLES: &str = "Examples:
  tracker run -- ./app --its-flag
  tracker run -o 'heap.%e.%p.gz' --depth 64 -- make -j4";

/// Record a program, store its symbols in the trace, and print a summary to stderr
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace: %p is the pid, %e the program, %h the host, %q{VAR} a variable [default: trace.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<OsString>,
    /// The most frames to keep of a stack; 0 takes no stacks [default: 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MAX_DEPTH as i64))]
    depth: Option<u32>,
    /// Record only the first process, through its execs
    #[arg(long)]
    no_children: bool,
    /// The time between readings of the clock and of resident memory [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    interval: Option<String>,
    /// How stacks are taken; `compare` runs both ways and reports differences [default: cached]
    #[arg(long, value_parser = ["cached", "backtrace", "compare"])]
    unwinder: Option<String>,
    /// Record a sample, with this many bytes between samples on average, such as 512KiB [default: exact]
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "lookup")]
    sample: Option<u64>,
    /// Start with recording stopped, until `tracker ctl PID start` or `track_start`
    #[arg(long)]
    paused: bool,
    /// Keep live blocks in the process, for `track_find` and `track_live`
    #[arg(long)]
    lookup: bool,
    /// 1 prints the events of custom heaps to stderr; 2 adds their stacks
    #[arg(long, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=2))]
    log: Option<u8>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn interval(text: &str) -> Result<String, &'static str> {
    let valid = parse_duration(text).is_some_and(|time| time.as_micros() >= 100);
    valid.then(|| text.to_owned()).ok_or("an interval is a time of 100us or more with its unit, such as 10ms")
}

fn size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).ok_or("a size is a number of bytes, or has a unit, such as 512KiB")
}

impl Args {
    fn destination(&self) -> Result<Destination> {
        let pattern = self.output.clone().or_else(|| std::env::var_os("TRACK_OUTPUT")).filter(|name| !name.is_empty());
        let destination = Destination::new(&pattern.unwrap_or(DEFAULT_OUTPUT.into()), &self.command[0])?;
        // Better said now than after a long run.
        let path = destination.path(0);
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "cannot write {}: there is no folder {}", path.display(), folder.display());
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        Ok(destination)
    }

    fn child_command(&self, destination: &Destination) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.env("LD_PRELOAD", launch::preload_list(&launch::library()?)?);
        // Without this, a `tracker run` inside a traced script would join the script's run.
        command.env_remove("TRACK_RUN");
        command.env("TRACK_OUTPUT", destination.pattern());
        let settings = [
            ("TRACK_DEPTH", self.depth.map(|depth| depth.to_string())),
            ("TRACK_CHILDREN", self.no_children.then(|| "0".to_owned())),
            ("TRACK_INTERVAL", self.interval.clone()),
            ("TRACK_UNWINDER", self.unwinder.clone()),
            ("TRACK_SAMPLE", self.sample.map(|bytes| bytes.to_string())),
            ("TRACK_PAUSED", self.paused.then(|| "1".to_owned())),
            ("TRACK_LOOKUP", self.lookup.then(|| "1".to_owned())),
            ("TRACK_LOG", self.log.map(|level| level.to_string())),
        ];
        command.envs(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(command)
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let destination = args.destination()?;
    let command = args.child_command(&destination)?;
    let obstacle = launch::obstacle(&args.command[0], &launch::library()?).inspect(|obstacle| warn(obstacle));
    let child = match Supervised::spawn(command) {
        Ok(child) => child,
        Err(error) => {
            let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
            complain(&anyhow!(error).context(format!("cannot run {}", args.command[0].display())));
            return Ok(ExitCode::from(status));
        }
    };
    let pid = child.pid();
    let status = child.wait().context("cannot wait for the program")?;
    // Whatever goes wrong with the trace, the status is the program's.
    let concluded = match destination.find(pid, obstacle.is_some()) {
        Some(trace) => conclude(trace, status),
        None => Err(anyhow!("nothing was recorded in {}", destination.path(pid).display())),
    };
    if let Err(error) = concluded {
        complain(&error);
    }
    Ok(launch::end_like(status))
}

/// Children often end just after the program, above all when one signal has hit them all. A daemon is not waited for.
fn await_stragglers(trace: &mut Trace, status: ExitStatus) -> Result<()> {
    let deadline = Instant::now() + Duration::from_millis(if status.success() { 100 } else { 1000 });
    while trace.is_recording() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
        trace.refresh()?;
    }
    Ok(())
}

/// Leaves one file that needs no other, and prints the summary.
fn conclude(mut trace: Trace, status: ExitStatus) -> Result<()> {
    await_stragglers(&mut trace, status)?;
    let command = vec!["tracker".to_owned(), "report".to_owned(), trace.path().display().to_string()];
    let (profile, stored) = make_self_contained(trace, &SymbolArgs::default())?;
    if let Err(error) = stored {
        complain(&error);
    }
    let output = Output::standard_error()?;
    let page = text::Page { width: output.width(), command };
    output.write_styled(|out| text::write_summary(out, &profile, &page))
}
