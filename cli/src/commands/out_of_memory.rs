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

/// Shows what the victims held. The group does not name them, and the kernel picks the largest, so they are taken to be
/// the largest processes that were killed. `was_killed` tells whether SIGKILL ended the program, whose pid is given.
pub fn tell(trace: &Path, kills: &OomKills, pid: u32, was_killed: bool) -> Result<()> {
    let mut pipeline = SymbolArgs::default().open(&[trace])?;
    // Unlike the moment `end`, a late time leaves a dead process its blocks while others run on.
    let window = Window { at: Moment::Time(u64::MAX), ..Window::default() };
    let options = ReplayOptions { window, without_shapes: true, ..ReplayOptions::default() };
    let snapshot = with_progress_bar(|progress| pipeline.replay(&options, progress))?;
    let mut victims = snapshot.processes;
    victims.retain(|process| process.facts.ended == Ended::Killed && (was_killed || process.facts.start.pid != pid));
    victims.sort_by_key(|process| Reverse(last_parts(process).total()));
    let limit = kills.limit_bytes.map(|bytes| format!(", which is limited to {},", units::bytes(bytes as i64)));
    let counted = units::counted(kills.count as i64, "out-of-memory kill");
    let cause = format!("The control group {}{} counted {counted}", kills.group.display(), limit.unwrap_or_default());
    if victims.is_empty() && was_killed {
        warn(&format!("the program was killed. {cause}"));
    }
    for victim in victims.into_iter().take(kills.count.min(MOST_VICTIMS) as usize) {
        let parts = last_parts(&victim);
        let heap = if parts[RssPart::Mmap] > parts[RssPart::Malloc] { MMAP } else { MALLOC };
        let alone = Snapshot { processes: vec![victim], ..Snapshot::default() };
        let report = pipeline.profile(&alone, &ProfileOptions { heap: heap.to_owned(), ..ProfileOptions::latest() })?;
        let output = Output::standard_error()?;
        let width = output.width();
        output.write_styled(|out| text::write_out_of_memory(out, &report, &cause, width))?;
    }
    Ok(())
}
