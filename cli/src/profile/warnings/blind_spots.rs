//! Warnings about blocks that passed the recorder by: those of a built-in allocator, or of another namespace.

use super::warning::{Warning, WarningCode, first_few};
use crate::model::heap_kind::MALLOC;
use crate::model::units;
use crate::replay::{ProcessSummary, Snapshot};
use crate::symbols::{ModuleFile, Symbolizer, shorten};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use track_format::blind_spot::Allocators;
use track_format::built_in::{Allocator, Outcome};
use track_format::process::Origin;

const ANNOTATE: &str = "report its blocks with track.h or Rust's `Tracked`";

/// An allocator may free a few blocks of its own, or from before the recording, by its entry points.
const FEW_UNMATCHED_FREES: u64 = 100;
const FEW_UNSEEN_FREES: u64 = 10;

pub(crate) fn blind_spot_warnings(snapshot: &Snapshot, symbolizer: &mut Symbolizer) -> Vec<Warning> {
    // The messages name no process, so that a thousand runs of one program give one.
    let mut messages = BTreeSet::new();
    let is_attached = snapshot.processes.iter().any(|process| process.facts.start.origin == Origin::Attach);
    for process in &snapshot.processes {
        let was_running = is_attached && matches!(process.facts.start.origin, Origin::Attach | Origin::Fork(_));
        let spots = &process.stacks.blind_spots;
        let before = messages.len();
        for (file, &found) in &spots.suspects {
            messages.extend(of_suspect(process, file, found, was_running, symbolizer));
        }
        for ((path, allocator), (outcome, function)) in &spots.outcomes {
            if !spots.suspects.keys().any(|file| file.path == *path) && !is_covered(process, path) {
                messages.extend(not_recorded(path, *allocator, cause(*outcome, function)));
            }
        }
        if messages.len() == before {
            messages.extend(of_unpaired_calls(process));
        }
        messages.extend(spots.namespaces.iter().map(|file| {
            format!(
                "what {file} allocates is not recorded, since dlmopen gave it a C library of its own; \
                 load it with dlopen, where RTLD_DEEPBIND keeps its symbols apart"
            )
        }));
    }
    first_few(WarningCode::Incomplete, messages.into_iter().collect()).collect()
}

/// Whether the module's blocks reach the trace by another way than its entry points.
fn is_covered(process: &ProcessSummary, path: &Path) -> bool {
    let spots = &process.stacks.blind_spots;
    // With no importer at all, a library that does not serve `malloc` is reached in some way that is unknown.
    let has_known_callers = is_behind_hooks(process, path) || is_shared(path) && !spots.importers.is_empty();
    let hides_hooks =
        Path::new(OsStr::from_bytes(&process.facts.start.hiding_allocator)).file_name() == path.file_name();
    spots.annotated.contains(path) || has_known_callers && !hides_hooks && importer(process).is_none()
}

/// Whether the module is an allocator and nothing else, so that all its callers are in other modules.
fn is_shared(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    ["libjemalloc", "libmimalloc", "libtcmalloc"].iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Whether the module is the shared allocator that the hooks forward to. The loader's name for that may be relative.
fn is_behind_hooks(process: &ProcessSummary, path: &Path) -> bool {
    let (start, name) = (&process.facts.start, path.file_name());
    let allocator = Path::new(OsStr::from_bytes(&start.allocator));
    let is_same = allocator == path || allocator.is_relative() && allocator.file_name() == name;
    // After an attach it may be the program itself, whose own calls pass no hook.
    is_same && path.as_os_str().as_bytes() != start.executable
}

/// A module that calls the shared allocator's own interface and does not report those blocks, and one such function.
fn importer(process: &ProcessSummary) -> Option<(&Path, &str)> {
    let spots = &process.stacks.blind_spots;
    let mut importers = spots.importers.iter().filter(|(path, _)| !spots.annotated.contains(*path));
    importers.next().map(|(path, function)| (path.as_path(), function.as_str()))
}

fn of_suspect(
    process: &ProcessSummary,
    file: &ModuleFile,
    found: Option<Allocators>,
    was_running: bool,
    symbolizer: &mut Symbolizer,
) -> Vec<String> {
    let path = &file.path;
    if is_covered(process, path) {
        return Vec::new();
    }
    let Some(found) = found.or_else(|| symbolizer.allocators(file)) else {
        return vec![format!(
            "{} is gone or has changed, so it cannot be known whether an allocator that is built into it went \
             unrecorded; pass a copy with --debug-dir, or next time run `tracker symbolize` while it is there",
            path.display()
        )];
    };
    let outcomes = &process.stacks.blind_spots.outcomes;
    let named = outcomes.keys().filter(|(module, _)| module == path).map(|&(_, allocator)| allocator);
    let message = |allocator| {
        let inlined = symbolizer.inlining_function(file, allocator).map(|function| {
            let function = shorten(&function);
            format!("the compiler has inlined its calls, as in {function}; compile it without -flto, or {ANNOTATE}")
        });
        let cause = inlined.or_else(|| match outcomes.get(&(path.clone(), allocator)) {
            Some((Outcome::Recorded, _)) => {
                symbolizer.nameless_entry(file, allocator).and_then(|_| cause(Outcome::Incomplete, ""))
            }
            Some((outcome, function)) => cause(*outcome, function),
            None if was_running => {
                Some("it was running before the attach; start the program with `tracker run`".into())
            }
            None => Some(format!(
                "the recorder found no names for its functions; run a build that is not stripped, or {ANNOTATE}"
            )),
        });
        match importer(process).filter(|_| is_behind_hooks(process, path) || is_shared(path)) {
            Some((importer, function)) => Some(format!(
                "the calls of {} to {function} and its kin in {} are not recorded: {}",
                importer.display(),
                path.display(),
                cause?
            )),
            None => not_recorded(path, allocator, cause),
        }
    };
    found.iter().chain(named).collect::<BTreeSet<_>>().into_iter().filter_map(message).collect()
}

fn not_recorded(path: &Path, allocator: Allocator, cause: Option<String>) -> Option<String> {
    Some(format!("the {} in {} is not fully recorded: {}", allocator.name(), path.display(), cause?))
}

/// Why an allocator with this outcome is not fully recorded, and the way out.
fn cause(outcome: Outcome, function: &str) -> Option<String> {
    Some(match outcome {
        Outcome::Recorded => return None,
        Outcome::SwitchedOff => "--no-built-in or TRACK_BUILT_IN=0 left it alone; record without that".to_owned(),
        Outcome::AlreadyRunning => {
            format!("a library had started a thread before it could be patched; load that library later, or {ANNOTATE}")
        }
        Outcome::Unmovable => format!("the start of {function} cannot be moved safely; {ANNOTATE}"),
        Outcome::Forbidden => format!("the system does not let its code be changed; allow that, or {ANNOTATE}"),
        Outcome::Incomplete => {
            format!("only some of its functions have names; run a build that is not stripped, or {ANNOTATE}")
        }
        Outcome::FreedUnseen => format!("{function} has freed blocks that still count as live; {ANNOTATE}"),
        _ => "a later release of tracker can tell why".to_owned(),
    })
}

/// Inlined calls, and entry points that have no name, otherwise show only in calls that lack their other half.
fn of_unpaired_calls(process: &ProcessSummary) -> Option<String> {
    let spots = &process.stacks.blind_spots;
    let path = spots.recorded().find(|path| !is_shared(path) && !spots.annotated.contains(*path))?;
    let blocks = |count: u64| units::counted(count as i64, "block");
    let (unmatched, allocations) = (process.facts.unmatched_frees, process.heap(MALLOC)?.totals().allocations as u64);
    let sign = if unmatched > FEW_UNMATCHED_FREES.max(allocations / 1000) {
        format!("it freed {} that it was not seen to allocate", blocks(unmatched))
    } else if spots.unseen_frees > FEW_UNSEEN_FREES {
        format!("it reused {} that it was not seen to free", blocks(spots.unseen_frees))
    } else {
        return None;
    };
    Some(format!(
        "the allocator in {} is not fully recorded: {sign}, so some of its functions are inlined or have no names; \
         run a build that is not stripped and has no -flto, or {ANNOTATE}",
        path.display()
    ))
}
