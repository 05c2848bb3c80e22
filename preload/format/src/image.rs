//! The dynamic tables of a loaded 64-bit ELF module, read from memory, since its file may have been replaced.
//! Attaching needs them from outside the process and from inside. Nothing here allocates.

use std::ops::Range;

pub const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const SEGMENT_BYTES: u64 = 56;
const SYMBOL_BYTES: u64 = 24;
const RELOCATION_BYTES: u64 = 24;

/// A process's address space.
pub trait Memory {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    /// A number of this many bytes.
    #[inline]
    fn number(&self, address: u64, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word[..bytes])?;
        Some(u64::from_le_bytes(word))
    }

    /// The bytes of a C string.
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
    /// Where the table has its address, less the bias.
    pub value_at: u64,
    pub address: u64,
    pub size: u64,
    /// Where its name is.
    pub name: u64,
    /// It is a plain function, and neither data nor chosen at run time.
    pub is_function: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Image {
    pub bias: u64,
    /// Where its dynamic section is, or 0.
    pub dynamic: u64,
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
    /// The module whose program headers are at `headers`.
    pub fn new(memory: &impl Memory, bias: u64, headers: u64, header_count: u64) -> Self {
        let mut image = Self { bias, headers, header_count, ..Self::default() };
        let dynamic = image.segments(memory).find(|it| it.kind == PT_DYNAMIC).map_or(0..0, |it| it.range);
        image.dynamic = dynamic.start;
        let entries = dynamic.step_by(16).map_while(|at| Some((memory.number(at, 8)?, memory.number(at + 8, 8)?)));
        for (tag, value) in entries.take_while(|&(tag, _)| tag != 0) {
            // The loader adds the bias where the section is writable.
            let address = if value < bias { value.wrapping_add(bias) } else { value };
            match tag {
                2 => image.relocations[1].1 = value,
                4 => image.old_hash = address,
                5 => image.names = address,
                6 => image.symbols = address,
                7 => image.relocations[0].0 = address,
                8 => image.relocations[0].1 = value,
                23 => image.relocations[1].0 = address,
                0x6fff_fef5 => image.gnu_hash = address,
                0x6fff_fff0 => image.versions = address,
                0x6fff_fff9 => image.relative = value,
                _ => {}
            }
        }
        image
    }

    /// The module whose file is mapped from `start`, if that is a 64-bit ELF file.
    pub fn at(memory: &impl Memory, start: u64) -> Option<Self> {
        (memory.number(start, 5)? == u64::from_le_bytes(*b"\x7fELF\x02\0\0\0")).then_some(())?;
        let (headers, header_count) =
            (start.checked_add(memory.number(start + 32, 8)?)?, memory.number(start + 56, 2)?);
        let first = Self { headers, header_count, ..Self::default() }.segments(memory).find(|it| it.kind == PT_LOAD)?;
        Some(Self::new(memory, start.wrapping_sub(first.range.start & !0xfff), headers, header_count))
    }

    pub fn segments(self, memory: &impl Memory) -> impl Iterator<Item = Segment> {
        (0..self.header_count).map_while(move |position| {
            let mut header = [0; SEGMENT_BYTES as usize];
            memory.read(self.headers + position * SEGMENT_BYTES, &mut header)?;
            let word = |position: usize| u64::from_le_bytes(header.as_chunks().0[position]);
            let start = self.bias.wrapping_add(word(2));
            let range = start..start.saturating_add(word(5));
            Some(Segment { kind: word(0) as u32, executable: word(0) >> 32 & 1 != 0, range })
        })
    }

    pub fn segment_at(self, memory: &impl Memory, address: u64) -> Option<Segment> {
        self.segments(memory).find(|it| it.kind == PT_LOAD && it.range.contains(&address))
    }

    /// `None` if the module only refers to it, or keeps it for programs that ask for an old version.
    fn defined(self, memory: &impl Memory, index: u64) -> Option<Symbol> {
        const FUNCTION: u64 = 2;
        const HIDDEN: u64 = 0x8000;
        let at = self.symbols + index * SYMBOL_BYTES;
        let (head, value) = (memory.number(at, 8)?, memory.number(at + 8, 8)?);
        let hidden = self.versions != 0 && memory.number(self.versions + index * 2, 2)? & HIDDEN != 0;
        (head >> 48 != 0 && value != 0 && !hidden).then_some(Symbol {
            value_at: at + 8,
            address: self.bias.wrapping_add(value),
            size: memory.number(at + 16, 8)?,
            name: self.names + (head & 0xffff_ffff),
            is_function: head >> 32 & 0xf == FUNCTION,
        })
    }

    /// The symbols that the hash table has under this hash, or all of them.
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
        let hash = name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        self.listed(memory, Some(hash)).find(|symbol| memory.text(symbol.name).eq(name.iter().copied()))
    }

    pub fn is_loader(self, memory: &impl Memory) -> bool {
        self.definition(memory, b"_rtld_global").is_some()
    }

    pub fn is_c_library(self, memory: &impl Memory) -> bool {
        self.definition(memory, b"gnu_get_libc_version").is_some()
    }

    /// The words that the loader fills with a symbol's address, each with where that symbol's name is.
    pub fn slots(self, memory: &impl Memory) -> impl Iterator<Item = (u64, u64)> {
        // x86-64's plain address, GLOB_DAT and JUMP_SLOT.
        const KINDS: [u32; 3] = [1, 6, 7];
        let tables = self.relocations.into_iter().zip([self.relative * RELOCATION_BYTES, 0]);
        let entries =
            tables.flat_map(|((start, size), skip)| (start + skip..start + size).step_by(RELOCATION_BYTES as _));
        entries.filter_map(move |at| {
            let info = memory.number(at + 8, 8).filter(|&info| KINDS.contains(&(info as u32)))?;
            let name = memory.number(self.symbols + (info >> 32) * SYMBOL_BYTES, 4)?;
            Some((self.bias.wrapping_add(memory.number(at, 8)?), self.names + name))
        })
    }
}
