//! Converts between locations and the bodies of `SYMBOLS` members.

use super::demangle;
use super::location::{Location, ModuleFile};
use crate::parallel;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use track_format::member::MAX_BODY;
use track_format::symbols::{Entry, Place, Symbols};

/// A body is closed once it may be this long. The limits on names and inlining keep one entry under the rest.
const FULL_BODY_BYTES: usize = MAX_BODY / 16;
const MAX_VARINT_BYTES: usize = 10;

/// Addresses, each with its locations.
pub type StoredAddresses = Vec<(u64, Vec<Location>)>;

/// Reads one body.
pub fn decode(body: &[u8]) -> Result<(ModuleFile, StoredAddresses), track_format::Error> {
    let symbols = Symbols::decode(body)?;
    let mut texts: Vec<Arc<str>> = symbols.texts.iter().map(|&text| text.into()).collect();
    if Symbols::is_raw(body) {
        parallel::for_each_with_stack(demangle::STACK_BYTES, vec![&mut texts], |_| 1, |texts| demangle_all(texts));
    }
    let text = |number: u32| texts.get(number.checked_sub(1)? as usize).cloned();
    let entries = symbols.entries.iter().map(|entry| {
        let locations = entry.places.iter().enumerate().map(|(depth, place)| Location {
            function: text(place.function),
            file: text(place.file),
            line: (place.line != 0).then_some(place.line),
            inlined: depth + 1 < entry.places.len(),
        });
        (entry.address, locations.collect())
    });
    Ok((ModuleFile::new(symbols.path, symbols.build_id, symbols.file_size, symbols.modified_ns), entries.collect()))
}

fn demangle_all(symbols: &mut [Arc<str>]) {
    for symbol in symbols {
        *symbol = demangle::display_name(symbol.as_bytes());
    }
}

/// Writes a module's addresses into as many bodies as they need. Each can be read alone.
pub fn encode<'a>(file: &ModuleFile, entries: impl Iterator<Item = (u64, &'a [Location])>) -> Vec<Vec<u8>> {
    let mut entries = entries.peekable();
    let mut bodies = Vec::new();
    while entries.peek().is_some() {
        let mut body = BodyBuilder::default();
        while body.length < FULL_BODY_BYTES
            && let Some((address, locations)) = entries.next()
        {
            body.add(address, locations);
        }
        let symbols = Symbols {
            path: file.path.as_os_str().as_bytes(),
            build_id: &file.build_id,
            file_size: file.file_size,
            modified_ns: file.modified_ns,
            texts: body.texts,
            entries: body.entries,
        };
        bodies.push(symbols.encode());
    }
    bodies
}

/// The texts and entries of a body that is being filled.
#[derive(Default)]
struct BodyBuilder<'a> {
    texts: Vec<&'a str>,
    numbers: HashMap<&'a str, u32>,
    entries: Vec<Entry>,
    /// An upper bound on the encoded length of the texts and entries.
    length: usize,
}

impl<'a> BodyBuilder<'a> {
    fn add(&mut self, address: u64, locations: &'a [Location]) {
        let places = locations.iter().map(|location| Place {
            function: self.number(location.function.as_deref()),
            file: self.number(location.file.as_deref()),
            line: location.line.unwrap_or(0),
        });
        let places = places.collect();
        self.entries.push(Entry { address, places });
        self.length += (2 + 3 * locations.len()) * MAX_VARINT_BYTES;
    }

    /// Interns a text, and returns its number from 1. No text is 0.
    fn number(&mut self, text: Option<&'a str>) -> u32 {
        let Some(text) = text else { return 0 };
        *self.numbers.entry(text).or_insert_with(|| {
            self.length += text.len() + MAX_VARINT_BYTES;
            self.texts.push(text);
            self.texts.len() as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_module_is_split_into_bodies_that_stand_alone() {
        let file = ModuleFile::new(b"/lib/a.so", &[1, 2], 3, 4);
        let entries: StoredAddresses = (0..200)
            .map(|n| (n, vec![Location { function: Some(format!("{n:50000}").into()), ..Location::default() }]))
            .collect();
        let bodies = encode(&file, entries.iter().map(|(address, locations)| (*address, &locations[..])));
        assert_eq!(bodies.len(), 3);
        let (files, parts): (Vec<_>, Vec<_>) = bodies.iter().map(|body| decode(body).unwrap()).unzip();
        assert_eq!(files, vec![file; 3]);
        assert_eq!(parts.concat(), entries);
    }
}
