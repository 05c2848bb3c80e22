//! Lets a reader go on while `tracker` folds the file under it.
//!
//! A fold moves members, and a reader may need them long after it has found them. Holding the fold up would hold the
//! program up, so the reader works on a copy, which the cap keeps small, and starts afresh after each fold.

use super::contents::{FILE, Trace};
use super::files::{copy_range, fill};
use super::folds::Jump;
use super::locks;
use super::source::{Source, new_spool};
use anyhow::{Context, Result};
use std::fs::File;
use std::path::Path;

impl Trace {
    /// Opens the trace in this file, whatever its name is by now.
    pub(crate) fn of_file(path: &Path, file: &File) -> Result<Self> {
        let mut trace =
            Self { path: path.to_owned(), sources: vec![Source::File(file.try_clone()?)], ..Self::default() };
        trace.refresh()?;
        Ok(trace)
    }

    /// A number that changes when a refresh finds that the file was folded. Nothing from before then holds: not the
    /// processes' numbers, nor their members.
    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    /// Forgets the table of contents if the file was folded, and brings the copy up to date if there is to be one.
    pub(super) fn follow_folds(&mut self) -> Result<()> {
        if let Source::File(file) = &self.sources[FILE]
            && locks::has_folder(file)
        {
            let (file, copy) = (file.try_clone()?, new_spool()?);
            self.sources[FILE] = Source::Mirrored { file, copy };
        }
        let Some(file) = self.file() else { return Ok(()) };
        let is_mirrored = matches!(self.sources[FILE], Source::Mirrored { .. });
        let no_fold = is_mirrored.then(|| locks::keep_from_folding(file));
        let mut head = [0; Jump::LEN as usize];
        fill(file, 0, &mut head)?;
        let generation = Jump::at_start(&head).map_or(0, |jump| jump.generation);
        if let Source::Mirrored { copy, .. } = &self.sources[FILE] {
            let size = file.metadata()?.len();
            let known = if generation == self.generation { self.scanned.min(copy.metadata()?.len()) } else { 0 };
            // The first member holds a count that changes.
            let parts = [0..Jump::LEN.min(size), known..size];
            let copied = parts.into_iter().try_for_each(|part| copy_range(file, part.clone(), copy, part.start));
            copied.and_then(|()| copy.set_len(size)).context("cannot copy it to a temporary file; set TMPDIR")?;
        }
        drop(no_fold);
        if generation != self.generation {
            let (path, mut sources) = (std::mem::take(&mut self.path), std::mem::take(&mut self.sources));
            sources.truncate(FILE + 1);
            *self = Self { path, sources, generation, ..Self::default() };
        }
        Ok(())
    }
}
