//! A profile in the formats of other tools, a file for each. Stacks begin at their site, without the plumbing inside it.

pub mod blocks;
pub mod dhat;
pub mod events;
pub mod flamegraph;
pub mod folded;
pub mod heapprofile;
pub mod heaptrack;
pub mod massif;
mod paths;
pub mod pprof;
pub mod speedscope;
mod usage;

use super::escape::printable;
use super::{names, overview};
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{Frame, Profile};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

const NO_STACK: &str = "(no stack)";

/// In full, so that overloads stay apart. Code without a name is called by its module and offset.
fn function_name(frame: &Frame) -> String {
    frame.function.as_deref().map_or_else(|| names::frame(frame).what, str::to_owned)
}

/// What a reader must know to believe the figures, in a few words. `None` if they are exact and complete.
pub fn caveat(profile: &Profile) -> Option<String> {
    let sample_bytes = profile.sample_bytes.filter(|_| profile.errors.is_estimate());
    let is_partial = profile.processes.iter().any(|process| process.attached || process.paused_us.is_some());
    let parts = [
        sample_bytes.map(|bytes| format!("estimated, sampled every {}", units::bytes(bytes as i64))),
        (!profile.complete).then(|| "incomplete".to_owned()),
        is_partial.then(|| "only of blocks allocated while recording".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// For formats with room for comments: the run, what the figures are limited to, and the warnings.
fn remarks(profile: &Profile) -> Vec<String> {
    let run = format!("{} ({})", overview::command(profile), overview::run_facts(profile));
    let caveat = caveat(profile).map(|caveat| format!("The figures are {caveat}"));
    let warnings = profile.warnings.iter().map(|warning| format!("warning: {}", warning.message));
    [run].into_iter().chain(overview::scope(profile)).chain(caveat).chain(warnings).collect()
}

/// For formats with room for one line: the command, and the caveat if there is one.
fn title(profile: &Profile, command: &str) -> String {
    let caveat = caveat(profile).map(|caveat| format!(" [{caveat}]")).unwrap_or_default();
    printable(&format!("{command}{caveat}")).into_owned()
}

/// The figure that a report leads with. Growth may be negative, which no flame graph can draw.
pub fn default_figure(profile: &Profile) -> Figure {
    let mut figures = overview::main_figures(profile).iter().copied();
    figures.find(|figure| !figure.info().signed).unwrap_or(Figure::LiveBytes)
}

/// Writes a JSON array without holding it.
fn write_json_list<T: Serialize>(out: &mut dyn Write, items: impl Iterator<Item = T>) -> io::Result<()> {
    Ok(serde_json::Serializer::new(out).collect_seq(items)?)
}
