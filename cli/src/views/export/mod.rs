//! A profile in the formats of other tools, a file for each. Stacks begin at their site, without the plumbing inside it.

pub mod pprof;

use super::{names, outline, units};
use crate::profile::{Frame, Profile};

const NO_STACK: &str = "(no stack)";

/// In full, so that overloads stay apart. Code without a name is called by its module and offset.
fn function_name(frame: &Frame) -> String {
    frame.function.as_deref().map_or_else(|| names::frame(frame).what, str::to_owned)
}

/// What a reader must know to believe the figures, in a few words. `None` if they are exact and complete.
fn caveat(profile: &Profile) -> Option<String> {
    let sampled = profile.sample_bytes.map(|bytes| format!("estimated, sampled every {}", units::bytes(bytes as i64)));
    let parts: Vec<_> = sampled.into_iter().chain((!profile.complete).then(|| "incomplete".to_owned())).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// For formats with room for comments: the run, what the figures are limited to, and the warnings.
fn remarks(profile: &Profile) -> Vec<String> {
    let run = format!("{} ({})", outline::command(profile), outline::run_facts(profile));
    let caveat = caveat(profile).map(|caveat| format!("The figures are {caveat}"));
    let warnings = profile.warnings.iter().map(|warning| format!("warning: {}", warning.message));
    [run].into_iter().chain(outline::scope(profile)).chain(caveat).chain(warnings).collect()
}
