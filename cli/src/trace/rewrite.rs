//! Replaces a trace's older members in place, by steps after each of which the file is a whole trace.
//!
//! The file stays the same, since its processes hold locks on it and may be unable to open another.

use super::contents::Trace;
use super::files::{copy_range, fill};
use super::folds::Jump;
use super::image::Cut;
use super::locks;
use anyhow::{Context, Result};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use track_format::process::RunId;
use track_format::shortfall::{self, COUNT_OFFSET};

/// A kill cannot tear a write that lies within this many aligned bytes.
const SECTOR: u64 = 512;

#[derive(Debug)]
pub(crate) enum Step {
    Write(u64, Vec<u8>),
    Copy(Range<u64>, u64),
    /// Replaces the first member.
    Begin(Vec<u8>),
    SetLength(u64),
    /// Keeps a power failure from changing the order of steps.
    Sync,
}

impl Step {
    pub fn apply(&self, file: &File) -> io::Result<()> {
        match self {
            Self::Write(offset, bytes) => file.write_all_at(bytes, *offset),
            Self::Copy(from, to) => copy_range(file, from.clone(), file, *to),
            Self::Begin(member) => {
                let (_count_is_fixed, mut old, mut new) =
                    (locks::hold_count(file), [0; COUNT_OFFSET + 1], member.clone());
                fill(file, 0, &mut old)?;
                new[COUNT_OFFSET] = shortfall::with_count(new[COUNT_OFFSET], shortfall::count(&old).unwrap_or(0));
                file.write_all_at(&new, 0)
            }
            Self::SetLength(length) => file.set_len(*length),
            Self::Sync => file.sync_data(),
        }
    }
}

/// The steps that put an image in the place of the members before a cut.
pub(crate) struct Rewrite {
    /// These only add to the file's end what readers pass over.
    pub staging: Vec<Step>,
    pub moving: Vec<Step>,
    /// The most that the file takes meanwhile, and what it takes in the end.
    pub most_bytes: u64,
    pub final_bytes: u64,
}

impl Rewrite {
    fn new(run: RunId, generation: u64, image: Vec<u8>, kept: Range<u64>) -> Self {
        let jump = |generation, target| Jump { generation, target }.member(run);
        let (size, image_bytes) = (kept.end, image.len() as u64);
        // The last of these is overwritten, which must not be torn.
        let jumps = if size % SECTOR + Jump::LEN > SECTOR { 2 } else { 1 };
        let start = size + jumps * Jump::LEN;
        let end = start + image_bytes + (kept.end - kept.start);
        let final_bytes = Jump::LEN + end - start;
        let staging = vec![
            Step::Write(size, jump(0, 0).repeat(jumps as usize)),
            Step::SetLength(end),
            Step::Write(start - Jump::LEN, jump(0, end)),
            Step::Write(start, image),
            Step::Copy(kept, start + image_bytes),
            Step::Sync,
        ];
        let moving = vec![
            Step::Begin(jump(generation.wrapping_add(1), start)),
            Step::Sync,
            Step::Copy(start..end, Jump::LEN),
            // Should this be the last step, later members will come at the old end.
            Step::Write(final_bytes, jump(0, end)),
            Step::Sync,
            Step::Begin(jump(generation.wrapping_add(2), 0)),
            Step::Sync,
            Step::SetLength(final_bytes),
        ];
        Self { staging, moving, most_bytes: end, final_bytes }
    }
}

impl Trace {
    /// Opens the file for rewriting. Its recorders wait for folds, and do not stop at their cap, until that is closed.
    pub(crate) fn become_folder(&self) -> Result<File> {
        let file = self.reopen_as(OpenOptions::new().read(true).write(true))?;
        locks::announce_folder(&file).context("its file system has no locks")?;
        Ok(file)
    }

    /// Plans a rewrite of the file at this size. `None` if that would not make it smaller.
    pub(crate) fn plan_rewrite(&self, cut: Cut, image: Vec<u8>, size: u64) -> Result<Option<Rewrite>> {
        anyhow::ensure!(size >= self.scanned, "it has been truncated");
        let rewrite = Rewrite::new(self.first_run()?, self.generation, image, cut.0.min(size)..size);
        Ok(Some(rewrite).filter(|rewrite| rewrite.final_bytes + Jump::LEN <= size))
    }

    /// Puts an image in the place of the members before a cut, if the file shrinks by that and takes at most
    /// `most_bytes` meanwhile. Gives its new size. The trace must be of a file from [`Self::become_folder`].
    pub(crate) fn rewrite(self, cut: Cut, image: Vec<u8>, most_bytes: u64) -> Result<Option<u64>> {
        let file = self.file().context("it is not a regular file")?;
        // Most of the waiting for the disk is over before the recorders have to wait too.
        file.sync_data()?;
        let _no_appends = locks::keep_from_appending(file).context("a stopped process is keeping it locked")?;
        let size = file.metadata()?.len();
        let most_bytes = most_bytes.min(super::append::file_size_limit());
        let Some(rewrite) = self.plan_rewrite(cut, image, size)?.filter(|it| it.most_bytes <= most_bytes) else {
            return Ok(None);
        };
        if let Err(error) = rewrite.staging.iter().try_for_each(|step| step.apply(file)) {
            file.set_len(size)?;
            return Err(error.into());
        }
        rewrite.moving.iter().try_for_each(|step| step.apply(file))?;
        Ok(Some(rewrite.final_bytes))
    }
}
