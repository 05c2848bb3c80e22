//! The flags that choose what a profile is of.

use super::symbols::SymbolArgs;
use crate::model::moment::{Moment, Window};
use crate::profile::{GroupBy, ProfileOptions};
use crate::replay::{MALLOC, ReplayOptions};
use crate::suppressions::Suppressions;
use crate::symbols::{AllocatorFrames, SiteRules};
use anyhow::Result;
use regex::Regex;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "What to count")]
pub struct Query {
    /// The heap to report on
    #[arg(long, value_name = "NAME", default_value = MALLOC)]
    pub heap: String,
    /// Only the processes with this pid or program name
    #[arg(long, value_name = "PID|NAME")]
    pub process: Option<String>,
    /// Count from this moment: start, peak, end, a time such as 12.5s, or mark:LABEL
    #[arg(long, value_name = "MOMENT", default_value = "start")]
    pub since: Moment,
    /// Count until this moment, and show what is live then
    #[arg(long, value_name = "MOMENT", default_value = "end")]
    pub at: Moment,
    /// Only the stacks with a frame whose function, file or module matches, or in the function of `app+0x1189`
    #[arg(long, value_name = "REGEX")]
    pub filter: Option<Regex>,
    /// Also treat the functions that match, or that of a frame such as `app+0x1189`, as allocator frames, so that their callers are the sites
    #[arg(long, value_name = "REGEX")]
    pub skip: Vec<Regex>,
    /// Treat nothing as an allocator frame: a site is the innermost frame
    #[arg(long, conflicts_with = "skip")]
    pub no_skip: bool,
    /// Your own code is the frames whose function, file or module matches; without this it is guessed
    #[arg(long, value_name = "REGEX")]
    pub own: Vec<Regex>,
    /// Do not count as leaks the blocks that this file's `leak:` lines match, as in LeakSanitizer
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Count as leaks even the blocks that runtimes keep for good, or that the program itself suppresses
    #[arg(long)]
    pub no_builtin_suppressions: bool,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

impl Query {
    pub fn window(&self) -> Window {
        Window { since: self.since.clone(), at: self.at.clone() }
    }

    pub fn replay_options(&self, group_by: GroupBy) -> ReplayOptions {
        ReplayOptions {
            window: self.window(),
            heap: Some(self.heap.clone()),
            process: self.process.clone(),
            by_thread: group_by == GroupBy::Thread,
            without_shapes: false,
        }
    }

    pub fn profile_options(&self, group_by: GroupBy) -> Result<ProfileOptions> {
        let plumbing = if self.no_skip { AllocatorFrames::none() } else { AllocatorFrames::new(self.skip.clone()) };
        let mut plumbing = plumbing.with_rules(SiteRules::LATEST);
        plumbing.own.patterns.clone_from(&self.own);
        let mut suppressions =
            if self.no_builtin_suppressions { Suppressions::none() } else { Suppressions::built_in() };
        for path in &self.suppressions {
            suppressions.add_file(path)?;
        }
        Ok(ProfileOptions { heap: self.heap.clone(), group_by, filter: self.filter.clone(), plumbing, suppressions })
    }
}
