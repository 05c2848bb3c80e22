//! The names and the remarks that the formats share.

use crate::model::units;
use crate::profile::{Findings, Frame, Profile};
use crate::views::escape::printable;
use crate::views::{names, overview};

pub const NO_STACK: &str = "(no stack)";

/// A function's full name, which keeps overloads apart. Code without a name is called by its module and offset.
pub fn function_name(frame: &Frame) -> String {
    frame.function.as_deref().map_or_else(|| names::frame(frame).what, str::to_owned)
}

/// What a reader must know about the figures, in a few words, or `None` if they are exact and complete.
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

/// The comments of a format that has room for them: the run, what the figures are limited to, and the warnings.
pub fn remarks(profile: &Profile, findings: &Findings) -> Vec<String> {
    let run = format!("{} ({})", overview::command(profile), overview::run_facts(profile));
    let caveat = caveat(profile).map(|caveat| format!("The figures are {caveat}"));
    let warnings = findings.all_warnings(profile).into_iter().map(|warning| format!("warning: {}", warning.message));
    [run].into_iter().chain(overview::scope(profile)).chain(caveat).chain(warnings).collect()
}

/// The title of a format that has room for one line: the command, and the caveat if there is one.
pub fn title(profile: &Profile, command: &str) -> String {
    let caveat = caveat(profile).map(|caveat| format!(" [{caveat}]")).unwrap_or_default();
    printable(&format!("{command}{caveat}")).into_owned()
}
