//! The body of a [`crate::member::Kind::SYMBOLS`] member: names for addresses in one module, encoded by postcard.
//! The manual's page on the trace format specifies the bytes.

use crate::Error;
use serde::{Deserialize, Serialize};

/// The byte after the last field of a table whose names are not demangled.
const RAW: u8 = 1;

/// The stored symbols of one module. The first four fields repeat those of the [`crate::note::Module`] that the names
/// belong to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbols<'a> {
    pub path: &'a [u8],
    pub build_id: &'a [u8],
    pub file_size: u64,
    pub modified_ns: u64,
    /// Function and file names, numbered from 1.
    #[serde(borrow)]
    pub texts: Vec<&'a str>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The address in the ELF file: a frame's address less the module's bias.
    pub address: u64,
    /// The source locations, innermost first, and at least one. Each but the last was inlined into the next.
    pub places: Vec<Place>,
}

/// A source location. `function` and `file` are numbers of texts. In every field, 0 stands for unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub function: u32,
    pub file: u32,
    pub line: u32,
}

impl<'a> Symbols<'a> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a vector has room for any value")
    }

    /// Encodes a table whose functions are the linker's symbols, which a reader is to demangle.
    pub fn encode_raw(&self) -> Vec<u8> {
        [self.encode(), vec![RAW]].concat()
    }

    /// Tells whether a body is from [`Self::encode_raw`].
    pub fn is_raw(body: &'a [u8]) -> bool {
        body.last() == Some(&RAW) && postcard::take_from_bytes::<Self>(body).is_ok_and(|(_, rest)| rest == [RAW])
    }

    /// Decodes a member's body. Bytes after the last field are ignored, so that a later release can append fields.
    pub fn decode(body: &'a [u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::Malformed("a table of stored symbols");
        let symbols: Self = postcard::from_bytes(body).map_err(|_| MALFORMED)?;
        let in_range = |place: &Place| place.function.max(place.file) as usize <= symbols.texts.len();
        let sound = symbols.entries.iter().all(|entry| !entry.places.is_empty() && entry.places.iter().all(in_range));
        if sound { Ok(symbols) } else { Err(MALFORMED) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Symbols<'static> {
        let places = vec![Place { function: 1, file: 2, line: 300 }, Place { function: 0, file: 0, line: 0 }];
        Symbols {
            path: b"/a",
            build_id: &[0xfe],
            file_size: 5,
            modified_ns: 6,
            texts: vec!["f", "a.c"],
            entries: vec![Entry { address: 0x1000, places }],
        }
    }

    #[test]
    fn the_documented_bytes_round_trip() {
        let bytes = b"\x02/a\x01\xfe\x05\x06\x02\x01f\x03a.c\x01\x80\x20\x02\x01\x02\xac\x02\0\0\0";
        assert_eq!(sample().encode(), bytes);
        assert_eq!(Symbols::decode(bytes), Ok(sample()));
        assert_eq!(Symbols::decode(&[bytes, &b"later"[..]].concat()), Ok(sample()));
        assert_eq!(sample().encode_raw(), [bytes, &b"\x01"[..]].concat());
        assert!(Symbols::is_raw(&sample().encode_raw()) && !Symbols::is_raw(bytes));
    }

    #[test]
    fn cut_or_contradictory_bodies_are_refused() {
        let bytes = sample().encode();
        assert!((0..bytes.len()).all(|length| Symbols::decode(&bytes[..length]).is_err()));
        assert!(Symbols::decode(&Symbols { texts: vec!["f"], ..sample() }.encode()).is_err());
        let entries = vec![Entry { address: 1, places: Vec::new() }];
        assert!(Symbols::decode(&Symbols { entries, ..sample() }.encode()).is_err());
    }
}
