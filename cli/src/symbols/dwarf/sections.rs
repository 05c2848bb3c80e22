//! The DWARF sections of one file. Those that naming does not use are never decompressed.

use crate::symbols::elf::{self, Elf};
use gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use object::Object;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;

pub type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

const USED: &[SectionId] = &[
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

enum Bytes {
    InFile(Range<usize>),
    Decompressed(Vec<u8>),
}

pub struct Sections {
    pub file: Elf,
    endian: RunTimeEndian,
    loaded: Vec<(SectionId, Bytes)>,
}

impl Sections {
    pub fn new(file: Elf) -> Self {
        let Some(object) = file.parse() else {
            return Self { file, endian: RunTimeEndian::Little, loaded: Vec::new() };
        };
        let load = |&id: &SectionId| match elf::section_data(&object, id.name())? {
            Cow::Owned(bytes) => Some((id, Bytes::Decompressed(bytes))),
            Cow::Borrowed(bytes) => {
                let start = bytes.as_ptr().addr().checked_sub(file.bytes().as_ptr().addr())?;
                Some((id, Bytes::InFile(start..start + bytes.len())))
            }
        };
        let loaded = USED.iter().filter_map(load).collect();
        let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self { file, endian, loaded }
    }

    fn reader(&self, id: SectionId) -> Reader<'_> {
        let bytes = match self.loaded.iter().find(|(loaded, _)| *loaded == id) {
            Some((_, Bytes::InFile(range))) => self.file.bytes().get(range.clone()).unwrap_or_default(),
            Some((_, Bytes::Decompressed(bytes))) => bytes,
            None => &[],
        };
        EndianSlice::new(bytes, self.endian)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.reader(id)));
        dwarf
    }
}
