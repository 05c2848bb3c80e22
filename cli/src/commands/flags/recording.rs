//! The flags that `run` and `attach` share.

use super::values;
use crate::process::launch::TraceDestination;
use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;
use track_format::journal::record::MAX_DEPTH;
use track_format::python::PythonDetail;
use track_format::settings::{DEFAULT_OUTPUT, parse_duration, parse_size};
use track_format::size_cap;

#[derive(clap::Args)]
pub struct RecordingArgs {
    /// The trace: %p is the pid, %e the program, %h the host, %q{VAR} a variable [default: trace.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<OsString>,
    /// The most disk space that the trace and its journals take together, at least 1MiB. Old events are folded into
    /// their figures to stay under it [default: no cap]
    #[arg(long, value_name = "SIZE", value_parser = cap)]
    max_size: Option<u64>,
    /// The most frames to keep of a stack, up to 2048; 0 takes no stacks [default: 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MAX_DEPTH as i64))]
    pub depth: Option<u32>,
    /// The time between readings of the clock and of resident memory, at least 100us [default: 10ms, and up to 100ms for memory under --sample]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    pub interval: Option<Duration>,
    /// Record a sample, with this many bytes between samples on average, such as 512KiB [default: exact]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub sample: Option<u64>,
    /// Start with recording stopped, until `tracker ctl PID start` or `track_start`
    #[arg(long)]
    pub paused: bool,
    /// `frames` adds Python's frames to stacks; `objects` also records its small objects, as the heap `python`
    /// [default: frames]
    #[arg(long, value_name = "WHAT", value_parser = python_detail())]
    pub python: Option<PythonDetail>,
}

fn python_detail() -> impl TypedValueParser<Value = PythonDetail> {
    PossibleValuesParser::new(["frames", "objects", "off"]).map(|name| PythonDetail::named(&name).unwrap_or_default())
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let valid = parse_duration(text).filter(|time| time.as_micros() >= 100);
    valid.ok_or("an interval is a time of 100us or more with its unit, such as 10ms")
}

fn cap(text: &str) -> Result<u64, &'static str> {
    size_cap::parse(text).ok_or("a cap is a size of 1MiB or more, such as 500MiB")
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

impl RecordingArgs {
    /// The cap on disk space, from the flag or else the variable.
    pub fn max_size(&self) -> Option<u64> {
        self.max_size.or_else(|| size_cap::parse(&std::env::var("TRACK_MAX_SIZE").ok()?))
    }

    /// The space to leave on the disk, if the user has set it.
    pub fn keep_free(&self) -> Option<u64> {
        parse_size(&std::env::var("TRACK_KEEP_FREE").ok()?)
    }

    /// Decides where the trace goes. `pid` is 0 if it is not known yet.
    pub fn destination(&self, program: &OsStr, pid: u32) -> Result<TraceDestination> {
        let pattern = self.output.clone().or_else(|| std::env::var_os("TRACK_OUTPUT")).filter(|name| !name.is_empty());
        let destination = TraceDestination::new(&pattern.unwrap_or(DEFAULT_OUTPUT.into()), program)?;
        // Better said now than after a long run.
        let path = destination.path(pid);
        let folder = folder_of(&path);
        ensure!(folder.is_dir(), "cannot write {}: there is no folder {}", path.display(), folder.display());
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        Ok(destination)
    }
}
