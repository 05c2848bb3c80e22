//! The progress bar of a long replay.

use crate::replay::Progress;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const SHOWN_AFTER: Duration = Duration::from_millis(500);

/// Runs a replay. If that takes a while, a terminal shows a bar, which is wiped at the end.
pub fn with_progress_bar<T>(replay: impl FnOnce(Progress) -> T) -> T {
    let started = Instant::now();
    let bar = OnceLock::new();
    let outcome = replay(&|done, total| {
        if started.elapsed() > SHOWN_AFTER && io::stderr().is_terminal() {
            bar.get_or_init(|| new_bar(total)).set_position(done);
        }
    });
    if let Some(bar) = bar.get() {
        bar.finish_and_clear();
    }
    outcome
}

fn new_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("Replaying {bar:40} {percent}%, {eta} left");
    let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::stderr());
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
