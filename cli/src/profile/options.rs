//! What a caller asks of a profile.

use super::grouping::GroupBy;
use super::tree::Frame;
use crate::model::heap_kind::MALLOC;
use crate::suppressions::Suppressions;
use crate::symbols::{AllocatorFrames, SiteRules, fortran};
use regex::Regex;

pub struct ProfileOptions {
    pub heap: String,
    /// [`GroupBy::Thread`] needs a replay that kept threads apart.
    pub group_by: GroupBy,
    /// Keeps only the stacks with a frame whose function, file or module matches.
    pub filter: Option<Regex>,
    pub plumbing: AllocatorFrames,
    pub suppressions: Suppressions,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self {
            heap: MALLOC.to_owned(),
            group_by: GroupBy::Site,
            filter: None,
            plumbing: AllocatorFrames::new(Vec::new()),
            suppressions: Suppressions::built_in(),
        }
    }
}

impl ProfileOptions {
    /// The defaults of the command. Those of [`Default`] keep to [`SiteRules::First`].
    pub fn latest() -> Self {
        Self::default().with_rules(SiteRules::LATEST)
    }

    pub(crate) fn with_rules(mut self, rules: SiteRules) -> Self {
        self.suppressions.is_first_edition = rules == SiteRules::First;
        Self { plumbing: self.plumbing.with_rules(rules), ..self }
    }
}

pub(crate) fn frame_matches(filter: &Regex, frame: &Frame) -> bool {
    let module = frame.module.as_ref().map(|module| module.path.to_string_lossy());
    let linked = frame.function.as_deref().and_then(|name| fortran::linker_name(name, frame.file.as_deref()));
    [frame.function.as_deref(), linked.as_deref(), frame.file.as_deref(), module.as_deref()]
        .into_iter()
        .flatten()
        .any(|text| filter.is_match(text))
}
