//! The functions of a module whose file will not be there when the trace is read.

use crate::base::arch::PAGE;
use crate::base::sys::descriptors::File;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use rustix::fd::BorrowedFd;
use rustix::fs::OFlags;
use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};
use track_format::image::{Image, Memory};
use track_format::note::MAX_TEXT;

crate::base::sys::seccomp::system_calls![SYS_pread64];

struct Function {
    /// Its address in the ELF file.
    start: u64,
    size: u64,
    /// The offset of its name in [`FunctionTable::names`].
    name: usize,
    is_local: bool,
}

/// A module's functions, in the order of their addresses.
#[derive(Default)]
pub struct FunctionTable {
    functions: Vec<Function>,
    /// The names, each followed by a zero.
    names: Vec<u8>,
}

impl FunctionTable {
    /// Reads a file's full symbol table. The result is `None` if it has none, or one of more than `most_bytes`.
    pub fn of_file(file: &File, most_bytes: usize) -> Option<Self> {
        let header = read(file, 0, size_of::<FileHeader64<LE>>() as u64)?;
        let (header, _) = object::from_bytes::<FileHeader64<LE>>(&header).ok()?;
        let count = u64::from(header.e_shnum.get(LE));
        let sections = read(file, header.e_shoff.get(LE), count * size_of::<SectionHeader64<LE>>() as u64)?;
        let sections = object::slice_from_all_bytes::<SectionHeader64<LE>>(&sections).ok()?;
        let symbols = sections.iter().find(|section| section.sh_type.get(LE) == elf::SHT_SYMTAB)?;
        let names = sections.get(symbols.sh_link.get(LE) as usize)?;
        if symbols.sh_size.get(LE).saturating_add(names.sh_size.get(LE)) > most_bytes as u64 {
            return None;
        }
        let contents = |section: &SectionHeader64<LE>| read(file, section.sh_offset.get(LE), section.sh_size.get(LE));
        let mut table = Self { functions: Vec::new(), names: contents(names)? };
        for symbol in object::slice_from_all_bytes::<Sym64<LE>>(&contents(symbols)?).ok()? {
            if symbol.st_type() == elf::STT_FUNC && symbol.st_shndx.get(LE) != elf::SHN_UNDEF {
                table.functions.push(Function {
                    start: symbol.st_value.get(LE),
                    size: symbol.st_size.get(LE),
                    name: symbol.st_name.get(LE) as usize,
                    is_local: symbol.st_bind() == elf::STB_LOCAL,
                });
            }
        }
        table.functions.sort_unstable_by_key(|function| function.start);
        Some(table)
    }

    /// Copies the exported functions of the module that is mapped from `start`, as many as fit in `most_bytes`.
    /// `process` is the process's folder in /proc.
    pub fn of_exports(process: BorrowedFd, start: usize, most_bytes: usize) -> Option<Self> {
        let file = File::open_in(process, b"mem", OFlags::RDONLY).ok()?;
        let memory = CopiedPages { file, pages: RefCell::default() };
        let image = Image::at(&memory, start as u64)?;
        let mut table = Self::default();
        for export in image.exports(&memory).filter(|export| export.is_function) {
            if table.bytes() >= most_bytes {
                break;
            }
            let start = export.address.wrapping_sub(image.bias);
            table.functions.push(Function { start, size: export.size, name: table.names.len(), is_local: false });
            table.names.extend(memory.text(export.name).take(MAX_TEXT).chain([0]));
        }
        table.functions.sort_unstable_by_key(|function| function.start);
        Some(table)
    }

    /// Gives the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(self.functions.as_slice()) + self.names.len()
    }

    /// Gives a number that differs between tables that would name an address differently.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = crate::base::config::hash(&self.names);
        for function in &self.functions {
            hash = (hash ^ function.start ^ function.size << 32).wrapping_mul(0x100_0000_01b3);
        }
        hash
    }

    /// Gives the symbol of the function that holds an address of the file. Of several aliases it is the public one.
    pub fn name_at(&self, address: u64) -> Option<&[u8]> {
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        let start = before.last()?.start;
        let aliases = before.iter().rev().take_while(|function| function.start == start);
        let ranked = aliases.filter(|function| address - start < function.size).filter_map(|function| {
            let name = self.names.get(function.name..)?.split(|byte| b"\0@".contains(byte)).next()?;
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (!name.is_empty()).then_some((function.is_local, underscores, name.len(), name))
        });
        ranked.min().map(|(.., name)| &name[..name.len().min(MAX_TEXT)])
    }
}

/// This process's memory, read through /proc, since another thread may unload the module meanwhile.
struct CopiedPages {
    file: File,
    pages: RefCell<BTreeMap<u64, Vec<u8>>>,
}

impl Memory for CopiedPages {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        const PAGE_BYTES: u64 = PAGE as u64;
        let mut pages = self.pages.borrow_mut();
        for (byte, at) in into.iter_mut().zip(address..u64::MAX) {
            let page = match pages.entry(at / PAGE_BYTES) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(read(&self.file, at - at % PAGE_BYTES, PAGE_BYTES)?),
            };
            *byte = *page.get((at % PAGE_BYTES) as usize)?;
        }
        Some(())
    }
}

fn read(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    (rustix::io::pread(file, &mut bytes, offset) == Ok(bytes.len())).then_some(bytes)
}
