//! The DWARF sections of one file. Those that naming does not use are never decompressed.

use crate::symbols::elf::{self, Elf};
use flate2::{Decompress, FlushDecompress};
use gimli::{Dwarf, DwarfPackage, DwoId, EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object};
use std::convert::Infallible;
use std::ops::Range;

pub type DwarfSlice<'a> = EndianSlice<'a, RunTimeEndian>;

const USED_SECTIONS: &[SectionId] = &[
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

/// A package's index, and the other sections that it is checked against.
const PACKAGE_PARTS: &[SectionId] = &[
    SectionId::DebugCuIndex,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

/// Where a section's readable bytes are.
enum SectionBytes {
    InFile(Range<usize>),
    Decompressed(Vec<u8>),
    /// A zlib stream that lies in the `packed` part of the file, and of whose `length` only the first `bytes` are
    /// inflated.
    Partial {
        packed: Range<usize>,
        length: usize,
        inflater: Box<Decompress>,
        bytes: Vec<u8>,
    },
}

/// A file, with those of its DWARF sections that are needed.
pub struct Sections {
    pub file: Elf,
    endian: RunTimeEndian,
    loaded: Vec<(SectionId, SectionBytes)>,
}

impl Sections {
    /// Loads a binary or a debug file. A compressed `.debug_info`, by far the largest section, starts out empty: see
    /// [`Self::inflate_units`].
    pub fn new(file: Elf) -> Self {
        Self::load(file, &[], |id| Some(id.name()))
    }

    /// Loads a `.dwo` or `.dwp` file.
    pub fn split(file: Elf) -> Self {
        let more = if file.has_section(SectionId::DebugCuIndex.name()) { PACKAGE_PARTS } else { &[] };
        let mut sections = Self::load(file, more, SectionId::dwo_name);
        sections.inflate_units(usize::MAX);
        sections
    }

    fn load(file: Elf, more: &[SectionId], name: fn(SectionId) -> Option<&'static str>) -> Self {
        let Some(object) = file.parse() else {
            return Self { file, endian: RunTimeEndian::Little, loaded: Vec::new() };
        };
        let load = |&id: &SectionId| {
            let section = elf::raw_section(&object, name(id)?)?;
            let start = section.data.as_ptr().addr().checked_sub(file.bytes().as_ptr().addr())?;
            let packed = start..start + section.data.len();
            let length = section.uncompressed_size as usize;
            let bytes = match section.format {
                CompressionFormat::None => SectionBytes::InFile(packed),
                CompressionFormat::Zlib if id == SectionId::DebugInfo => {
                    SectionBytes::Partial { packed, length, inflater: Decompress::new(true).into(), bytes: Vec::new() }
                }
                _ => SectionBytes::Decompressed(section.decompress().ok()?.into_owned()),
            };
            Some((id, bytes))
        };
        let loaded = USED_SECTIONS.iter().chain(more).filter_map(load).collect();
        let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self { file, endian, loaded }
    }

    /// Makes `.debug_info` readable up to `end`, and tells whether that added anything.
    pub fn inflate_units(&mut self, end: usize) -> bool {
        let info = self.loaded.iter_mut().find(|(id, _)| *id == SectionId::DebugInfo);
        let Some((_, SectionBytes::Partial { packed, length, inflater, bytes })) = info else { return false };
        let before = bytes.len();
        let end = end.min(*length);
        if end <= before || bytes.try_reserve_exact(end - before).is_err() {
            return false;
        }
        let rest = self.file.bytes().get(packed.start + inflater.total_in() as usize..packed.end).unwrap_or_default();
        // What was inflated before any damage still holds.
        let _ = inflater.decompress_vec(rest, bytes, FlushDecompress::None);
        bytes.len() > before
    }

    fn reader(&self, id: SectionId) -> DwarfSlice<'_> {
        let bytes = match self.loaded.iter().find(|(loaded, _)| *loaded == id) {
            Some((_, SectionBytes::InFile(range))) => self.file.bytes().get(range.clone()).unwrap_or_default(),
            Some((_, SectionBytes::Decompressed(bytes) | SectionBytes::Partial { bytes, .. })) => bytes,
            None => &[],
        };
        EndianSlice::new(bytes, self.endian)
    }

    pub fn dwarf(&self) -> Dwarf<DwarfSlice<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.reader(id)));
        dwarf
    }

    /// The part of a `.dwp` file that holds the unit `id`, or all of a `.dwo` file.
    pub fn split_dwarf<'a>(&'a self, id: DwoId, parent: &Dwarf<DwarfSlice<'a>>) -> Option<Dwarf<DwarfSlice<'a>>> {
        if self.reader(SectionId::DebugCuIndex).is_empty() {
            let mut dwarf = self.dwarf();
            dwarf.make_dwo(parent);
            return Some(dwarf);
        }
        let empty = EndianSlice::new(&[], self.endian);
        DwarfPackage::load(|id| gimli::Result::Ok(self.reader(id)), empty).ok()?.find_cu(id, parent).ok()?
    }
}
