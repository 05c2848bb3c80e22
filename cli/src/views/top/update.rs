//! What the view asks of the thread that replays, and what it gets back.

use crate::profile::{Ended, Profile};
use crate::replay::ProcessKey;
use regex::Regex;

/// The heap, the processes and the stacks that the next profile is to cover.
#[derive(Clone, Default)]
pub struct ProfileRequest {
    /// The count of changes, which tells an update that answers this request from an outdated one.
    pub(super) revision: u32,
    pub heap: String,
    /// The process to show, or `None` for all.
    pub process: Option<ProcessKey>,
    pub filter: Option<Regex>,
    /// A number that is raised to ask for counting from now on. `None` counts from the start.
    pub count_from: Option<u32>,
}

impl ProfileRequest {
    /// The same, without the choices that only made sense in the run before.
    pub(crate) fn for_new_run(self) -> Self {
        Self { process: None, count_from: None, ..self }
    }
}

/// A fresh profile, and the request that it answers.
pub struct ProfileUpdate {
    pub profile: Profile,
    pub choice: ProfileRequest,
    /// Each process that can be chosen: its key, its label, how it ended, and whether it was detached.
    pub processes: Vec<(ProcessKey, String, Ended, bool)>,
    pub counted_from_us: Option<u64>,
    pub is_recording: bool,
}
