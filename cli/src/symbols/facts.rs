//! What is known about a module besides the locations of its addresses.

use super::elf::Elf;
use super::machine_code::MachineCode;
use object::{Object, ObjectSymbol};
use std::sync::Arc;

/// The function by which a program gives LeakSanitizer its suppressions.
pub const DEFAULT_SUPPRESSIONS: &str = "__lsan_default_suppressions";

/// A longer text is not stored, and counts as unreadable.
const MAX_SUPPRESSIONS_BYTES: usize = 1 << 20;

/// A question about a module. The answer is a list of locations, so a trace stores it as it does an address's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// The functions that were folded into the one at this address, each with its definition.
    Candidates(u64),
    /// The function that the call at this address names.
    Callee(u64),
    /// The text that [`DEFAULT_SUPPRESSIONS`] returns, in the place of a function's name.
    Suppressions,
    /// The start and the end of the function without a symbol around this address, as `1180-11a4`.
    Extent(u64),
    /// The allocators that are built into the module, as the number of their set.
    Allocators,
    /// A function into which an entry point of the allocator with this number has been inlined.
    Inlining(u64),
    /// An entry point of the allocator with this number that the module calls, and that stripping has left no name.
    Nameless(u64),
}

impl Fact {
    const TAG_SHIFT: u32 = 56;

    /// The number that a trace stores in the place of an address. No code has such an address.
    pub fn key(self) -> u64 {
        let (tag, address) = match self {
            Self::Candidates(address) => (0x81, address),
            Self::Callee(address) => (0x82, address),
            Self::Suppressions => (0x83, 0),
            Self::Extent(address) => (0x90, address),
            Self::Allocators => (0xa0, 0),
            Self::Inlining(allocator) => (0xa1, allocator),
            Self::Nameless(allocator) => (0xa2, allocator),
        };
        tag << Self::TAG_SHIFT | address
    }

    pub fn from_key(key: u64) -> Option<Self> {
        let address = key & ((1 << Self::TAG_SHIFT) - 1);
        match key >> Self::TAG_SHIFT {
            0x81 => Some(Self::Candidates(address)),
            0x82 => Some(Self::Callee(address)),
            0x83 => Some(Self::Suppressions),
            0x90 => Some(Self::Extent(address)),
            0xa0 => Some(Self::Allocators),
            0xa1 => Some(Self::Inlining(address)),
            0xa2 => Some(Self::Nameless(address)),
            _ => None,
        }
    }
}

/// The address of [`DEFAULT_SUPPRESSIONS`], if this binary or debug file defines it.
pub fn suppressions_function(elf: &Elf) -> Option<u64> {
    let file = elf.parse()?;
    // A search of the strings is far quicker than a pass over the symbols, and nearly always fails.
    let mentions = |section| {
        let strings = super::elf::section_data(&file, section);
        strings.is_some_and(|strings| memchr::memmem::find(&strings, DEFAULT_SUPPRESSIONS.as_bytes()).is_some())
    };
    if !mentions(".dynstr") && !mentions(".strtab") {
        return None;
    }
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    symbols.find(|symbol| !symbol.is_undefined() && symbol.name() == Ok(DEFAULT_SUPPRESSIONS)).map(|it| it.address())
}

/// The text that the function at `address` returns, if that can be told without running it.
pub fn suppressions_text(binary: &Elf, address: u64) -> Option<Arc<str>> {
    let text = MachineCode::new(binary.parse()?)?.returned_string(address)?;
    (text.len() <= MAX_SUPPRESSIONS_BYTES).then(|| String::from_utf8_lossy(text).into())
}
