//! The dynamic tables of a loaded 64-bit ELF module, read from memory, since its file may have been replaced.
//! Attaching needs them from outside the process and from inside. Nothing here allocates.

use object::LittleEndian;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64};
use std::mem::offset_of;
use std::ops::Range;

type ElfHeader = FileHeader64<LittleEndian>;
type ElfSegment = ProgramHeader64<LittleEndian>;
type ElfDynamic = Dyn64<LittleEndian>;
type ElfSymbol = Sym64<LittleEndian>;
type ElfRelocation = Rela64<LittleEndian>;

/// The [`Segment::kind`] of a segment that is mapped.
pub const PT_LOAD: u32 = elf::PT_LOAD.0;

/// The kinds of relocation that fill a word with a symbol's address. Attaching exists only on x86-64.
const ADDRESS_RELOCATIONS: [elf::RelocationType; 3] =
    [elf::R_X86_64_64, elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT];

/// Reads one ELF structure.
#[inline]
fn read<T: object::Pod>(memory: &impl Memory, address: u64) -> Option<T> {
    let mut bytes = [0; size_of::<ElfHeader>()];
    let bytes = bytes.get_mut(..size_of::<T>())?;
    memory.read(address, bytes)?;
    object::from_bytes(bytes).ok().map(|(value, _)| *value)
}

/// Gives the address of an entry in a table of `T`.
fn entry_at<T>(table: u64, index: u64) -> u64 {
    table.wrapping_add(index.wrapping_mul(size_of::<T>() as u64))
}

/// A process's address space.
pub trait Memory {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    /// Reads a little-endian number of this many bytes.
    #[inline]
    fn number(&self, address: u64, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word[..bytes])?;
        Some(u64::from_le_bytes(word))
    }

    /// Reads the bytes of a C string.
    fn text(&self, address: u64) -> impl Iterator<Item = u8> {
        (address..).map_while(|at| self.number(at, 1).filter(|&byte| byte != 0).map(|byte| byte as u8))
    }
}

pub struct Segment {
    pub kind: u32,
    pub executable: bool,
    pub range: Range<u64>,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    /// The address of the table's word that holds the symbol's address, less the bias.
    pub value_at: u64,
    pub address: u64,
    pub size: u64,
    /// The address of its name.
    pub name: u64,
    /// Whether it is a plain function, and neither data nor chosen at run time.
    pub is_function: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Image {
    pub bias: u64,
    /// The address of its dynamic section, or 0.
    pub dynamic: u64,
    /// Whether the loader writes into its code.
    pub relocates_code: bool,
    headers: u64,
    header_count: u64,
    symbols: u64,
    names: u64,
    versions: u64,
    gnu_hash: u64,
    old_hash: u64,
    /// The start and size of each table.
    relocations: [(u64, u64); 2],
    /// How many at the start of the first name no symbol.
    relative: u64,
}

impl Image {
    /// Reads the module whose program headers are at `headers`.
    pub fn new(memory: &impl Memory, bias: u64, headers: u64, header_count: u64) -> Self {
        let mut image = Self { bias, headers, header_count, ..Self::default() };
        let dynamic = image.segments(memory).find(|it| it.kind == elf::PT_DYNAMIC.0).map_or(0..0, |it| it.range);
        image.dynamic = dynamic.start;
        let placed = image;
        for entry in dynamic.step_by(size_of::<ElfDynamic>()).map_while(|at| read::<ElfDynamic>(memory, at)) {
            let value = entry.d_val.get(LittleEndian);
            // The loader adds the bias only where the section is writable. A module may lie below the address that it was
            // linked for, as gVisor's vDSO does, so the size of the value does not tell.
            let address = || if placed.segment_at(memory, value).is_some() { value } else { value.wrapping_add(bias) };
            match entry.d_tag.get(LittleEndian) {
                elf::DT_NULL => break,
                elf::DT_PLTRELSZ => image.relocations[1].1 = value,
                elf::DT_HASH => image.old_hash = address(),
                elf::DT_STRTAB => image.names = address(),
                elf::DT_SYMTAB => image.symbols = address(),
                elf::DT_RELA => image.relocations[0].0 = address(),
                elf::DT_RELASZ => image.relocations[0].1 = value,
                elf::DT_JMPREL => image.relocations[1].0 = address(),
                elf::DT_GNU_HASH => image.gnu_hash = address(),
                elf::DT_VERSYM => image.versions = address(),
                elf::DT_TEXTREL => image.relocates_code = true,
                elf::DT_FLAGS => image.relocates_code |= value & elf::DF_TEXTREL.0 != 0,
                elf::DT_RELACOUNT => image.relative = value,
                _ => {}
            }
        }
        image
    }

    /// Reads the module whose file is mapped from `start`, if that is a 64-bit ELF file.
    pub fn at(memory: &impl Memory, start: u64) -> Option<Self> {
        let header = read::<ElfHeader>(memory, start)?;
        if header.e_ident.magic != elf::ELFMAG || header.e_ident.class != elf::ELFCLASS64 {
            return None;
        }
        let headers = start.checked_add(header.e_phoff.get(LittleEndian))?;
        let header_count = header.e_phnum.get(LittleEndian).into();
        let unplaced = Self { headers, header_count, ..Self::default() };
        let first = unplaced.program_headers(memory).find(|it| it.p_type.get(LittleEndian) == elf::PT_LOAD)?;
        // The address that the file gives to its own first byte.
        let base = first.p_vaddr.get(LittleEndian).wrapping_sub(first.p_offset.get(LittleEndian));
        Some(Self::new(memory, start.wrapping_sub(base), headers, header_count))
    }

    fn program_headers(self, memory: &impl Memory) -> impl Iterator<Item = ElfSegment> {
        (0..self.header_count).map_while(move |index| read(memory, entry_at::<ElfSegment>(self.headers, index)))
    }

    pub fn segments(self, memory: &impl Memory) -> impl Iterator<Item = Segment> {
        self.program_headers(memory).map(move |header| {
            let start = self.bias.wrapping_add(header.p_vaddr.get(LittleEndian));
            Segment {
                kind: header.p_type.get(LittleEndian).0,
                executable: header.p_flags.get(LittleEndian).contains(elf::PF_X),
                range: start..start.saturating_add(header.p_memsz.get(LittleEndian)),
            }
        })
    }

    pub fn segment_at(self, memory: &impl Memory, address: u64) -> Option<Segment> {
        self.segments(memory).find(|it| it.kind == PT_LOAD && it.range.contains(&address))
    }

    /// Reads a symbol. The result is `None` if the module only refers to it, or keeps it for programs that ask for an
    /// old version.
    fn defined(self, memory: &impl Memory, index: u64) -> Option<Symbol> {
        let at = entry_at::<ElfSymbol>(self.symbols, index);
        let symbol = read::<ElfSymbol>(memory, at)?;
        let value = symbol.st_value.get(LittleEndian);
        let hidden = self.versions != 0
            && memory.number(entry_at::<u16>(self.versions, index), 2)? & u64::from(elf::VERSYM_HIDDEN.0) != 0;
        (symbol.st_shndx.get(LittleEndian) != elf::SHN_UNDEF && value != 0 && !hidden).then_some(Symbol {
            value_at: at + offset_of!(ElfSymbol, st_value) as u64,
            address: self.bias.wrapping_add(value),
            size: symbol.st_size.get(LittleEndian),
            name: self.names + u64::from(symbol.st_name.get(LittleEndian)),
            is_function: symbol.st_type() == elf::STT_FUNC,
        })
    }

    /// Gives the symbols that the hash table has under this hash, or all of them.
    fn listed(self, memory: &impl Memory, hash: Option<u32>) -> impl Iterator<Item = Symbol> {
        let field = |table, position: u64| (table != 0).then(|| memory.number(table + position * 4, 4)).flatten();
        let [count, first, filter_words] = [0, 1, 2].map(|position| field(self.gnu_hash, position).unwrap_or(0));
        let buckets = self.gnu_hash + 16 + filter_words * 8;
        let chosen = hash.and_then(|hash| u64::from(hash).checked_rem(count)).map_or(0..count, |one| one..one + 1);
        let chained = chosen.flat_map(move |bucket| {
            let goes_on = move |index| field(buckets, count + index - first).is_some_and(|link| link & 1 == 0);
            let head = field(buckets, bucket).filter(|&index| index >= first.max(1));
            std::iter::successors(head, move |&index| goes_on(index).then_some(index + 1))
        });
        let in_order = 0..field(self.old_hash, 1).filter(|_| count == 0).unwrap_or(0);
        chained.chain(in_order).filter_map(move |index| self.defined(memory, index))
    }

    pub fn exports(self, memory: &impl Memory) -> impl Iterator<Item = Symbol> {
        self.listed(memory, None)
    }

    pub fn definition(self, memory: &impl Memory, name: &[u8]) -> Option<Symbol> {
        self.listed(memory, Some(elf::gnu_hash(name))).find(|symbol| memory.text(symbol.name).eq(name.iter().copied()))
    }

    /// Gives the address of the name of each symbol that the module takes from others. Some may come twice, and some of
    /// its own may be among them.
    pub fn imports(self, memory: &impl Memory) -> impl Iterator<Item = u64> {
        // They come before those of the hash table. An empty one does not say how many they are, but relocations do.
        let count = (self.gnu_hash != 0).then(|| memory.number(self.gnu_hash + 4, 4)).flatten().unwrap_or(0);
        let listed = (1..count).filter_map(move |index| read(memory, entry_at::<ElfSymbol>(self.symbols, index)));
        let listed = listed.map(move |symbol: ElfSymbol| self.names + u64::from(symbol.st_name.get(LittleEndian)));
        listed.chain((count <= 1).then(|| self.slots(memory)).into_iter().flatten().map(|(_, name)| name))
    }

    pub fn is_loader(self, memory: &impl Memory) -> bool {
        self.definition(memory, b"_rtld_global").is_some()
    }

    pub fn is_c_library(self, memory: &impl Memory) -> bool {
        self.definition(memory, b"gnu_get_libc_version").is_some()
    }

    /// Gives the address of each word that the loader fills with a symbol's address, with the address of that symbol's
    /// name.
    pub fn slots(self, memory: &impl Memory) -> impl Iterator<Item = (u64, u64)> {
        const RELOCATION_BYTES: usize = size_of::<ElfRelocation>();
        let tables = self.relocations.into_iter().zip([self.relative * RELOCATION_BYTES as u64, 0]);
        let entries = tables.flat_map(|((start, size), skip)| (start + skip..start + size).step_by(RELOCATION_BYTES));
        entries.filter_map(move |at| {
            let relocation = read::<ElfRelocation>(memory, at)?;
            if !ADDRESS_RELOCATIONS.contains(&relocation.r_type(LittleEndian, false)) {
                return None;
            }
            let symbol_at = entry_at::<ElfSymbol>(self.symbols, relocation.r_sym(LittleEndian, false).into());
            let name = read::<ElfSymbol>(memory, symbol_at)?.st_name.get(LittleEndian);
            Some((self.bias.wrapping_add(relocation.r_offset.get(LittleEndian)), self.names + u64::from(name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x7f00_0000_0000;

    /// One module's bytes, mapped at [`START`].
    struct Mapped(Vec<u8>);

    impl Memory for Mapped {
        fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
            let at = address.checked_sub(START)? as usize;
            into.copy_from_slice(self.0.get(at..at.checked_add(into.len())?)?);
            Some(())
        }
    }

    #[test]
    fn tables_are_found_wherever_a_module_was_linked_and_whether_or_not_it_was_relocated() {
        for linked_at in [0, 0x40_0000, 0xffff_ffff_ff70_0000_u64] {
            for base in [linked_at, START] {
                let header = |kind: u32, offset, size| [kind.into(), offset, linked_at + offset, 0, size, size, 8];
                let words = [&header(PT_LOAD, 0, 4096)[..], &header(elf::PT_DYNAMIC.0, 112, 32)].concat();
                // A `DT_STRTAB` and the end.
                let words = words.into_iter().chain([5, base + 1000, 0, 0]);
                let memory = Mapped(words.flat_map(u64::to_le_bytes).collect());
                let image = Image::new(&memory, START.wrapping_sub(linked_at), START, 2);
                assert_eq!(image.names, START + 1000, "linked at {linked_at:#x}, table based on {base:#x}");
            }
        }
    }
}
