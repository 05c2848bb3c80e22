//! Turns code addresses into functions, files and lines. `docs/symbols.md` describes where the names come from.

mod allocators;
mod debuginfod;
mod demangle;
mod dwarf;
mod eh_frame;
mod elf;
mod locate;
mod location;
mod origin;
mod plumbing;
mod shorten;
mod sources;
mod stored;
mod symbolizer;
mod symtab;
mod tail_calls;

pub(crate) use allocators::is_system_allocator;
pub use debuginfod::Debuginfod;
pub(crate) use eh_frame::{SectionAt, UnwindTables};
pub(crate) use elf::hex;
pub use locate::SymbolOptions;
pub use location::{Location, ModuleFile, Resolved, Status};
pub(crate) use origin::{is_standard_code, library_name, listed};
pub use plumbing::Plumbing;
pub use shorten::shorten;
pub use symbolizer::Symbolizer;
