//! An open ELF file, and the bytes of its sections.

use memmap2::Mmap;
use object::{CompressedData, Object, ObjectSection, SectionKind};
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// No real section compresses better than this, so a header that claims more is not given the memory.
const MAX_COMPRESSION_RATIO: u64 = 1100;

/// A file mapped into memory, to be read as ELF.
pub struct Elf {
    pub path: PathBuf,
    file: File,
    map: Mmap,
    /// The file's size and modification time, in nanoseconds, when it was opened.
    pub size_and_mtime: (u64, u64),
}

fn size_and_mtime(metadata: &Metadata) -> (u64, u64) {
    let seconds = metadata.mtime() as u64;
    (metadata.len(), seconds.wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec() as u64))
}

impl Elf {
    /// Maps a readable, regular file. It need not be valid ELF.
    pub fn open(path: &Path) -> Option<Self> {
        // Paths come from traces and binaries, so one may name a device or a pipe.
        if !path.is_file() {
            return None;
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let size_and_mtime = size_and_mtime(&file.metadata().ok()?);
        // SAFETY: the map is only read, by parsers that check every bound. Linkers and package managers replace a
        // file by a new one, which leaves the map as it is; `was_overwritten` is asked before each later use.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self { path: path.into(), file, map, size_and_mtime })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    /// Whether the file has been written to since it was opened, so that the map can no longer be trusted.
    pub fn was_overwritten(&self) -> bool {
        !self.file.metadata().is_ok_and(|metadata| size_and_mtime(&metadata) == self.size_and_mtime)
    }

    /// The file's build id, which is empty if it has none.
    pub fn build_id(&self) -> &[u8] {
        self.parse().and_then(|file| file.build_id().ok()?).unwrap_or_default()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.parse().is_some_and(|file| section(&file, name).is_some())
    }

    pub fn has_dwarf(&self) -> bool {
        self.has_section(".debug_info")
    }

    /// The small ELF file with only a symbol table that Fedora and its kin embed in stripped binaries.
    pub fn mini_debug_info(&self) -> Option<Vec<u8>> {
        let packed = section_data(&self.parse()?, ".gnu_debugdata")?;
        let mut unpacked = Vec::new();
        lzma_rs::xz_decompress(&mut &*packed, &mut unpacked).ok()?;
        Some(unpacked)
    }

    /// The name and the identity of the file that this one shares DWARF through, in GNU's form or DWARF 5's.
    pub fn supplement_link(&self) -> Option<(&[u8], &[u8])> {
        let standard = || self.debug_sup().filter(|(name, _)| !name.is_empty());
        self.parse()?.gnu_debugaltlink().ok()?.or_else(standard)
    }

    /// Whether this is the file that a [`Self::supplement_link`] with this identity means.
    pub fn is_supplement(&self, identity: &[u8]) -> bool {
        self.build_id() == identity || self.debug_sup() == Some((&[], identity))
    }

    /// The file name and the checksum in `.debug_sup`, where they follow a version and a flag. The name is empty in the
    /// supplement itself.
    fn debug_sup(&self) -> Option<(&[u8], &[u8])> {
        let fields = section(&self.parse()?, ".debug_sup")?.data().ok()?.get(3..)?;
        let (name, rest) = fields.split_at(fields.iter().position(|&byte| byte == 0)?);
        Some((name, rest.get(2..)?.get(..usize::from(*rest.get(1)?))?))
    }
}

fn section<'data, 'file>(file: &'file object::File<'data>, name: &str) -> Option<object::Section<'data, 'file>> {
    let gnu_compressed = || file.section_by_name(&format!(".z{}", name.strip_prefix('.')?));
    let section = file.section_by_name(name).or_else(gnu_compressed)?;
    section.file_range().is_some_and(|(_, size)| size > 0).then_some(section)
}

/// A section's bytes as they are in the file, with the way that they are compressed.
pub fn raw_section<'data>(file: &object::File<'data>, name: &str) -> Option<CompressedData<'data>> {
    let packed = section(file, name)?.compressed_data().ok()?;
    (packed.uncompressed_size / MAX_COMPRESSION_RATIO <= packed.data.len() as u64).then_some(packed)
}

/// A section's bytes, decompressed if need be. A missing or damaged section gives `None`.
pub fn section_data<'data>(file: &object::File<'data>, name: &str) -> Option<Cow<'data, [u8]>> {
    raw_section(file, name)?.decompress().ok()
}

/// A build id in hexadecimal.
pub fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The lowest address of any code.
pub fn code_start(file: &object::File<'_>) -> u64 {
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text || section.name() == Ok(".text"));
    code.map(|section| section.address()).min().unwrap_or(0)
}
