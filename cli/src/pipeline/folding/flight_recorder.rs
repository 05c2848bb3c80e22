//! Keeps a trace under its cap while it is recorded, on a thread of its own.

use super::rolling::{self, KeptApart};
use crate::model::units;
use crate::trace::Trace;
use anyhow::{Context, Error, Result, bail};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use track_format::size_cap::{append_limit, trace_limit};

/// The pause between looks at a trace that grows fast, and at any other.
const SHORT_PAUSE: Duration = Duration::from_millis(5);
const LONG_PAUSE: Duration = Duration::from_millis(100);
/// How often the journals of killed processes are taken in.
const JOURNALS_INTERVAL: Duration = Duration::from_secs(1);
/// The most events that wait for a fold under a large cap. Recorders would give up on a fold that took minutes.
const MAX_UNFOLDED_BYTES: u64 = 256 << 20;
const PROCESSES_KEPT_APART: usize = 100;

/// Folds until it is dropped. Recorders then stop at the cap.
pub(crate) struct FlightRecorder {
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl FlightRecorder {
    /// `find` is called until it gives the trace. `tell` is given the reason if folding has to end.
    /// The thread inherits the caller's blocked signals.
    pub fn start(cap: u64, mut find: impl FnMut() -> Option<Trace> + Send + 'static, tell: fn(&Error)) -> Self {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&is_stopped);
        let work = move || {
            let (goes_on, began) = (|| !stop.load(Ordering::Relaxed), Instant::now());
            while goes_on() {
                if let Some(trace) = find() {
                    let path = trace.path().to_owned();
                    let file = trace.become_folder();
                    drop(trace);
                    let outcome = file.and_then(|file| keep_folding(&path, &file, cap, goes_on));
                    if let Err(error) = outcome.with_context(|| format!("{} is no longer folded", path.display()))
                        && goes_on()
                    {
                        tell(&error);
                    }
                    return;
                }
                thread::park_timeout((began.elapsed() / 4).clamp(Duration::from_millis(1), JOURNALS_INTERVAL));
            }
        };
        let thread = thread::Builder::new().spawn(work).context("cannot start folding").inspect_err(tell).ok();
        Self { is_stopped, thread }
    }
}

impl Drop for FlightRecorder {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// The size at which a trace is folded, if its last fold has this size. Recorders wait only at a larger one.
fn due_at(cap: u64, folded_bytes: u64) -> u64 {
    let limit = append_limit(cap);
    (limit / 4 * 3).min(2 * folded_bytes + MAX_UNFOLDED_BYTES).max(folded_bytes + limit.min(MAX_UNFOLDED_BYTES) / 8)
}

fn keep_folding(path: &Path, file: &File, cap: u64, goes_on: impl Fn() -> bool + Copy) -> Result<()> {
    let mut contents = Trace::of_file(path, file)?;
    let (mut folded_bytes, mut last_size, mut next_journals) = (0, 0, Instant::now());
    while goes_on() {
        let size = file.metadata()?.len();
        let (is_due, is_busy) = (size >= due_at(cap, folded_bytes), size.abs_diff(last_size) > cap / 256);
        last_size = size;
        if is_due || Instant::now() >= next_journals {
            contents.refresh()?;
            // A journal that cannot be taken in now stays, and readers still find it.
            let _ = contents.fold_journals();
            next_journals = Instant::now() + JOURNALS_INTERVAL;
        }
        if is_due {
            folded_bytes = fold(path, file, cap, folded_bytes, goes_on)?;
        } else {
            thread::park_timeout(if is_busy { SHORT_PAUSE } else { LONG_PAUSE });
        }
    }
    Ok(())
}

/// Folds all but the latest events, or all if that leaves too little room, and gives the size of the fold.
fn fold(path: &Path, file: &File, cap: u64, folded_bytes: u64, goes_on: impl Fn() -> bool + Copy) -> Result<u64> {
    let limit = append_limit(cap);
    let apart = KeptApart { processes: PROCESSES_KEPT_APART, bytes: limit / 8 };
    let latest_bytes = due_at(cap, folded_bytes).saturating_sub(folded_bytes) / 3;
    let mut image_bytes = 0;
    for (kept_bytes, apart) in [(latest_bytes, apart), (0, KeptApart { processes: 0, ..apart })] {
        let trace = Trace::of_file(path, file)?;
        let cut = trace.cut_leaving(kept_bytes);
        let image = rolling::image(&trace, cut, apart, goes_on)?;
        image_bytes = image.len() as u64;
        // A little is left for the file system's rounding.
        if image_bytes <= limit / 4 * 3 && trace.rewrite(cut, image, trace_limit(cap) - cap / 64)?.is_some() {
            return Ok(image_bytes);
        }
    }
    // Events may be smaller than their fold, which then has to wait for more of them.
    if image_bytes <= limit / 4 * 3 && file.metadata()?.len() < due_at(cap, image_bytes) {
        return Ok(image_bytes);
    }
    bail!(
        "its figures and live blocks alone take {}, so recording will stop at the cap; --max-size must be at least \
         four times that",
        units::bytes(image_bytes as i64),
    )
}
