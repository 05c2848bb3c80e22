//! The flags that choose what a profile is of, and the way from trace files to that profile.

use super::complain;
use super::follow::release_the_ended;
use super::output::ReplayProgress;
use crate::profile::{GroupBy, Profile, ProfileOptions};
use crate::replay::{MALLOC, Moment, Replay, ReplayOptions, Snapshot, Window};
use crate::suppressions::Suppressions;
use crate::symbols::{Plumbing, SymbolOptions, Symbolizer};
use crate::trace::Trace;
use anyhow::{Result, ensure};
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
    /// Only the stacks with a frame whose function, file or module matches
    #[arg(long, value_name = "REGEX")]
    pub filter: Option<Regex>,
    /// Also treat the functions that match as allocator plumbing, so that their callers are the sites
    #[arg(long, value_name = "REGEX")]
    pub skip: Vec<Regex>,
    /// Treat nothing as plumbing: a site is the innermost frame
    #[arg(long, conflicts_with = "skip")]
    pub no_skip: bool,
    /// Do not count as leaks the blocks that this file's `leak:` lines match, as in LeakSanitizer
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Count as leaks even the blocks that the C, C++ and Rust runtimes keep for good
    #[arg(long)]
    pub no_builtin_suppressions: bool,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Also look for debug files in this folder
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Look for the traced machine's files under this folder
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
}

impl SymbolArgs {
    /// A symbolizer that knows the names stored in the traces.
    pub fn symbolizer(&self, traces: &[Trace]) -> Result<Symbolizer> {
        for folder in self.debug_dir.iter().chain(&self.sysroot) {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        }
        let options = SymbolOptions { debug_dirs: self.debug_dir.clone(), sysroot: self.sysroot.clone() };
        let mut symbolizer = Symbolizer::new(options);
        for trace in traces {
            for body in trace.stored_symbols() {
                // The binaries may still have the names; if they do not, the profile warns.
                if let Err(error) = body.and_then(|body| symbolizer.add_stored(&body)) {
                    complain(&error.context(format!("ignoring some names stored in {}", trace.path().display())));
                }
            }
        }
        Ok(symbolizer)
    }
}

impl Query {
    pub fn replay_options(&self, group_by: GroupBy) -> ReplayOptions {
        ReplayOptions {
            window: Window { since: self.since.clone(), at: self.at.clone() },
            heap: Some(self.heap.clone()),
            process: self.process.clone(),
            by_thread: group_by == GroupBy::Thread,
            without_shapes: false,
        }
    }

    pub fn profile_options(&self, group_by: GroupBy) -> Result<ProfileOptions> {
        let plumbing = if self.no_skip { Plumbing::none() } else { Plumbing::new(self.skip.clone()) };
        let mut suppressions =
            if self.no_builtin_suppressions { Suppressions::none() } else { Suppressions::built_in() };
        self.suppressions.iter().try_for_each(|path| suppressions.add_file(path))?;
        Ok(ProfileOptions { heap: self.heap.clone(), group_by, filter: self.filter.clone(), plumbing, suppressions })
    }

    pub fn profile(&self, paths: &[PathBuf], group_by: GroupBy, with_shapes: bool) -> Result<Profile> {
        let options = self.profile_options(group_by)?;
        let traces = paths.iter().map(|path| Trace::open(path)).collect::<Result<Vec<_>>>()?;
        for (position, path) in paths.iter().enumerate() {
            let is_same = |other: &PathBuf| crate::trace::is_same_file(path.metadata(), other.metadata());
            anyhow::ensure!(!paths[..position].iter().any(is_same), "{} is given twice", path.display());
        }
        let mut symbolizer = self.symbols.symbolizer(&traces)?;
        let snapshot =
            replay(&traces, &ReplayOptions { without_shapes: !with_shapes, ..self.replay_options(group_by) })?;
        Profile::build(&snapshot, &mut symbolizer, &options)
    }
}

/// Replays the traces once, with a progress bar if that takes long.
pub fn replay(traces: &[Trace], options: &ReplayOptions) -> Result<Snapshot> {
    let progress = ReplayProgress::start();
    let mut snapshot = Replay::run(traces, options, &|done, total| progress.update(done, total))?.snapshot();
    release_the_ended(&mut snapshot);
    Ok(snapshot)
}
