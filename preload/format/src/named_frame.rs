//! The names of frames that lie in no module: those of interpreted and of generated code.

use serde::{Deserialize, Serialize};

/// The language that a named frame was written in. Variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Language {
    /// That of a runtime which the recorder does not know.
    Other,
    Python,
    JavaScript,
    Java,
}

/// The name of one value among a process's frames. It may come before or after that frame, and the last one holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedFrame<'a> {
    /// The word of a [`Frame`](crate::event::Frame).
    pub frame: u64,
    pub language: Language,
    pub function: &'a [u8],
    /// The source file; empty if it is unknown.
    pub file: &'a [u8],
    /// The line; 0 if it is unknown.
    pub line: u32,
}
