//! Turns code addresses into functions, files and lines.
//!
//! A [`Symbolizer`] takes addresses in a [`ModuleFile`], and gives one [`Location`] for each, or several where functions
//! were inlined. It prefers names stored in the trace, then DWARF, then symbol tables. [`AllocatorFrames`] tells which
//! locations only pass an allocation on, and [`shorten()`] cuts a name down for display.

mod allocator_frames;
mod allocators;
mod alternatives;
mod built_in;
mod constraints;
mod crates;
mod debuginfod;
mod demangle;
mod dwarf;
mod eh_frame;
mod elf;
pub(crate) mod excerpts;
mod facts;
mod folded;
pub(crate) mod fortran;
mod libraries;
mod locate;
mod location;
mod machine_code;
mod offset_pattern;
mod origin;
mod own_code;
pub(crate) mod runtimes;
mod shorten;
mod site_rules;
mod sources;
mod stored;
mod symbolizer;
mod symtab;
mod tail_calls;

pub use allocator_frames::AllocatorFrames;
pub(crate) use allocator_frames::is_runtime_library;
pub(crate) use allocators::{is_allocator_library, is_system_allocator};
pub(crate) use alternatives::alternatives;
pub(crate) use crates::{crate_of_source, crates_of_function};
pub use debuginfod::Debuginfod;
pub(crate) use eh_frame::{SectionAt, UnwindTables};
pub(crate) use elf::hex;
pub(crate) use facts::DEFAULT_SUPPRESSIONS;
pub(crate) use folded::locations as folded_locations;
pub use locate::SymbolOptions;
pub use location::{Location, ModuleFile, Resolved, Status};
pub(crate) use offset_pattern::{OffsetPattern, exactly, offset_name, offset_pattern};
pub(crate) use origin::{is_standard_code, is_standard_crate, library_name, listed};
pub use shorten::shorten;
pub use site_rules::SiteRules;
pub use symbolizer::Symbolizer;
pub(crate) use symbolizer::data::DataAddress;

#[doc(hidden)]
pub use crate::aliases::symbols::*;
