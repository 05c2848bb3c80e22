//! Function names for the stacks that `TRACK_LOG=2` prints, from the modules' symbol tables.
//!
//! `dladdr` would take the loader's lock, and knows only exported functions.

use crate::base::cold::Cold;
use crate::base::inherited::Inherited;
use crate::base::loader;
use crate::base::sys::descriptors::File;
use crate::base::sys::stderr::printable;
use crate::core::events;
use crate::core::recorder::Recorder;
use crate::output::WriterHandle;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, SymbolKind};
use rustix::fs::OFlags;
use rustix::mm::{MapFlags, ProtFlags};
use std::collections::BTreeMap;
use track_format::event::{Frame, ModuleId};

crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_mmap, SYS_munmap];

/// The size and name of each function, by its address in the file.
type Functions = BTreeMap<u64, (u64, String)>;

/// The functions of each module that a logged stack has had a frame in.
static FUNCTIONS: Inherited<BTreeMap<ModuleId, Functions>> = Inherited::new();

/// Gives a frame's function, module and offset. The frame is on the caller's stack, so its module is loaded.
pub(super) fn describe(frame: Frame, writer: &WriterHandle, cold: &Cold) -> String {
    let Some(module) = loader::find(frame.address() as usize) else { return format!("{:#x}", frame.address()) };
    let offset = frame.address().wrapping_sub(module.bias() as u64);
    let (path, shown) = match module.name() {
        b"" => (&b"/proc/self/exe"[..], crate::base::environment::program_name()),
        name => (name, name.to_vec()),
    };
    // By the writer, since the program would see a descriptor that this thread opened.
    let read = || writer.call(cold, |_| read_functions(path)).flatten().unwrap_or_default();
    events::ON_FORK.add(forget_functions);
    FUNCTIONS.with(cold, |modules| {
        let found = modules.entry(frame.module()).or_insert_with(read).range(..=offset).next_back();
        let name = found.filter(|(start, (size, _))| offset - **start < *size).map_or("?", |(_, (_, name))| name);
        format!("{name} ({}+{offset:#x})", printable(&shown))
    })
}

/// Empties the table in a forked child, which numbers its modules anew.
fn forget_functions(_: &'static Recorder, cold: &Cold) {
    // Not dropped: a very long name is in a block that the child does not have.
    FUNCTIONS.with(cold, |modules| std::mem::forget(std::mem::take(modules)));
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
