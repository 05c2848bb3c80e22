//! What the readers of hand-edited files share: decoding, and errors that name a line and a fix.

use std::fmt;
use std::path::Path;

/// A mistake on one line of a file.
#[derive(Debug)]
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    /// The error as the user sees it: `path:line: message`.
    pub fn in_file(self, path: &Path) -> anyhow::Error {
        anyhow::anyhow!("{}:{self}", path.display())
    }
}

impl fmt::Display for LineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

/// The text of a file, with `\n` for every line ending and no invisible marks.
///
/// The file is UTF-8 unless a byte-order mark says that it is UTF-16. Bytes that do not decode become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined have byte-order marks in the middle.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
}

/// Fails if [`decode`] could not read a part of `name`. As a pattern, such a name would match nothing.
pub fn ensure_decoded(name: &str) -> Result<(), String> {
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("{} has a character that is not UTF-8; save the file as UTF-8", quoted(name)));
    }
    Ok(())
}

/// Respells a name that a user typed as the tables spell it: `Peak-Bytes` becomes `peak_bytes`.
pub fn plain_name(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', ' '], "_")
}

/// The valid name that was most likely meant: one that shares a stem with `unknown`, or else the fewest typos away.
pub fn nearest<'a>(unknown: &str, valid: impl IntoIterator<Item = &'a str>) -> &'a str {
    let distance = |name: &&str| {
        let typos = strsim::osa_distance(name, unknown);
        let has_start_of = |one: &str, other: &str| other.get(..4).is_some_and(|start| one.contains(start));
        let overlaps = has_start_of(name, unknown) || has_start_of(unknown, name);
        (typos > 1 && !overlaps, typos)
    };
    valid.into_iter().min_by_key(distance).unwrap_or_default()
}

/// An error message such as "unknown key `hep`; the nearest valid one is `heap`".
pub fn unknown<'a>(what: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {what} {}; the nearest valid one is `{}`", quoted(name), nearest(&plain_name(name), valid))
}

/// Quotes a user's text for an error message: in backticks, cut short, and with control characters escaped.
pub fn quoted(text: &str) -> String {
    let escaped = text[..text.floor_char_boundary(60)].escape_debug().to_string();
    format!("`{}`", escaped.replace("\\\"", "\"").replace("\\'", "'"))
}
