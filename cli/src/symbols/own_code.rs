//! What the user says about their own code.

use regex::Regex;

/// The settings that `--own` and `--group-by own` give.
#[derive(Debug, Clone, Default)]
pub(crate) struct OwnCode {
    /// If there are any, the frames that match are the user's own, and no others.
    pub patterns: Vec<Regex>,
    /// Whether stacks are grouped by their innermost own frame, in place of their site.
    pub is_grouping: bool,
}
