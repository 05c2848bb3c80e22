use super::finish::conclude;
use super::flags::recording::RecordingArgs;
use super::messages::{complain, warn};
use super::out_of_memory;
use crate::memory;
use crate::pipeline::FlightRecorder;
use crate::process::launch::{self, OomWatch, SupervisedChild, TraceDestination};
use crate::trace::Trace;
use anyhow::{Context, Result, anyhow};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

/// The statuses with which a shell ends when it cannot start a program.
const NOT_FOUND: u8 = 127;
const NOT_EXECUTABLE: u8 = 126;

const EXAMPLES: &str = "Examples:
  tracker run -- ./app --its-flag
  tracker run -o 'heap.%e.%p.gz' --depth 64 -- make -j4
  tracker run --gpu -- python train.py";

/// Record a program, store its symbols in the trace, and print a summary to stderr
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Record only the first process, through its execs
    #[arg(long)]
    no_children: bool,
    /// How stacks are taken; `compare` runs both ways and reports differences [default: cached]
    #[arg(long, value_parser = ["cached", "backtrace", "compare"])]
    unwinder: Option<String>,
    /// Scan for lost blocks at exit whatever it costs, and clear new blocks [default: scan where that is cheap and safe]
    #[arg(long, overrides_with = "no_scan")]
    scan: bool,
    /// Scan only on `tracker ctl PID scan` or `track_scan`
    #[arg(long, overrides_with = "scan")]
    no_scan: bool,
    /// Name the frames of JavaScript, Java and other generated code; sets the options that node and the JVM need
    #[arg(long)]
    jit: bool,
    /// Leave the code of a built-in jemalloc, mimalloc or tcmalloc untouched, and its blocks unrecorded
    #[arg(long)]
    no_built_in: bool,
    /// Keep live blocks in the process, for `track_find` and `track_live`
    #[arg(long, conflicts_with = "sample")]
    lookup: bool,
    /// 1 prints the events of custom heaps to stderr; 2 adds their stacks
    #[arg(long, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=2))]
    log: Option<u8>,
    /// Also record CUDA's device, managed and pinned memory, with its copies, migrations and page faults
    #[arg(long)]
    gpu: bool,
    /// The CUPTI library, or a folder that holds it; implies --gpu [default: the toolkit's or PyPI's]
    #[arg(long, value_name = "PATH", value_parser = existing_path)]
    cupti: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Makes the path absolute, since the program may change its directory before it starts CUDA.
fn existing_path(text: &str) -> io::Result<PathBuf> {
    std::fs::metadata(text).and_then(|_| std::path::absolute(text))
}

impl Args {
    /// Gives the value for `TRACK_SCAN`, unless the user's own is to stand.
    fn scan_setting(&self) -> Option<&'static str> {
        match (self.scan, self.no_scan) {
            (true, _) => Some("1"),
            (_, true) => Some("0"),
            _ => std::env::var_os("TRACK_SCAN").is_none_or(|value| value.is_empty()).then_some("auto"),
        }
    }

    fn child_command(&self, destination: &TraceDestination) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.env("LD_PRELOAD", launch::preload_list(&launch::library_path()?));
        // Without this, a `tracker run` inside a traced script would join the script's run.
        command.env_remove("TRACK_RUN");
        command.env("TRACK_OUTPUT", destination.pattern());
        let settings = [
            ("TRACK_DEPTH", self.recording.depth.map(|depth| depth.to_string())),
            ("TRACK_MAX_SIZE", self.recording.max_size().map(|bytes| bytes.to_string())),
            ("TRACK_KEEP_FREE", launch::filters_kill_for_fstatfs().then(|| "0".to_owned())),
            ("TRACK_CHILDREN", self.no_children.then(|| "0".to_owned())),
            ("TRACK_INTERVAL", self.recording.interval.map(|time| format!("{}us", time.as_micros()))),
            ("TRACK_UNWINDER", self.unwinder.clone()),
            ("TRACK_SAMPLE", self.recording.sample.map(|bytes| bytes.to_string())),
            ("TRACK_PAUSED", self.recording.paused.then(|| "1".to_owned())),
            ("TRACK_PYTHON", self.recording.python.map(|detail| detail.name().to_owned())),
            ("TRACK_SCAN", self.scan_setting().map(str::to_owned)),
            ("TRACK_SCAN_FILTERS", launch::filters_that_bear_a_scan().map(|count| count.to_string())),
            ("TRACK_LOOKUP", self.lookup.then(|| "1".to_owned())),
            ("TRACK_JIT", self.jit.then(|| "1".to_owned())),
            ("TRACK_BUILT_IN", self.no_built_in.then(|| "0".to_owned())),
            ("TRACK_LOG", self.log.map(|level| level.to_string())),
            ("TRACK_GPU", (self.gpu || self.cupti.is_some()).then(|| "1".to_owned())),
        ];
        if self.jit
            && let Some(problem) = launch::add_jit_options(&mut command)
        {
            warn(problem);
        }
        command.envs(self.cupti.iter().map(|path| ("TRACK_CUPTI", path)));
        command.envs(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(command)
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let destination = args.recording.destination(&args.command[0], 0)?;
    let command = args.child_command(&destination)?;
    let obstacle = launch::why_not_preloadable(&args.command[0], &launch::library_path()?);
    if let Some(obstacle) = &obstacle {
        warn(obstacle);
    }
    let mut oom_watch = OomWatch::of(Path::new("/proc/self"));
    let child = match SupervisedChild::spawn(command) {
        Ok(child) => child,
        Err(error) => {
            let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
            complain(&anyhow!(error).context(format!("cannot run {}", args.command[0].display())));
            return Ok(ExitCode::from(status));
        }
    };
    let pid = child.pid();
    let folding = args.recording.max_size().map(|cap| {
        let (destination, through_child) = (destination.clone(), obstacle.is_some());
        FlightRecorder::start(cap, move || destination.find(pid, through_child), complain)
    });
    let process = PathBuf::from(format!("/proc/{pid}"));
    let status = child.wait(|| oom_watch.follow(&process)).context("cannot wait for the program")?;
    // At once, since a group that was made for the program is removed when it is empty.
    let kills = oom_watch.kills();
    drop(folding);
    // Whatever goes wrong with the trace, the status is the program's.
    memory::exit_with(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8);
    let concluded = match destination.find(pid, obstacle.is_some()) {
        Some(mut trace) => {
            trace.add_own_child_exit(pid, status.code().is_none());
            let path = trace.path().to_owned();
            await_stragglers(&mut trace, status).and_then(|()| conclude(trace)).map(|()| path)
        }
        None => Err(anyhow!("nothing was recorded in {}", destination.path(pid).display())),
    };
    let trace = concluded.inspect_err(complain).ok();
    let was_killed = status.signal() == Some(libc::SIGKILL);
    if let Some(Err(error)) = kills.map(|kills| out_of_memory::tell(trace.as_deref(), &kills, pid, was_killed)) {
        complain(&error);
    }
    Ok(launch::exit_like(status))
}

/// Waits a moment for children, which often end just after the program, above all when one signal has hit them all. A daemon is not waited for.
fn await_stragglers(trace: &mut Trace, status: ExitStatus) -> Result<()> {
    let deadline = Instant::now() + Duration::from_millis(if status.success() { 100 } else { 1000 });
    while trace.is_recording() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
        trace.refresh()?;
    }
    Ok(())
}
