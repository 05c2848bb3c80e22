//! Reads two things from a binary's x86-64 code, without running it: which imported function a call goes to, and which
//! string a function returns.

use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable};
use object::{Relocation, RelocationTarget};
use std::cell::OnceCell;
use std::collections::HashMap;

const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BOUND_PREFIX: &[u8] = &[0xf2];

/// A binary, addressed as the loader would map it at 0.
pub struct MachineCode<'a> {
    file: object::File<'a>,
    /// The dynamic relocations, by the address that each fills.
    relocations: OnceCell<HashMap<u64, Relocation>>,
}

/// The address that lies `distance` past the instruction of this length.
pub fn relative(address: u64, length: u64, distance: [u8; 4]) -> u64 {
    address.wrapping_add(length).wrapping_add_signed(i32::from_le_bytes(distance).into())
}

impl<'a> MachineCode<'a> {
    /// Gives `None` for another processor's binary.
    pub fn new(file: object::File<'a>) -> Option<Self> {
        (file.architecture() == Architecture::X86_64).then(|| Self { file, relocations: OnceCell::new() })
    }

    /// The bytes from `address` to the end of its segment.
    fn bytes(&self, address: u64) -> Option<&'a [u8]> {
        self.file.segments().find_map(|segment| {
            let offset = usize::try_from(address.checked_sub(segment.address())?).ok()?;
            segment.data().ok()?.get(offset..).filter(|bytes| !bytes.is_empty())
        })
    }

    fn relocation(&self, address: u64) -> Option<&Relocation> {
        self.relocations.get_or_init(|| self.file.dynamic_relocations().into_iter().flatten().collect()).get(&address)
    }

    fn symbol_of(&self, relocation: &Relocation) -> Option<object::Symbol<'a, '_>> {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        self.file.dynamic_symbol_table()?.symbol_by_index(index).ok()
    }

    /// The symbol of the function that the call before `return_address` reaches through the global offset table.
    pub fn imported_callee(&self, return_address: u64) -> Option<&'a [u8]> {
        let call = return_address.checked_sub(6)?;
        let slot = match *self.bytes(call)? {
            [0xff, 0x15, a, b, c, d, ..] => relative(call, 6, [a, b, c, d]),
            [_, 0xe8, a, b, c, d, ..] => self.slot_of_stub(relative(call, 6, [a, b, c, d]))?,
            _ => return None,
        };
        self.symbol_of(self.relocation(slot)?)?.name_bytes().ok()
    }

    /// The slot that a stub of the procedure linkage table jumps through. A wrapper that only jumps to one counts too.
    fn slot_of_stub(&self, mut address: u64) -> Option<u64> {
        const MAX_JUMPS: usize = 3;
        for _ in 0..MAX_JUMPS {
            let whole = self.bytes(address)?;
            let code = whole.strip_prefix(END_BRANCH).unwrap_or(whole);
            let code = code.strip_prefix(BOUND_PREFIX).unwrap_or(code);
            address = address.wrapping_add((whole.len() - code.len()) as u64);
            match *code {
                [0xff, 0x25, a, b, c, d, ..] => return Some(relative(address, 6, [a, b, c, d])),
                [0xe9, a, b, c, d, ..] => address = relative(address, 5, [a, b, c, d]),
                _ => return None,
            }
        }
        None
    }

    /// The value that the pointer at `address` starts with.
    fn pointer(&self, address: u64) -> Option<u64> {
        let Some(relocation) = self.relocation(address) else {
            return Some(u64::from_le_bytes(*self.bytes(address)?.first_chunk()?));
        };
        let base = match self.symbol_of(relocation) {
            Some(symbol) if symbol.is_undefined() => return None,
            Some(symbol) => symbol.address(),
            None => 0,
        };
        Some(base.wrapping_add_signed(relocation.addend()))
    }

    /// The string that the function at `address` returns, if it does nothing else.
    pub fn returned_string(&self, mut address: u64) -> Option<&'a [u8]> {
        let mut result = None;
        loop {
            let (length, value) = match *self.bytes(address)? {
                [0xc3, ..] => break,
                // `push %rbp`, `pop %rbp` and `nop`; `mov %rsp,%rbp`; `endbr64`.
                [0x55 | 0x5d | 0x90, ..] => (1, result),
                [0x48, 0x89, 0xe5, ..] => (3, result),
                [0xf3, 0x0f, 0x1e, 0xfa, ..] => (4, result),
                // `%rax` gets 0, a constant or an address.
                [0x31, 0xc0, ..] => (2, Some(0)),
                [0xb8, a, b, c, d, ..] => (5, Some(u32::from_le_bytes([a, b, c, d]).into())),
                [0x48, 0xb8, a, b, c, d, e, f, g, h, ..] => (10, Some(u64::from_le_bytes([a, b, c, d, e, f, g, h]))),
                [0x48, 0x8d, 0x05, a, b, c, d, ..] => (7, Some(relative(address, 7, [a, b, c, d]))),
                // `%rax` gets the value of a pointer.
                [0x48, 0x8b, 0x05, a, b, c, d, ..] => (7, self.pointer(relative(address, 7, [a, b, c, d]))),
                [0x48, 0x8b, 0x04, 0x25, a, b, c, d, ..] => (8, self.pointer(u32::from_le_bytes([a, b, c, d]).into())),
                [0x48, 0x8b, 0x00, ..] => (3, self.pointer(result?)),
                _ => return None,
            };
            result = value;
            address = address.checked_add(length)?;
        }
        let string = result?;
        if string == 0 {
            return Some(&[]);
        }
        // A buffer that starts as zeroes is filled at run time.
        let is_buffer = |section: object::Section<'_, '_>| {
            section.kind().is_bss()
                && section.name() != Ok(".tbss")
                && string.wrapping_sub(section.address()) < section.size()
        };
        let bytes = self.bytes(string).filter(|_| !self.file.sections().any(is_buffer))?;
        Some(&bytes[..memchr::memchr(0, bytes)?])
    }
}
