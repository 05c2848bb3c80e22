//! Reads a unit's line table.

use super::sections::Reader;
use super::units::Batch;
use crate::symbols::demangle::bounded;
use gimli::{Range, UnitRef};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// An index for [`Files::path`].
    pub file: Option<u64>,
    pub line: Option<u32>,
}

impl Place {
    pub fn line_number(raw: u64) -> Option<u32> {
        u32::try_from(raw).ok().filter(|&line| line != 0)
    }
}

pub fn find(unit: UnitRef<'_, Reader<'_>>, batch: Batch<'_>) -> Vec<Option<Place>> {
    let mut found = vec![None; batch.addresses.len()];
    let Some(program) = unit.line_program.clone() else { return found };
    let mut rows = program.rows();
    let mut previous: Option<(u64, Place)> = None;
    let mut discarded = false;
    while let Ok(Some((_, row))) = rows.next_row() {
        match previous {
            None => discarded = !batch.is_code(row.address()),
            Some((begin, place)) if !discarded && begin < row.address() => {
                found[batch.within(Range { begin, end: row.address() })].fill(Some(place));
            }
            Some(_) => {}
        }
        let line = row.line().and_then(|line| Place::line_number(line.get()));
        previous = (!row.end_sequence()).then_some((row.address(), Place { file: Some(row.file_index()), line }));
    }
    found
}

/// The source files of a unit.
pub struct Files<'u, 'a> {
    unit: UnitRef<'u, Reader<'a>>,
    paths: HashMap<u64, Option<Arc<str>>>,
}

impl<'u, 'a> Files<'u, 'a> {
    pub fn new(unit: UnitRef<'u, Reader<'a>>) -> Self {
        Self { unit, paths: HashMap::new() }
    }

    pub fn path(&mut self, index: u64) -> Option<Arc<str>> {
        self.paths.entry(index).or_insert_with(|| join_path(self.unit, index)).clone()
    }
}

fn join_path(unit: UnitRef<'_, Reader<'_>>, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index).filter(|_| index != 0 || header.version() >= 5)?;
    // Folder 0 is the compiler's working folder again.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0 || unit.comp_dir.is_none());
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
    let joined: PathBuf = parts.iter().flatten().map(|part| OsStr::from_bytes(part.slice())).collect();
    Some(bounded(&joined.components().collect::<PathBuf>().to_string_lossy()))
}
