//! Reading the names of a module's functions: from its file, from its debug file, or else from its exports.
//!
//! Files are read in pieces. A large program's table, if mapped, would show in its peak RSS.

use crate::base::arch::PAGE;
use crate::base::loader::LoadedModule;
use crate::base::own_memory::OwnMemory;
use crate::base::sys::descriptors::File;
use crate::base::sys::memory::is_readable;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use rustix::fs::{FileType, OFlags};
use std::ffi::CStr;
use track_format::image::Memory;

crate::base::sys::seccomp::system_calls![SYS_newfstatat, SYS_pread64];

const DEBUG_FOLDER: &[u8] = b"/usr/lib/debug";
/// Longer names are passed over.
const LONGEST_NAME: usize = 96;
const SYMBOLS_AT_ONCE: u64 = 1 << 16;
const NAME_BYTES_AT_ONCE: u64 = 16 << 10;
/// The most that is read of a section that should be small.
const SMALL_SECTION_BYTES: u64 = 64 << 10;

type Section = SectionHeader64<LE>;

pub struct Function {
    pub name: String,
    pub address: usize,
    pub size: usize,
    pub is_local: bool,
}

pub struct Symbols {
    pub functions: Vec<Function>,
    /// Whether only the exported functions are known.
    pub is_stripped: bool,
    /// Whether clang compiled any of it. At link time it drops a local function's constant arguments, and keeps its name.
    pub is_by_clang: bool,
}

/// Gives the module's functions whose names are wanted.
pub fn read(module: &LoadedModule, path: &[u8], is_wanted: fn(&str) -> bool) -> Symbols {
    let function = |name: &[u8], address: u64, size: u64, is_local| {
        let name = str::from_utf8(name).ok()?.split('@').next().filter(|name| is_wanted(name))?;
        Some(Function { name: name.to_owned(), address: address as usize, size: size as usize, is_local })
    };
    let in_file = |name: &[u8], symbol: &Sym64<LE>| {
        let address = symbol.st_value.get(LE).wrapping_add(module.bias() as u64);
        function(name, address, symbol.st_size.get(LE), symbol.st_bind() == elf::STB_LOCAL)
    };
    let loaded_from = if module.name().is_empty() { b"/proc/self/exe" } else { module.name() };
    let own = [loaded_from, path].into_iter().filter_map(Elf::open).find(|file| file.is_mapped_as(module));
    let all = own.as_ref().and_then(|file| file.functions(&in_file));
    let all = all.or_else(|| debug_files(module, path, own.as_ref()).find_map(|file| file.functions(&in_file)));

    // SAFETY: the module stays loaded, and the loader reads the same tables.
    let memory = unsafe { OwnMemory::new() };
    let exports = module.image(&memory).exports(&memory).filter(|export| export.is_function);
    let mut name = Vec::new();
    let exports = exports.filter_map(|export| {
        name.clear();
        name.extend(memory.text(export.name).take(LONGEST_NAME));
        function(Some(&name).filter(|name| name.len() < LONGEST_NAME)?, export.address, export.size, false)
    });
    let compilers = own.and_then(|file| file.small_section(c".comment")).unwrap_or_default();
    let is_by_clang = String::from_utf8_lossy(&compilers).contains("clang version");
    // A table that was only thinned may lack even these.
    Symbols { is_stripped: all.is_none(), is_by_clang, functions: all.into_iter().flatten().chain(exports).collect() }
}

/// Opens the files in the usual places that have the module's build id.
fn debug_files(module: &LoadedModule, path: &[u8], own: Option<&Elf>) -> impl Iterator<Item = Elf> {
    let id = module.build_id();
    let mut paths = Vec::new();
    if let Some((first, rest)) = id.split_first() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        paths.push([DEBUG_FOLDER, format!("/.build-id/{first:02x}/{rest}.debug").as_bytes()].concat());
        let folder = &path[..path.iter().rposition(|&byte| byte == b'/').map_or(0, |last| last + 1)];
        if let Some(link) = own.and_then(Elf::debug_link) {
            paths.extend(
                [[folder, b"", &link], [folder, b".debug/", &link], [DEBUG_FOLDER, folder, &link]]
                    .map(|it| it.concat()),
            );
        }
        paths.push([path, b".debug"].concat());
    }
    paths.into_iter().filter_map(|path| Elf::open(&path)).filter(move |file| file.has_build_id(id))
}

struct Elf {
    file: File,
    sections: Vec<Section>,
    /// The position of the section that holds the sections' names.
    names: usize,
}

impl Elf {
    fn open(path: &[u8]) -> Option<Self> {
        // Asked first, since opening a device or a pipe has effects.
        rustix::fs::stat(path).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file())?;
        let mut elf = Self { file: File::open(path, OFlags::NONBLOCK).ok()?, sections: Vec::new(), names: 0 };
        let header = elf.read(0, size_of::<FileHeader64<LE>>() as u64)?;
        let (header, _) = object::from_bytes::<FileHeader64<LE>>(&header).ok()?;
        let bytes = u64::from(header.e_shnum.get(LE)) * size_of::<Section>() as u64;
        elf.sections = object::slice_from_all_bytes(&elf.read(header.e_shoff.get(LE), bytes)?).ok()?.to_vec();
        elf.names = header.e_shstrndx.get(LE).0.into();
        Some(elf)
    }

    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        (rustix::io::pread(&self.file, &mut bytes, offset) == Ok(bytes.len())).then_some(bytes)
    }

    /// Reads up to `most` bytes of a section.
    fn part(&self, section: &Section, start: u64, most: u64) -> Option<Vec<u8>> {
        self.read(section.sh_offset.get(LE).checked_add(start)?, section.sh_size.get(LE).checked_sub(start)?.min(most))
    }

    /// Tells whether the module has this file's headers and build id. Its path may lead to another file by now.
    fn is_mapped_as(&self, module: &LoadedModule) -> bool {
        let (start, headers, id) = (module.range.start, module.program_headers(), module.build_id());
        let bytes = size_of::<FileHeader64<LE>>() + size_of_val(headers);
        // SAFETY: the page was just found readable, and the module stays loaded.
        let mapped = is_readable(start).then(|| unsafe { std::slice::from_raw_parts(start as _, bytes.min(PAGE)) });
        mapped.is_some_and(|mapped: &[u8]| self.read(0, mapped.len() as u64).is_some_and(|read| read == mapped))
            && (id.is_empty() || self.has_build_id(id))
    }

    fn has_build_id(&self, id: &[u8]) -> bool {
        let notes = self.sections.iter().filter(|section| section.sh_type.get(LE) == elf::SHT_NOTE);
        let mut notes = notes.filter_map(|section| self.part(section, 0, SMALL_SECTION_BYTES));
        notes.any(|bytes| bytes.windows(id.len()).any(|window| window == id))
    }

    fn small_section(&self, name: &CStr) -> Option<Vec<u8>> {
        let names = self.part(self.sections.get(self.names)?, 0, SMALL_SECTION_BYTES)?;
        let is_named = |section: &&Section| {
            names.get(section.sh_name.get(LE) as usize..).is_some_and(|it| it.starts_with(name.to_bytes_with_nul()))
        };
        self.part(self.sections.iter().find(is_named)?, 0, SMALL_SECTION_BYTES)
    }

    /// Gives the name of its debug file.
    fn debug_link(&self) -> Option<Vec<u8>> {
        Some(self.small_section(c".gnu_debuglink")?.split(|&byte| byte == 0).next()?.to_vec())
    }

    /// Gives what `keep` makes of each function's name and symbol, or `None` if the file has no full table.
    fn functions(&self, keep: &impl Fn(&[u8], &Sym64<LE>) -> Option<Function>) -> Option<Vec<Function>> {
        const BATCH_BYTES: u64 = SYMBOLS_AT_ONCE * size_of::<Sym64<LE>>() as u64;
        let table = self.sections.iter().find(|section| section.sh_type.get(LE) == elf::SHT_SYMTAB)?;
        let names = self.sections.get(table.sh_link.get(LE) as usize)?;
        let (mut kept, mut window, mut window_start) = (Vec::new(), Vec::new(), 0);
        for start in (0..table.sh_size.get(LE)).step_by(BATCH_BYTES as usize) {
            let batch = self.part(table, start, BATCH_BYTES)?;
            let batch = object::slice_from_all_bytes::<Sym64<LE>>(&batch).ok()?.iter();
            let is_function = |it: &&Sym64<LE>| it.st_type() == elf::STT_FUNC && it.st_shndx.get(LE) != elf::SHN_UNDEF;
            let mut batch: Vec<_> = batch.filter(is_function).collect();
            batch.sort_unstable_by_key(|symbol| symbol.st_name.get(LE));
            for symbol in batch {
                let at = u64::from(symbol.st_name.get(LE));
                let end = (at + LONGEST_NAME as u64).min(names.sh_size.get(LE));
                if at < window_start || end > window_start + window.len() as u64 {
                    (window, window_start) = (self.part(names, at, NAME_BYTES_AT_ONCE)?, at);
                }
                let text = window.get((at - window_start) as usize..(end - window_start) as usize)?;
                if let Ok(name) = CStr::from_bytes_until_nul(text) {
                    kept.extend(keep(name.to_bytes(), symbol));
                }
            }
        }
        Some(kept)
    }
}
