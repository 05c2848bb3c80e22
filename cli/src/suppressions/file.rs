//! Reads suppression files, which the sanitizers share: one `kind:pattern` a line.

use super::pattern::Pattern;
use std::fmt;

const LEAK: &str = "leak";

/// The kinds of the thread, address and undefined-behaviour sanitizers.
#[rustfmt::skip]
const OTHER_KINDS: &[&str] = &[
    "race", "race_top", "thread", "mutex", "signal", "deadlock", "called_from_lib",
    "interceptor_name", "interceptor_via_fun", "interceptor_via_lib", "odr_violation", "alloc_dealloc_mismatch",
    "alignment", "bool", "bounds", "cfi", "enum", "float-cast-overflow", "float-divide-by-zero", "function",
    "implicit-integer-sign-change", "implicit-signed-integer-truncation", "implicit-unsigned-integer-truncation",
    "integer-divide-by-zero", "invalid-builtin-use", "invalid-objc-cast", "local-bounds", "nonnull-attribute", "null",
    "nullability-arg", "nullability-assign", "nullability-return", "object-size", "pointer-overflow", "return",
    "returns-nonnull-attribute", "shift-base", "shift-exponent", "signed-integer-overflow", "undefined", "unreachable",
    "unsigned-integer-overflow", "unsigned-shift-base", "vla-bound", "vptr", "vptr_check",
];

#[derive(Debug)]
pub struct Fault {
    line: usize,
    message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Pattern>, Fault> {
    let text = decode(bytes).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).zip(1..);
    lines.filter_map(|(text, line)| parse_line(text).map_err(|message| Fault { line, message }).transpose()).collect()
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // What is not UTF-8 is read as Latin-1.
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from),
    }
}

/// Files that were joined have byte-order marks in the middle.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'))
}

fn parse_line(line: &str) -> Result<Option<Pattern>, String> {
    // A `#` inside a word is part of it, as in `{lambda#1}`.
    let starts_comment = |&at: &usize| trim(&line[..at]).is_empty() || line[..at].ends_with(char::is_whitespace);
    let comment = line.match_indices('#').map(|(at, _)| at).find(starts_comment);
    let line = trim(&line[..comment.unwrap_or(line.len())]);
    let (kind, pattern) = match line
        .split_once(':')
        .filter(|(_, rest)| !rest.starts_with(':') || rest.starts_with(":::"))
    {
        Some((kind, pattern)) => (trim(kind), trim(pattern)),
        None if line.is_empty() => return Ok(None),
        None if line == "{" => return Err("this is Valgrind's format; write lines such as `leak:my_function`".into()),
        None => return Err(format!("{} has no kind; write `leak:` before the pattern", quoted(line))),
    };
    match &*kind.to_ascii_lowercase() {
        LEAK if pattern.is_empty() => Err("`leak:` has no pattern; to suppress every leak, write `leak:*`".into()),
        LEAK => Ok(Some(Pattern::new(pattern))),
        other if OTHER_KINDS.contains(&other) => Ok(None),
        unknown => Err(format!("unknown kind {}; the nearest valid one is `{}`", quoted(kind), nearest_kind(unknown))),
    }
}

fn nearest_kind(unknown: &str) -> &'static str {
    if unknown.contains(LEAK) {
        return LEAK;
    }
    let kinds = std::iter::once(LEAK).chain(OTHER_KINDS.iter().copied());
    kinds.min_by_key(|kind| strsim::osa_distance(kind, unknown)).unwrap_or(LEAK)
}

/// Short, and with no control characters.
fn quoted(text: &str) -> String {
    format!("`{}`", text[..text.floor_char_boundary(60)].escape_debug())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_the_same_however_they_were_saved() {
        let plain = "# ours\nleak:app::grow\nrace:other\nleak:{lambda#1}\nleak:operator new\n";
        let typed = "\u{feff}  # ours\n\n\tLeak : app::grow  # why\n\u{feff}leak:{lambda#1}\u{a0}\nleak: operator new";
        let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved =
            [plain.into(), typed.into(), plain.replace('\n', "\r\n").into(), plain.replace('\n', "\r").into(), utf16];
        for bytes in saved.iter().map(Vec::as_slice) {
            assert_eq!(parse(bytes).unwrap(), ["app::grow", "{lambda#1}", "operator new"].map(Pattern::new));
        }
    }

    #[test]
    fn mistakes_name_their_line_and_the_remedy() {
        for (text, message) in [
            ("leak:a\r\n\r\nlaek:b", "3: unknown kind `laek`; the nearest valid one is `leak`"),
            ("memory_leaks:b", "1: unknown kind `memory_leaks`; the nearest valid one is `leak`"),
            ("dedlock:b", "1: unknown kind `dedlock`; the nearest valid one is `deadlock`"),
            ("app::grow", "1: `app::grow` has no kind; write `leak:` before the pattern"),
            ("\x1b[2J", "1: `\\u{1b}[2J` has no kind; write `leak:` before the pattern"),
            ("leak: # later", "1: `leak:` has no pattern; to suppress every leak, write `leak:*`"),
            ("{\n name\n Memcheck:Leak", "1: this is Valgrind's format; write lines such as `leak:my_function`"),
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap_err().to_string(), message);
        }
    }
}
