//! An open ELF file, and the bytes of its sections.

use memmap2::Mmap;
use object::{Object, ObjectSection, SectionKind};
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// No real section compresses better than this, so a header that claims more is not given the memory.
const BEST_COMPRESSION: u64 = 1100;

pub struct Elf {
    pub path: PathBuf,
    file: File,
    map: Mmap,
    /// The size and the modification time, in nanoseconds, when it was opened.
    pub stamp: (u64, u64),
}

fn stamp(metadata: &Metadata) -> (u64, u64) {
    let seconds = metadata.mtime() as u64;
    (metadata.len(), seconds.wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec() as u64))
}

impl Elf {
    /// `None` unless it is a readable, regular file. It need not be valid ELF.
    pub fn open(path: &Path) -> Option<Self> {
        // Paths come from traces and binaries, so one may name a device or a pipe.
        path.is_file().then_some(())?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let stamp = stamp(&file.metadata().ok()?);
        // SAFETY: the map is only read, by parsers that check every bound. Linkers and package managers replace a
        // file by a new one, which leaves the map as it is; `was_overwritten` is asked before each later use.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self { path: path.into(), file, map, stamp })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    pub fn was_overwritten(&self) -> bool {
        !self.file.metadata().is_ok_and(|metadata| stamp(&metadata) == self.stamp)
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        self.parse().and_then(|file| file.build_id().ok()?).unwrap_or_default()
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| section(&file, ".debug_info").is_some())
    }
}

fn section<'data, 'file>(file: &'file object::File<'data>, name: &str) -> Option<object::Section<'data, 'file>> {
    let gnu_compressed = || file.section_by_name(&format!(".z{}", name.strip_prefix('.')?));
    let section = file.section_by_name(name).or_else(gnu_compressed)?;
    section.file_range().is_some_and(|(_, size)| size > 0).then_some(section)
}

/// Decompressed if need be. A missing or damaged section is `None`.
pub fn section_data<'data>(file: &object::File<'data>, name: &str) -> Option<Cow<'data, [u8]>> {
    let packed = section(file, name)?.compressed_data().ok()?;
    (packed.uncompressed_size / BEST_COMPRESSION <= packed.data.len() as u64).then(|| packed.decompress().ok())?
}

/// The lowest address of any code.
pub fn code_start(file: &object::File<'_>) -> u64 {
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text || section.name() == Ok(".text"));
    code.map(|section| section.address()).min().unwrap_or(0)
}
