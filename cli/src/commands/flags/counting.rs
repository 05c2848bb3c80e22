//! What `diff`, `check` and `baseline` read: a trace, perhaps at a moment, or a baseline.

use super::query::Query;
use crate::analyses::harness::HarnessStacks;
use crate::commands::progress::with_progress_bar;
use crate::comparison::{RunSpan, SpanSummary, Summary, baseline};
use crate::model::moment::Moment;
use crate::pipeline::{HeapUsers, Pipeline};
use crate::profile::GroupBy;
use crate::replay::{MALLOC, ReplayOptions, Snapshot};
use crate::symbols::SiteRules;
use crate::trace::{self, Trace};
use crate::views::escape::shell_word;
use anyhow::{Context, Result, anyhow};
use hashbrown::HashSet;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

const DEFAULT_CALLERS: usize = 8;
/// Up to this many heaps are each profiled in the whole run, whose other stacks help to tell files and functions apart.
const FEW_HEAPS: usize = 16;

/// The flags that decide what a summary holds.
#[derive(clap::Args)]
pub struct Counting {
    /// The most callers to keep of a path; 0 keeps every path whole
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CALLERS)]
    callers: usize,
    #[command(flatten)]
    pub query: Query,
}

/// `FILE` or `FILE@MOMENT`.
pub struct Input {
    pub path: PathBuf,
    pub span: RunSpan,
}

/// An input, once its first bytes have told what it is.
pub enum Opened {
    Trace(Box<Pipeline>),
    Baseline(Summary),
}

impl Opened {
    /// The rules that chose its sites, if they are chosen already.
    pub fn rules(&self) -> Option<SiteRules> {
        if let Self::Baseline(summary) = self { Some(summary.rules) } else { None }
    }
}

impl Counting {
    /// Splits `FILE@MOMENT`. A file whose own name has an `@` is taken as it is.
    pub fn input(&self, argument: &Path) -> Result<Input> {
        let span = RunSpan { process: self.query.process.clone(), window: self.query.window() };
        let mut input = Input { path: argument.to_owned(), span };
        let bytes = argument.as_os_str().as_bytes();
        let before = |at: usize| Path::new(OsStr::from_bytes(&bytes[..at]));
        let split = memchr::memrchr_iter(b'@', bytes).find(|&at| before(at).exists() && !before(at).is_dir());
        if let Some(at) = split.filter(|_| !argument.exists()) {
            let moment = String::from_utf8_lossy(&bytes[at + 1..]).parse();
            input.span.window.at = moment.map_err(|why| anyhow!("{}: {why}", argument.display()))?;
            input.path = before(at).to_owned();
        }
        Ok(input)
    }

    pub fn open(&self, path: &Path) -> Result<Opened> {
        let mut bytes = Vec::new();
        let mut copy = None;
        // What cannot be read is left to the reader of traces to explain.
        if let Ok(mut file) = File::open(path)
            && Read::by_ref(&mut file).take(4096).read_to_end(&mut bytes).is_ok()
        {
            let unreadable = || format!("cannot read {}", path.display());
            if baseline::is_baseline(&bytes) {
                file.read_to_end(&mut bytes).with_context(unreadable)?;
                return baseline::parse(&bytes).map(Opened::Baseline).map_err(|fault| fault.in_file(path));
            }
            // A pipe can be read only once.
            if file.metadata()?.file_type().is_fifo() {
                let copy = copy.insert(tempfile::NamedTempFile::new()?);
                copy.write_all(&bytes)?;
                if trace::may_begin_with(&bytes) {
                    io::copy(&mut file, copy).with_context(unreadable)?;
                }
            }
        }
        let trace = match &copy {
            Some(copy) => Trace::open(copy.path()).with_context(|| format!("in what came from {}", path.display()))?,
            None => Trace::open(path)?,
        };
        Ok(Opened::Trace(Box::new(self.query.symbols.adopt(trace)?)))
    }

    /// Summarizes every heap in each span of a trace. A baseline is a summary already.
    pub fn summarize(&self, opened: &mut Opened, spans: &[RunSpan], rules: SiteRules) -> Result<Summary> {
        let pipeline = match opened {
            Opened::Baseline(summary) => return Ok(summary.clone()),
            Opened::Trace(pipeline) => pipeline,
        };
        // A summary's sites are functions, and what one retains is not the sum of its lines.
        let mut options = self.query.profile_options(GroupBy::Function)?.with_rules(rules);
        let suppressions = options.suppressions.fingerprint();
        let mut summary = Summary { runs: 1, rules, options: self.options(), suppressions, ..Summary::default() };
        for span in spans {
            let mut snapshot = replay(pipeline, span, None)?;
            let mut part = SpanSummary { span: span.clone(), ..SpanSummary::default() };
            MALLOC.clone_into(&mut options.heap);
            let mut of_malloc = Some(pipeline.profile(&snapshot, &options)?);
            let spares_harness = rules >= SiteRules::Second && !self.query.no_skip;
            if of_malloc.take_if(|profile| spares_harness && HarnessStacks::may_be_in(&profile.tree)).is_some() {
                let replay = replay_options(span, None);
                let name = with_progress_bar(|it| pipeline.leave_out_harness(&mut snapshot, &replay, &options, it))?;
                part.harness = name.map(str::to_owned);
            }
            let heaps = snapshot.processes.iter().flat_map(|process| &process.heaps).map(|heap| &heap.name);
            let mut heaps = Vec::from_iter(heaps.collect::<HashSet<_>>());
            // Each heap has a peak of its own.
            let is_of_peak = [&span.window.since, &span.window.at].contains(&&Moment::Peak);
            let users = (heaps.len() > FEW_HEAPS && !is_of_peak).then(|| HeapUsers::of(&snapshot));
            heaps.sort_by_key(|&heap| (users.is_some() && heap != MALLOC, heap));
            let callers = if self.callers == 0 { usize::MAX } else { self.callers };
            for heap in heaps {
                options.heap.clone_from(heap);
                if let Some(users) = users.as_ref().filter(|_| heap != MALLOC) {
                    part.add_narrowed(pipeline.profile(&users.narrowed_to(heap), &options)?, callers);
                    continue;
                }
                let own = (is_of_peak && heap != MALLOC).then(|| replay(pipeline, span, Some(heap))).transpose()?;
                let profile = match of_malloc.take_if(|_| heap == MALLOC) {
                    Some(profile) => profile,
                    None => pipeline.profile(own.as_ref().unwrap_or(&snapshot), &options)?,
                };
                summary.sample_bytes = profile.sample_bytes;
                part.add(&profile, callers);
            }
            summary.spans.push(part);
        }
        Ok(summary)
    }

    /// Leaves a summary as a baseline would have it.
    pub fn abridge(&self, summary: &mut Summary) {
        summary.blur_small_rss();
        if self.callers != 0 {
            summary.abridge();
        }
    }

    /// The flags that change what is counted, as a baseline records them.
    pub fn options(&self) -> Vec<String> {
        let query = &self.query;
        let patterns = query.filter.iter().map(|pattern| ("--filter", pattern));
        let patterns = patterns.chain(query.skip.iter().map(|pattern| ("--skip", pattern)));
        let switches = [(query.no_skip, "--no-skip"), (query.no_builtin_suppressions, "--no-builtin-suppressions")];
        let patterns = patterns.map(|(flag, pattern)| format!("{flag} {}", shell_word(pattern.as_str())));
        let switches = switches.into_iter().filter(|switch| switch.0).map(|switch| switch.1.to_owned());
        Vec::from_iter(patterns.chain(switches).collect::<BTreeSet<_>>())
    }
}

/// The options for one span. The moment `peak` is that of `heap`.
fn replay_options(span: &RunSpan, heap: Option<&str>) -> ReplayOptions {
    let RunSpan { process, window } = span.clone();
    let heap = heap.map(str::to_owned);
    ReplayOptions { process, window, heap, without_shapes: true, ..ReplayOptions::default() }
}

fn replay(pipeline: &Pipeline, span: &RunSpan, heap: Option<&str>) -> Result<Snapshot> {
    with_progress_bar(|progress| pipeline.replay(&replay_options(span, heap), progress))
        .with_context(|| format!("in {}", pipeline.traces()[0].path().display()))
}
