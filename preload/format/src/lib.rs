//! All that the recorder and the reader share. The manual's page on the trace format specifies the bytes.
//!
//! Threads append raw records to [`journal`] chunks. [`merge`] puts them in one order and feeds a [`pack::Packer`],
//! whose output [`member`] frames and compresses. [`unpack`] turns it back into [`event`]s.

#![forbid(unsafe_code)]

mod aliases;
pub mod attach;
pub mod blind_spot;
pub mod built_in;
pub mod child_exit;
mod column_writer;
mod columns;
pub mod control;
mod deflater;
pub mod event;
pub mod extra_note;
pub mod image;
mod intern;
pub mod journal;
pub mod member;
pub mod merge;
pub mod named_frame;
pub mod note;
pub mod pack;
mod positions;
mod predict;
pub mod process;
pub mod python;
pub mod recover;
pub mod resident;
pub mod scan;
pub mod settings;
pub mod shortfall;
pub mod size_cap;
pub mod symbols;
mod table;
pub mod unpack;

use std::fmt;

/// The newest format version. Only the members that folding makes need it, and all others are written in version 1.
pub const VERSION: u16 = 2;

/// The reason why bytes could not be decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Error {
    /// The input ends before the thing that it starts.
    Truncated,
    /// The input is not the start of a payload at all.
    NoMagic,
    /// The input was written by a later release, in this format version.
    NewerVersion(u16),
    Checksum,
    /// The named length or count is past its stated limit.
    PastLimit(&'static str),
    /// The named part contradicts the format.
    Malformed(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => write!(f, "the data ends early"),
            Self::NoMagic => write!(f, "the data is not part of a trace"),
            Self::NewerVersion(found) => {
                write!(f, "the trace has format version {found}, and this release reads up to version {VERSION}")
            }
            Self::Checksum => write!(f, "a checksum does not match"),
            Self::PastLimit(what) => write!(f, "{what} is past the format's limit"),
            Self::Malformed(what) => write!(f, "{what} is malformed"),
        }
    }
}

impl std::error::Error for Error {}
