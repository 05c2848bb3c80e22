//! What `tracker run` says when the kernel has killed a process for lack of memory.

use super::flags::symbols::SymbolArgs;
use super::messages::warn;
use super::output::Output;
use super::progress::with_progress_bar;
use crate::model::heap_kind::{MALLOC, MMAP};
use crate::model::rss_parts::{RssPart, RssShares};
use crate::model::units;
use crate::process::launch::OomKills;
use crate::profile::{Ended, Moment, ProfileOptions, Window};
use crate::replay::{ProcessSummary, ReplayOptions, Snapshot};
use crate::views::text;
use anyhow::Result;
use std::cmp::Reverse;
use std::path::Path;

const MOST_VICTIMS: u64 = 3;

fn last_parts(process: &ProcessSummary) -> RssShares {
    process.resident().and_then(|history| history.points.last()).map(|point| point.1).unwrap_or_default()
}

/// Says that the group has counted kills, and shows what the victims held if there is a trace to tell. `was_killed` tells
/// whether SIGKILL ended the program, whose pid is given.
pub fn tell(trace: Option<&Path>, kills: &OomKills, pid: u32, was_killed: bool) -> Result<()> {
    let limit = kills.limit_bytes.map(|bytes| format!(", which is limited to {},", units::bytes(bytes as i64)));
    let counted = units::counted(kills.count as i64, "out-of-memory kill");
    let cause = format!("The control group {}{} counted {counted}", kills.group.display(), limit.unwrap_or_default());
    let spared = (!was_killed).then_some(pid);
    let shown = trace.map_or(Ok(0), |trace| show_victims(trace, kills.count.min(MOST_VICTIMS), spared, &cause));
    if was_killed && !matches!(shown, Ok(1..)) {
        warn(&format!("the program was killed. {cause}"));
    }
    shown.map(drop)
}

/// Shows at most so many victims, and gives their number. The group does not name them, and the kernel picks the largest,
/// so they are taken to be the largest processes that were killed. `spared` is a pid that is known not to be one.
fn show_victims(trace: &Path, most: u64, spared: Option<u32>, cause: &str) -> Result<usize> {
    let mut pipeline = SymbolArgs::default().open(&[trace])?;
    // Unlike the moment `end`, a late time leaves a dead process its blocks while others run on.
    let window = Window { at: Moment::Time(u64::MAX), ..Window::default() };
    let options = ReplayOptions { window, without_shapes: true, ..ReplayOptions::default() };
    let snapshot = with_progress_bar(|progress| pipeline.replay(&options, progress))?;
    let mut victims = snapshot.processes;
    victims.retain(|process| process.facts.ended == Ended::Killed && spared != Some(process.facts.start.pid));
    victims.sort_by_key(|process| Reverse(last_parts(process).total()));
    victims.truncate(most as usize);
    let count = victims.len();
    for victim in victims {
        let parts = last_parts(&victim);
        let heap = if parts[RssPart::Mmap] > parts[RssPart::Malloc] { MMAP } else { MALLOC };
        let alone = Snapshot { processes: vec![victim], ..Snapshot::default() };
        let report = pipeline.profile(&alone, &ProfileOptions { heap: heap.to_owned(), ..ProfileOptions::latest() })?;
        let output = Output::standard_error()?;
        let width = output.width();
        output.write_styled(|out| text::write_out_of_memory(out, &report, cause, width))?;
    }
    Ok(count)
}
