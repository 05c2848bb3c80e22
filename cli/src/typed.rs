//! What the readers of hand-edited files share: encodings, stray characters, and errors that name a line and a remedy.

use std::fmt;
use std::path::Path;

/// A mistake on one line of a file.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn in_file(self, path: &Path) -> anyhow::Error {
        anyhow::anyhow!("{}:{self}", path.display())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

/// The text of a file in any usual encoding, with `\n` for every line ending and no invisible marks.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        // What is not UTF-8 is read as Latin-1.
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from),
    };
    // Files that were joined have byte-order marks in the middle.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
}

/// A name as it may be typed, in the spelling of the tables: `Peak-Bytes` is `peak_bytes`.
pub fn plain_name(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', ' '], "_")
}

/// The valid name that was most likely meant: one that shares a stem with it, or else the fewest slips away.
pub fn nearest<'a>(unknown: &str, valid: impl IntoIterator<Item = &'a str>) -> &'a str {
    let remoteness = |name: &&str| {
        let slips = strsim::osa_distance(name, unknown);
        let has_start_of = |one: &str, other: &str| other.get(..4).is_some_and(|start| one.contains(start));
        let overlaps = has_start_of(name, unknown) || has_start_of(unknown, name);
        (slips > 1 && !overlaps, slips)
    };
    valid.into_iter().min_by_key(remoteness).unwrap_or_default()
}

/// As in "unknown key `hep`; the nearest valid one is `heap`".
pub fn unknown<'a>(what: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {what} {}; the nearest valid one is `{}`", quoted(name), nearest(&plain_name(name), valid))
}

/// Short, and with no control characters.
pub fn quoted(text: &str) -> String {
    let spelled = text[..text.floor_char_boundary(60)].escape_debug().to_string();
    format!("`{}`", spelled.replace("\\\"", "\"").replace("\\'", "'"))
}
