use super::finish::conclude_with;
use super::flags::recording::{RecordingArgs, folder_of};
use super::flags::symbols::SymbolArgs;
use super::flags::values;
use super::messages::{complain, warn};
use crate::model::units;
use crate::pipeline::FlightRecorder;
use crate::process::attach::{Attachment, BlockedInterrupts, TargetProcess, ensure_no_foreign_filter};
use crate::process::launch;
use crate::trace::Trace;
use crate::views::escape::printable;
use anyhow::{Result, ensure};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::time::Duration;
use track_format::attach::{Extras, Request};

const EXAMPLES: &str = "Examples:
  tracker attach 4242
  tracker attach 4242 --descendants
  tracker attach 4242 -o /tmp/server.gz --duration 5min --sample 512KiB";

/// Record a process that was started without the library, until Ctrl-C, and leave it running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The process
    pid: u32,
    /// Detach after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    duration: Option<Duration>,
    /// Also attach to the children that it has already, and to theirs; later ones are always recorded
    #[arg(long)]
    descendants: bool,
    #[command(flatten)]
    recording: RecordingArgs,
    /// Attach although the process has a seccomp filter, which kills it if it forbids a call of the recorder's
    #[arg(long)]
    despite_seccomp: bool,
}

impl Args {
    fn request(&self, process: TargetProcess) -> Result<Request> {
        let path = self.recording.destination(&process.program(), process.pid)?.path(process.pid);
        ensure!(path.is_file() || !path.exists(), "cannot write {}: it is not a regular file", path.display());
        let path = folder_of(&path).canonicalize()?.join(path.file_name().unwrap_or_default());
        Ok(Request {
            path: path.into_os_string().into_vec(),
            depth: self.recording.depth,
            interval_us: self.recording.interval.map(|time| time.as_micros() as u64),
            sample_bytes: self.recording.sample.unwrap_or(0),
            paused: self.recording.paused,
            ..Request::default()
        })
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let interrupts = BlockedInterrupts::hold();
    let process = TargetProcess::find(args.pid)?;
    if !args.despite_seccomp {
        ensure_no_foreign_filter(process)?;
    }
    let library = launch::library_path()?.canonicalize()?;
    let mut extras = Extras::default();
    extras.python = args.recording.python.unwrap_or_default();
    (extras.max_size, extras.keep_free) = (args.recording.max_size(), args.recording.keep_free());
    let mut attachment = Attachment::begin(process, &library, (args.request(process)?, extras), &interrupts)?;
    let folding = args.recording.max_size().map(|cap| {
        let path = attachment.path().to_owned();
        FlightRecorder::start(cap, move || Trace::open(&path).ok(), complain)
    });
    let path = attachment.path().display().to_string();
    let (added, omissions) = if args.descendants {
        attachment.add_descendants(args.despite_seccomp, &interrupts)?
    } else {
        (0, attachment.leave_out_descendants()?)
    };
    let others =
        if added == 0 { String::new() } else { format!(" and {}", units::counted(added as i64, "descendant")) };
    if let Err(error) = attachment.note_omissions(&omissions) {
        complain(&error);
    }
    // The recording goes on whether or not anyone reads this.
    let _ =
        writeln!(io::stderr(), "Recording process {}{others} to {}; Ctrl-C detaches", process.pid, printable(&path));
    for omission in &omissions {
        warn(&format!("leaving out {omission}"));
    }
    attachment.wait(args.duration, &interrupts)?;
    // A second Ctrl-C ends tracker, which detaches as well.
    drop(interrupts);
    let (mut trace, binaries) = attachment.end()?;
    if folding.is_some() {
        drop(folding);
        trace.refresh()?;
    }
    conclude_with(trace, &SymbolArgs { debug_dir: binaries.replaced(), ..SymbolArgs::default() })?;
    Ok(ExitCode::SUCCESS)
}
