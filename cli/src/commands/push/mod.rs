mod pyroscope;

use super::flags::query::Query;
use super::flags::values;
use super::messages::warn;
use crate::model::units;
use crate::pipeline::{Follower, SILENT, Tally, no_observers};
use crate::profile::{GroupBy, ProfileOptions};
use crate::replay::{MALLOC, program_name};
use crate::views::export::{caveat, pprof};
use anyhow::{Result, bail, ensure};
use hashbrown::HashSet;
use pyroscope::{Failure, Server, ServerArgs, Upload};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

/// The time between looks at the trace. No process records during an exec, so the run is over only after two looks find none.
const POLL: Duration = Duration::from_millis(400);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// Pyroscope refuses a profile that is an hour old, so none begins longer ago than this.
const LONGEST_SPAN: Duration = Duration::from_secs(600);

const EXAMPLES: &str = "Examples:
  tracker push server.gz --url http://localhost:4040
  tracker push server.gz --url https://profiles.example.com --name cache --label region=eu --header @token.txt";

/// Send a profile to Pyroscope at each interval, until the traced program ends
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A growing trace; a finished one is sent once
    trace: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
    /// The time between uploads, at least 1s
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = values::period)]
    interval: Duration,
    /// How often a failed upload is tried again before it is put off until the next interval
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// Leave out the allocations that the trace already holds, as when an earlier push has sent them
    #[arg(long)]
    from_now: bool,
    #[command(flatten)]
    query: Query,
}

static STOP_ASKED: AtomicBool = AtomicBool::new(false);

/// The first signal asks for a last upload, and the second has its usual effect.
fn catch_stop_signals() {
    extern "C" fn on_signal(signal: libc::c_int) {
        STOP_ASKED.store(true, Ordering::Relaxed);
        // SAFETY: it takes no pointer, and may be called in a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler does only what is safe in one.
        unsafe { libc::signal(signal, on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    ensure!(args.interval >= Duration::from_secs(1), "--interval must be at least 1s, the unit of Pyroscope's times");
    ensure!(args.query.window().is_whole_run(), "push takes neither --since nor --at; --from-now leaves the past out");
    let options = args.query.profile_options(GroupBy::Site)?;
    let pipeline = args.query.symbols.open(&[&args.trace])?;
    let heap = Some(options.heap.as_str()).filter(|&heap| heap != MALLOC);
    let server = Server::new(&args.server, &program_name(&pipeline.traces()[0].processes()[0].start), heap)?;
    let follower = Follower::start(pipeline, &args.query.replay_options(GroupBy::Site), no_observers, SILENT)?;
    follower.snapshot().peak_of(&options.heap)?;
    let mut pusher = Pusher {
        counted: if args.from_now { Tally::of(&follower.snapshot()) } else { Tally::default() },
        next_start: SystemTime::now(),
        follower,
        options,
        server,
        retries: args.retries,
        waiting: None,
        warned: HashSet::new(),
    };
    catch_stop_signals();

    let mut due = Instant::now() + args.interval;
    loop {
        let was_recording = pusher.follower.pipeline.is_recording();
        thread::sleep(if was_recording { POLL.min(due.saturating_duration_since(Instant::now())) } else { POLL });
        let is_stopped = STOP_ASKED.load(Ordering::Relaxed);
        pusher.follower.catch_up()?;
        if is_stopped || !(was_recording || pusher.follower.pipeline.is_recording()) {
            return match pusher.push()? {
                None => Ok(ExitCode::SUCCESS),
                Some(why) => bail!("the last profile was not sent: {why}"),
            };
        }
        if Instant::now() >= due {
            due = Instant::now() + args.interval;
            if let Some(why) = pusher.push()? {
                warn(&format!("{why}; trying again at the next interval"));
            }
        }
    }
}

struct Pusher {
    follower: Follower,
    options: ProfileOptions,
    server: Server,
    retries: u32,
    /// What is in the uploads that were accepted.
    counted: Tally,
    /// When the next upload begins. No two may have the same time, even if the clock is set back.
    next_start: SystemTime,
    /// An upload that may have arrived, with what is counted once it has. It is sent unchanged until the server accepts or
    /// rejects it. Meanwhile the next one only grows.
    waiting: Option<(Upload, Tally)>,
    warned: HashSet<String>,
}

impl Pusher {
    /// Sends all that is new, or tells why that must wait.
    fn push(&mut self) -> Result<Option<String>> {
        if self.waiting.is_some()
            && let Some(why) = self.deliver()?
        {
            return Ok(Some(why));
        }
        self.deliver()
    }

    fn next_upload(&mut self) -> Result<(Upload, Tally)> {
        let mut snapshot = self.follower.snapshot();
        let tally = Tally::of(&snapshot);
        self.counted.subtract_from(&mut snapshot);
        let profile = self.follower.pipeline.profile(&snapshot, &self.options)?;
        let caveat = caveat(&profile).map(|caveat| format!("the figures are {caveat}"));
        // Each kind is told once, since a message may change with every reading.
        let warnings = profile.all_warnings();
        let warnings = warnings.iter().map(|warning| (warning.code.clone(), &warning.message));
        let warnings: Vec<_> = warnings.chain(caveat.iter().map(|caveat| (caveat.clone(), caveat))).collect();
        for (_, message) in warnings.iter().filter(|(kind, _)| !self.warned.contains(kind)) {
            warn(message);
        }
        self.warned.extend(warnings.into_iter().map(|(kind, _)| kind));

        let start = self.next_start.max(SystemTime::now() - LONGEST_SPAN);
        let duration = start.elapsed().unwrap_or_default().max(Duration::from_secs(1));
        let contents = pprof::PprofContents { start, duration, ..pprof::PprofContents::heap(&profile) };
        let mut body = Vec::new();
        let folded = pprof::write_within(&mut body, &profile, &contents, &pyroscope::LIMITS)?;
        if folded != 0 && self.warned.insert("folded".to_owned()) {
            let stacks = units::counted(folded as i64, "light stack");
            warn(&format!(
                "to fit Pyroscope's limits, the upload has {stacks} folded into callers; totals are unchanged"
            ));
        }
        Ok((Upload { from: start, until: start + duration, body }, tally))
    }

    /// Sends the upload that waits, or else a new one.
    fn deliver(&mut self) -> Result<Option<String>> {
        let mut retries = self.retries;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (upload, tally) = self.waiting.take().map_or_else(|| self.next_upload(), Ok)?;
            let (why, asked_wait, is_rejected) = match self.server.send(&upload) {
                Ok(()) => {
                    (self.counted, self.next_start) = (tally, upload.until);
                    return Ok(None);
                }
                Err(Failure::Refused(why)) => bail!("{why}"),
                Err(Failure::Passing { why, asked_wait, is_rejected }) => (why, asked_wait, is_rejected),
            };
            if is_rejected {
                // Its counts go into a new upload, with the present time.
                self.next_start = self.next_start.max(SystemTime::now() - Duration::from_secs(1));
            } else {
                self.waiting = Some((upload, tally));
            }
            if retries == 0 {
                return Ok(Some(why));
            }
            warn(&format!("{why}; trying again"));
            thread::sleep(asked_wait.unwrap_or(backoff).min(LONGEST_BACKOFF));
            retries -= 1;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }
}
