//! Reads the trace on a thread of its own, so that no key waits for a replay.

use crate::pipeline::{Follower, Pipeline, RunWatch, ScanCache, Tally, no_observers};
use crate::profile::{Findings, ProfileOptions, Report};
use crate::replay::{MALLOC, ReplayOptions};
use crate::symbols::SymbolOptions;
use crate::views::top::{ProfileRequest, ProfileUpdate};
use anyhow::Result;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

const REFRESH: Duration = Duration::from_millis(500);
/// A profile that takes long to make is made less often, so that the traced program keeps most of the processor.
const REST_PER_WORK: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// What the reading thread tells the screen.
pub enum News {
    Replayed {
        percent: u64,
    },
    /// There is no run to show yet, for this reason.
    Waiting(String),
    /// Another run has taken the place of the one that was shown.
    NewRun,
    Reading(Box<(ProfileUpdate, Findings)>),
    Failed(anyhow::Error),
}

/// Where runs come from, and how they are read.
pub struct Source {
    /// `None` if only the first run is meant.
    pub watch: Option<RunWatch>,
    pub symbols: SymbolOptions,
    pub replay: ReplayOptions,
}

impl Source {
    fn has_new_run(&mut self, has_failed: bool) -> bool {
        self.watch.as_mut().is_some_and(|watch| watch.has_news(has_failed))
    }

    /// Follows the run that is at the path now, or else the first that can be followed. `None` if the screen is gone.
    fn next_run(&mut self, mut is_there: bool, tell: &SyncSender<News>) -> Option<Follower> {
        let path = self.watch.as_ref()?.path().to_owned();
        let mut why = format!("Waiting for a trace in {}…", path.display());
        loop {
            if is_there {
                match Pipeline::open(&[&path], self.symbols.clone()).and_then(|it| self.follow(it, tell)) {
                    Ok(follower) => return Some(follower),
                    Err(error) => why = format!("Waiting, since {error:#}"),
                }
            }
            tell.send(News::Waiting(why.clone())).ok()?;
            thread::sleep(REFRESH);
            is_there = self.has_new_run(true);
        }
    }

    fn follow(&self, pipeline: Pipeline, tell: &SyncSender<News>) -> Result<Follower> {
        let progress = |done: u64, total: u64| _ = tell.try_send(News::Replayed { percent: done * 100 / total.max(1) });
        Follower::start(pipeline, &self.replay, no_observers, &progress)
    }
}

/// Starts the thread. It takes the user's choices, and sends a reading whenever they or the trace change.
/// `pipeline` is `None` if there is no trace yet.
pub fn start(
    pipeline: Option<Pipeline>,
    source: Source,
    options: ProfileOptions,
    choice: ProfileRequest,
) -> (Sender<ProfileRequest>, Receiver<News>) {
    // Bounded, so that profiles do not pile up behind a terminal that takes no output.
    let (tell, news) = mpsc::sync_channel(1);
    let (choose, choices) = mpsc::channel();
    thread::spawn(move || {
        if let Err(error) = follow_runs(pipeline, source, options, choice, &choices, &tell) {
            _ = tell.send(News::Failed(error));
        }
    });
    (choose, news)
}

fn follow_runs(
    pipeline: Option<Pipeline>,
    mut source: Source,
    mut options: ProfileOptions,
    mut choice: ProfileRequest,
    choices: &Receiver<ProfileRequest>,
    tell: &SyncSender<News>,
) -> Result<()> {
    let mut next = match pipeline {
        Some(pipeline) => {
            let follower = source.follow(pipeline, tell)?;
            // A heap that was misspelt on the command line is an error.
            follower.snapshot().peak_of(&choice.heap)?;
            Some(follower)
        }
        None => source.next_run(false, tell),
    };
    while let Some(follower) = next {
        let mut feed = Feed { follower, options, choice, counting: None, scans: ScanCache::default() };
        if !feed.run(&mut source, choices, tell)? || tell.send(News::NewRun).is_err() {
            break;
        }
        drop(feed.follower);
        (options, choice) = (feed.options, feed.choice.for_new_run());
        next = source.next_run(true, tell);
    }
    Ok(())
}

struct Feed {
    follower: Follower,
    options: ProfileOptions,
    choice: ProfileRequest,
    counting: Option<CountingFrom>,
    scans: ScanCache,
}

/// The moment from which the user has asked to count.
struct CountingFrom {
    request: u32,
    from_us: u64,
    tally: Tally,
}

impl Feed {
    /// Goes on until the screen is gone or there is a new run, and tells whether there is.
    fn run(
        &mut self,
        source: &mut Source,
        choices: &Receiver<ProfileRequest>,
        tell: &SyncSender<News>,
    ) -> Result<bool> {
        let mut stale = true;
        loop {
            let mut rest = REFRESH;
            if stale {
                let started = Instant::now();
                let reading = self.read()?;
                rest = (started.elapsed() * REST_PER_WORK).clamp(REFRESH, LONGEST_REST);
                if tell.send(News::Reading(Box::new(reading))).is_err() {
                    return Ok(false);
                }
            }
            let chosen = match choices.recv_timeout(rest) {
                Ok(choice) => Some(choices.try_iter().last().unwrap_or(choice)),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(false),
            };
            if source.has_new_run(false) {
                return Ok(true);
            }
            self.follower.spare(chosen.as_ref().unwrap_or(&self.choice).process);
            stale = self.follower.catch_up()? || chosen.is_some();
            if let Some(choice) = chosen {
                self.choice = choice;
                self.scans = ScanCache::default();
            }
        }
    }

    fn read(&mut self) -> Result<(ProfileUpdate, Findings)> {
        let mut snapshot = self.follower.snapshot();
        if self.counting.as_ref().map(|counting| counting.request) != self.choice.count_from {
            let from_us = snapshot.processes.iter().map(|process| process.facts.end_us).max().unwrap_or(0);
            self.counting =
                self.choice.count_from.map(|request| CountingFrom { request, from_us, tally: Tally::of(&snapshot) });
        }
        let processes =
            snapshot.processes.iter().map(|it| (it.facts.key, it.label(), it.facts.ended, it.facts.detached));
        let processes = processes.collect();
        if let Some(counting) = &self.counting {
            counting.tally.subtract_from(&mut snapshot);
        }
        // It may have been merged since it was listed.
        self.choice.process.take_if(|key| snapshot.processes.iter().all(|process| process.facts.key != *key));
        snapshot.processes.retain(|process| self.choice.process.is_none_or(|key| key == process.facts.key));
        // The chosen process may lack the chosen heap.
        let has_heap = snapshot.peak_of(&self.choice.heap).is_ok();
        self.options.heap = if has_heap { self.choice.heap.clone() } else { MALLOC.to_owned() };
        self.options.filter = self.choice.filter.clone();
        self.scans.remove_known(&mut snapshot);
        let Report { profile, mut findings } = self.follower.pipeline.profile(&snapshot, &self.options)?;
        self.scans.complete(&mut findings);
        let update = ProfileUpdate {
            profile,
            choice: self.choice.clone(),
            processes,
            is_recording: self.follower.pipeline.is_recording(),
            counted_from_us: self.counting.as_ref().map(|counting| counting.from_us),
        };
        Ok((update, findings))
    }
}
