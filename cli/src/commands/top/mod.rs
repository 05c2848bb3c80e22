mod feed;
mod terminal;

use super::flags::query::Query;
use crate::pipeline::RunWatch;
use crate::process::attach::{Recording, TargetProcess};
use crate::profile::GroupBy;
use crate::views::top::{Top, TopAction};
use anyhow::{Result, bail, ensure};
use feed::{News, Source};
use ratatui::crossterm::event::Event;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::TryRecvError;
use std::time::Duration;
use terminal::Screen;
use track_format::settings::DEFAULT_OUTPUT;

/// The longest that news from the trace waits to be drawn.
const PULSE: Duration = Duration::from_millis(40);

const EXAMPLES: &str = "Examples:
  tracker run -o server.gz -- ./server &
  tracker top server.gz
  tracker top 4242
  tracker top server.gz --heap mmap --process worker

It waits for a trace that does not exist yet, and goes on to each new run at that path.";

/// Watch the heap of a running program in the terminal, or explore a finished trace
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A finished or a growing trace, or the pid of a process that is being recorded
    #[arg(value_name = "TRACE|PID", default_value = DEFAULT_OUTPUT)]
    trace: PathBuf,
    #[command(flatten)]
    query: Query,
}

impl Args {
    /// The recording that is meant. A file that is named like a pid is still a file.
    fn recording(&self) -> Result<Recording> {
        match self.trace.to_str().and_then(|text| text.parse().ok()).filter(|_| !self.trace.is_file()) {
            Some(pid) => Recording::of(TargetProcess::find(pid)?),
            None => Ok(Recording { trace: self.trace.clone(), part: None }),
        }
    }
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb,
        "top needs a terminal for its input and output; without one, use `tracker report`"
    );
    let Recording { trace, part } = args.recording()?;
    let watch = RunWatch::new(&trace);
    let pipeline = (!watch.is_early()).then(|| args.query.symbols.open(&[&trace])).transpose()?;
    // A pid means that process, whatever is written to its trace's path later.
    let watch = (trace == args.trace).then_some(watch);
    let options = args.query.profile_options(GroupBy::Site)?;
    let mut replay = args.query.replay_options(GroupBy::Site);
    replay.process = replay.process.or(part.map(|pid| pid.to_string()));
    let mut top = Top::new(options.heap.clone(), options.filter.clone());
    let source = Source { watch, symbols: args.query.symbols.options(), replay };
    let (choices, news) = feed::start(pipeline, source, options, top.choice().clone());
    let mut screen = Screen::take()?;
    loop {
        screen.draw(|frame| top.draw(frame))?;
        let mut changed = false;
        while !changed {
            let mut patience = PULSE;
            while let Some(event) = screen.event(std::mem::take(&mut patience))? {
                changed = true;
                let Event::Key(key) = event else { continue };
                match top.press(key) {
                    TopAction::None => {}
                    // If the feed has stopped, its news says why.
                    TopAction::Fetch => _ = choices.send(top.choice().clone()),
                    TopAction::Repaint => screen.repaint()?,
                    TopAction::Suspend => screen.suspend()?,
                    TopAction::Quit => return Ok(ExitCode::SUCCESS),
                }
            }
            match news.try_recv() {
                Ok(News::Replayed { percent }) => top.show_progress(percent),
                Ok(News::Waiting(why)) => top.show_waiting(why),
                Ok(News::NewRun) => {
                    top.start_over();
                    _ = choices.send(top.choice().clone());
                }
                Ok(News::Reading(reading)) => top.show_with(reading.0, &reading.1),
                Ok(News::Failed(error)) => return Err(error),
                Err(TryRecvError::Disconnected) => bail!("the thread that reads the trace has failed"),
                Err(TryRecvError::Empty) => continue,
            }
            changed = true;
        }
    }
}
