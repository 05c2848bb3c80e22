//! Reads a unit's line table.

use super::sections::DwarfSlice;
use super::units::AddressBatch;
use crate::symbols::demangle::truncated_name;
use gimli::{Range, UnitRef};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

/// A file and a line, as a unit's line table numbers them.
#[derive(Clone, Copy, Default)]
pub struct LinePosition {
    /// An index for [`FileTable::path`].
    pub file: Option<u64>,
    pub line: Option<u32>,
}

impl LinePosition {
    /// Converts DWARF's line number, in which 0 stands for no line.
    pub fn line_number(raw: u64) -> Option<u32> {
        u32::try_from(raw).ok().filter(|&line| line != 0)
    }
}

/// Returns the position of each address, in one pass over the unit's line table.
pub fn find(unit: UnitRef<'_, DwarfSlice<'_>>, batch: AddressBatch<'_>) -> Vec<Option<LinePosition>> {
    let mut found = vec![None; batch.addresses.len()];
    let Some(program) = unit.line_program.clone() else { return found };
    let mut rows = program.rows();
    let mut previous: Option<(u64, LinePosition)> = None;
    let mut discarded = false;
    while let Ok(Some((_, row))) = rows.next_row() {
        match previous {
            None => discarded = !batch.is_code(row.address()),
            Some((begin, place)) if !discarded && begin < row.address() => {
                found[batch.within(Range { begin, end: row.address() })].fill(Some(place));
            }
            Some(_) => {}
        }
        let line = row.line().and_then(|line| LinePosition::line_number(line.get()));
        previous =
            (!row.end_sequence()).then_some((row.address(), LinePosition { file: Some(row.file_index()), line }));
    }
    found
}

/// The paths of a unit's source files, each joined when it is first asked for.
pub struct FileTable<'u, 'a> {
    unit: UnitRef<'u, DwarfSlice<'a>>,
    paths: HashMap<u64, Option<Arc<str>>>,
}

impl<'u, 'a> FileTable<'u, 'a> {
    pub fn new(unit: UnitRef<'u, DwarfSlice<'a>>) -> Self {
        Self { unit, paths: HashMap::new() }
    }

    pub fn path(&mut self, index: u64) -> Option<Arc<str>> {
        self.paths.entry(index).or_insert_with(|| join_path(self.unit, index)).clone()
    }
}

fn join_path(unit: UnitRef<'_, DwarfSlice<'_>>, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index).filter(|_| index != 0 || header.version() >= 5)?;
    // Folder 0 is the compiler's working folder again.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0 || unit.comp_dir.is_none());
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
    let joined: PathBuf = parts.iter().flatten().map(|part| OsStr::from_bytes(part.slice())).collect();
    Some(truncated_name(&joined.components().collect::<PathBuf>().to_string_lossy()))
}
