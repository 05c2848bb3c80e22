//! What is asked, and what is answered.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use track_format::note;

/// An executable or a library, as it was when the trace was recorded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleFile {
    pub path: PathBuf,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    pub file_size: u64,
    pub modified_ns: u64,
}

impl ModuleFile {
    pub(super) fn new(path: &[u8], build_id: &[u8], file_size: u64, modified_ns: u64) -> Self {
        Self { path: OsStr::from_bytes(path).into(), build_id: build_id.to_vec(), file_size, modified_ns }
    }

    /// The kernel's own library, which has no file.
    pub(super) fn is_vdso(&self) -> bool {
        ["linux-vdso", "linux-gate", "[vdso]"]
            .iter()
            .any(|name| self.path.as_os_str().as_bytes().starts_with(name.as_bytes()))
    }
}

impl From<&note::Module<'_>> for ModuleFile {
    fn from(module: &note::Module<'_>) -> Self {
        Self::new(module.path, module.build_id, module.file_size, module.modified_ns)
    }
}

/// A place in the source. One address has several when functions were inlined there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// The function was inlined into that of the next location.
    pub inlined: bool,
}

/// How well a module's addresses could be named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Status {
    /// At least one address has a line.
    Lines,
    /// None has a line, and at least one has a function.
    NamesOnly,
    NoSymbols,
    /// Some addresses needed the binary, and it cannot be read.
    Missing,
    /// Some addresses needed the binary, and it is not the one that ran.
    Changed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    pub status: Status,
    /// For each address, at least one location, innermost first.
    pub locations: Vec<Vec<Location>>,
}

/// How much is known about one address, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Detail {
    Nothing,
    Name,
    Line,
    Inlining,
}

impl Detail {
    pub(super) fn of(locations: &[Location]) -> Self {
        match locations {
            [_, _, ..] if locations.iter().any(|location| location.line.is_some()) => Self::Inlining,
            [Location { line: Some(_), .. }] => Self::Line,
            _ if locations.iter().any(|location| location.function.is_some()) => Self::Name,
            _ => Self::Nothing,
        }
    }
}
