//! Converts between locations and the bodies of `SYMBOLS` members.

use super::location::{Location, ModuleFile};
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use track_format::member::MAX_BODY;
use track_format::symbols::{Entry, Place, Symbols};

/// A body is closed once it may be this long. The limits on names and inlining keep one entry under the rest.
const FULL_BODY: usize = MAX_BODY / 16;
const LONGEST_NUMBER: usize = 10;

pub type Entries = Vec<(u64, Vec<Location>)>;

pub fn decode(body: &[u8]) -> Result<(ModuleFile, Entries), track_format::Error> {
    let symbols = Symbols::decode(body)?;
    let texts: Vec<Arc<str>> = symbols.texts.iter().map(|&text| text.into()).collect();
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

pub fn encode<'a>(file: &ModuleFile, entries: impl Iterator<Item = (u64, &'a [Location])>) -> Vec<Vec<u8>> {
    let mut entries = entries.peekable();
    let mut bodies = Vec::new();
    while entries.peek().is_some() {
        let mut table = Table::default();
        while table.length < FULL_BODY
            && let Some((address, locations)) = entries.next()
        {
            table.add(address, locations);
        }
        let symbols = Symbols {
            path: file.path.as_os_str().as_bytes(),
            build_id: &file.build_id,
            file_size: file.file_size,
            modified_ns: file.modified_ns,
            texts: table.texts,
            entries: table.entries,
        };
        bodies.push(symbols.encode());
    }
    bodies
}

#[derive(Default)]
struct Table<'a> {
    texts: Vec<&'a str>,
    numbers: HashMap<&'a str, u32>,
    entries: Vec<Entry>,
    /// No less than the encoded length of the texts and entries.
    length: usize,
}

impl<'a> Table<'a> {
    fn add(&mut self, address: u64, locations: &'a [Location]) {
        let places = locations.iter().map(|location| Place {
            function: self.number(location.function.as_deref()),
            file: self.number(location.file.as_deref()),
            line: location.line.unwrap_or(0),
        });
        let places = places.collect();
        self.entries.push(Entry { address, places });
        self.length += (2 + 3 * locations.len()) * LONGEST_NUMBER;
    }

    fn number(&mut self, text: Option<&'a str>) -> u32 {
        let Some(text) = text else { return 0 };
        *self.numbers.entry(text).or_insert_with(|| {
            self.length += text.len() + LONGEST_NUMBER;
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
        let entries: Entries = (0..200)
            .map(|n| (n, vec![Location { function: Some(format!("{n:50000}").into()), ..Location::default() }]))
            .collect();
        let bodies = encode(&file, entries.iter().map(|(address, locations)| (*address, &locations[..])));
        assert_eq!(bodies.len(), 3);
        let (files, parts): (Vec<_>, Vec<_>) = bodies.iter().map(|body| decode(body).unwrap()).unzip();
        assert_eq!(files, vec![file; 3]);
        assert_eq!(parts.concat(), entries);
    }
}
