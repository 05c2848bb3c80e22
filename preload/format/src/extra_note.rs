//! The kinds of note that follow those of [`Note`](crate::note::Note), which is closed.
//!
//! A note's kind is the count of `Note`'s variants plus its variant's position here, so variants are only ever appended.

use crate::blind_spot::BlindSpotNote;
use crate::built_in::BuiltInNote;
use crate::named_frame::NamedFrame;
use crate::note::KNOWN_NOTES;
use crate::python::PythonNote;
use crate::resident::Reading;
use crate::scan::ScanNote;
use postcard::de_flavors::{Flavor, Slice};
use serde::{Deserialize, Serialize};

/// A rare event that the first readers of the format skip. Text and times are as in a `Note`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ExtraNote<'a> {
    /// A part of a scan.
    Scan(#[serde(borrow)] ScanNote<'a>),
    /// The name of a frame that lies in no module.
    NamedFrame(#[serde(borrow)] NamedFrame<'a>),
    /// A frame has no unwind table, so its caller, if it has one, is a guess. Frame 0 stands for all generated code.
    NoUnwindTable { frame: u64 },
    /// A fact about the process's Python interpreter.
    Python(#[serde(borrow)] PythonNote<'a>),
    /// What the recorder did about an allocator in a module.
    BuiltIn(#[serde(borrow)] BuiltInNote<'a>),
    /// Where resident memory lies at the next tick.
    Resident(#[serde(borrow)] Reading<'a>),
    /// Resident memory has reached this new peak since the last tick, and no tick shows it.
    ResidentPeak { kib: u64 },
    /// A fact about code that may allocate without passing the hooks.
    BlindSpot(#[serde(borrow)] BlindSpotNote<'a>),
}

/// The first kind that takes two bytes. The kinds here stay below it.
const LONG_KINDS: u8 = 0x80;

impl<'a> ExtraNote<'a> {
    /// Encodes into `buffer` without allocating, and gives the length; `None` if it does not fit.
    pub fn encode_into(&self, buffer: &mut [u8]) -> Option<usize> {
        let used = postcard::to_slice(self, buffer).ok()?;
        *used.first_mut()? += KNOWN_NOTES as u8;
        Some(used.len())
    }

    pub fn encoded_len(&self) -> usize {
        postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default()).unwrap_or(0)
    }

    /// Decodes a note. The result is `None` for a `Note`, and for anything that this release does not understand.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&kind, fields) = bytes.split_first().filter(|&(&kind, _)| kind < LONG_KINDS)?;
        let input = Renumbered { position: Some(kind.checked_sub(KNOWN_NOTES as u8)?), fields: Slice::new(fields) };
        Self::deserialize(&mut postcard::Deserializer::from_flavor(input)).ok()
    }
}

/// A note's bytes, with its variant's position in the place of its kind.
struct Renumbered<'a> {
    position: Option<u8>,
    fields: Slice<'a>,
}

impl<'a> Flavor<'a> for Renumbered<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    fn pop(&mut self) -> postcard::Result<u8> {
        self.position.take().map_or_else(|| self.fields.pop(), Ok)
    }

    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.fields.try_take_n(count)
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.fields.finalize()
    }
}
