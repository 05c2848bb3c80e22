//! Turns code addresses into functions, files and lines. `docs/symbols.md` describes where the names come from.

mod demangle;
mod dwarf;
mod elf;
mod locate;
mod location;
mod plumbing;
mod shorten;
mod sources;
mod stored;
mod symbolizer;
mod symtab;

pub use locate::SymbolOptions;
pub use location::{Location, ModuleFile, Resolved, Status};
pub use plumbing::Plumbing;
pub use shorten::shorten;
pub use symbolizer::Symbolizer;
