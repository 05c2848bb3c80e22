//! The results of looking up addresses.

pub use crate::trace::ModuleFile;
use std::sync::Arc;

/// A place in the source. One address has several when functions were inlined there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The function's demangled name.
    pub function: Option<Arc<str>>,
    /// The source file's path, as the compiler recorded it.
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
    /// No address has a line, and at least one has a function.
    NamesOnly,
    /// No address has a function.
    NoSymbols,
    /// Some addresses needed the binary, and it cannot be read.
    Missing,
    /// Some addresses needed the binary, and it is not the one that ran.
    Changed,
}

/// The result of looking up a list of addresses in one module.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolved {
    pub status: Status,
    /// For each address, at least one location, innermost first.
    pub locations: Vec<Vec<Location>>,
}

/// How much is known about one address, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DetailLevel {
    Nothing,
    Name,
    Line,
    Inlining,
}

impl DetailLevel {
    pub(super) fn of(locations: &[Location]) -> Self {
        match locations {
            [_, _, ..] if locations.iter().any(|location| location.line.is_some()) => Self::Inlining,
            [Location { line: Some(_), .. }] => Self::Line,
            _ if locations.iter().any(|location| location.function.is_some()) => Self::Name,
            _ => Self::Nothing,
        }
    }
}
