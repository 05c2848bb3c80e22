//! What the trace says of code that may allocate without passing the hooks.

use super::text::lossy_text;
use crate::trace::ModuleFile;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use track_format::blind_spot::{Allocators, BlindSpotNote};
use track_format::built_in::{Allocator, BuiltInNote, Outcome};

/// The notes of one process.
#[derive(Debug, Clone, Default)]
pub(crate) struct BlindSpots {
    /// The modules that may hold an allocator, with what the recorder found in them if it searched.
    pub suspects: BTreeMap<ModuleFile, Option<Allocators>>,
    /// What became of each allocator that the recorder found by name, and the function that this speaks of.
    pub outcomes: BTreeMap<(PathBuf, Allocator), (Outcome, String)>,
    /// The modules that call a shared allocator's own interface, each with one such function.
    pub importers: BTreeMap<PathBuf, String>,
    /// The modules that report their allocator's blocks themselves.
    pub annotated: BTreeSet<PathBuf>,
    /// The files that were loaded into other namespaces.
    pub namespaces: BTreeSet<String>,
    /// How many `malloc` blocks were freed unseen. Only the summary of a process with a recorded allocator has it.
    pub unseen_frees: u64,
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl BlindSpots {
    pub fn note(&mut self, note: BlindSpotNote) {
        match note {
            BlindSpotNote::Suspect { module, found } => {
                let known = self.suspects.entry((&module).into()).or_default();
                *known = known.or(found);
            }
            BlindSpotNote::Imports { path, function } => _ = self.importers.insert(path_of(path), lossy_text(function)),
            BlindSpotNote::Annotates { path } => _ = self.annotated.insert(path_of(path)),
            BlindSpotNote::Namespace { file } => _ = self.namespaces.insert(lossy_text(file)),
            _ => {}
        }
    }

    /// Keeps the first outcome that is not a success.
    pub fn note_outcome(&mut self, note: BuiltInNote) {
        let known = self.outcomes.entry((path_of(note.path), note.allocator));
        let known = known.or_insert((Outcome::Recorded, String::new()));
        if known.0 == Outcome::Recorded {
            *known = (note.outcome, lossy_text(note.function));
        }
    }

    /// Adds the notes of another process.
    pub fn absorb(&mut self, other: &Self) {
        for (module, &found) in &other.suspects {
            let known = self.suspects.entry(module.clone()).or_default();
            *known = known.or(found);
        }
        for (allocator, outcome) in &other.outcomes {
            if self.outcomes.get(allocator).is_none_or(|known| known.0 == Outcome::Recorded) {
                self.outcomes.insert(allocator.clone(), outcome.clone());
            }
        }
        self.importers.extend(other.importers.clone());
        self.annotated.extend(other.annotated.iter().cloned());
        self.namespaces.extend(other.namespaces.iter().cloned());
        // It is judged against a threshold for one process.
        self.unseen_frees = self.unseen_frees.max(other.unseen_frees);
    }

    /// The modules with an allocator whose entry points all lead to the recorder.
    pub fn recorded(&self) -> impl Iterator<Item = &Path> {
        let recorded = self.outcomes.iter().filter(|(_, (outcome, _))| *outcome == Outcome::Recorded);
        recorded.map(|((path, _), _)| path.as_path())
    }
}
