//! Function names for the stacks that `TRACK_LOG=2` prints, from the modules' symbol tables.
//!
//! `dladdr` would take the loader's lock, and knows only exported functions.

use crate::cold::Cold;
use crate::sys::descriptors::File;
use crate::sys::stderr::printable;
use crate::unwind::loaded;
use crate::writer::Link;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, SymbolKind};
use rustix::fs::OFlags;
use rustix::mm::{MapFlags, ProtFlags};
use std::collections::BTreeMap;
use track_format::event::{Frame, ModuleId};

/// The size and name of each function, by its address in the file.
type Functions = BTreeMap<u64, (u64, String)>;

#[derive(Default)]
pub struct Symbols(BTreeMap<ModuleId, Functions>);

impl Symbols {
    /// The frame is on the caller's stack, so its module is loaded.
    pub(super) fn describe(&mut self, frame: Frame, link: &Link, cold: &Cold) -> String {
        let Some(module) = loaded::find(frame.address() as usize) else { return format!("{:#x}", frame.address()) };
        let offset = frame.address().wrapping_sub(module.bias() as u64);
        let (path, shown) = match module.name() {
            b"" => (&b"/proc/self/exe"[..], crate::environment::program_name()),
            name => (name, name.to_vec()),
        };
        // By the writer, since the program would see a descriptor that this thread opened.
        let read = || link.call(cold, |_| read_functions(path)).flatten().unwrap_or_default();
        let found = self.0.entry(frame.module()).or_insert_with(read).range(..=offset).next_back();
        let name = found.filter(|(start, (size, _))| offset - **start < *size).map_or("?", |(_, (_, name))| name);
        format!("{name} ({}+{offset:#x})", printable(&shown))
    }
}

fn read_functions(path: &[u8]) -> Option<Functions> {
    let file = File::open(path, OFlags::RDONLY).ok()?;
    let length = rustix::fs::fstat(&file).ok()?.st_size as usize;
    // SAFETY: the kernel picks an unused range, and nothing that `functions_in` returns points into it.
    unsafe {
        let start =
            rustix::mm::mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, &file, 0).ok()?;
        let functions = functions_in(std::slice::from_raw_parts(start.cast(), length));
        let _ = rustix::mm::munmap(start, length);
        functions
    }
}

fn functions_in(bytes: &[u8]) -> Option<Functions> {
    let elf = ElfFile64::<Endianness>::parse(bytes).ok()?;
    let functions = elf.dynamic_symbols().chain(elf.symbols()).filter(|it| it.kind() == SymbolKind::Text);
    Some(functions.filter_map(|it| Some((it.address(), (it.size(), printable(it.name_bytes().ok()?))))).collect())
}
