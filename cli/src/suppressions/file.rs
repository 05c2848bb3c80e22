//! Reads suppression files, which the sanitizers share: one `kind:pattern` a line.

use super::pattern::Pattern;
use crate::user_text::{self, LineError, quoted};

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

/// Returns the patterns of the `leak:` lines.
pub fn parse(bytes: &[u8]) -> Result<Vec<Pattern>, LineError> {
    let mut patterns = Vec::new();
    for (text, line) in user_text::decode(bytes).lines().zip(1..) {
        if let Some(pattern) = parse_line(text).map_err(|message| LineError { line, message })? {
            patterns.push(pattern);
        }
    }
    Ok(patterns)
}

/// Returns the patterns of a text that cannot be corrected, such as a binary's, and its first mistake.
pub fn parse_leniently(text: &str) -> (Vec<Pattern>, Option<String>) {
    let lines: Vec<_> = text.lines().map(parse_line).collect();
    let mistake = lines.iter().find_map(|line| line.clone().err());
    (lines.into_iter().flatten().flatten().collect(), mistake)
}

/// Returns the line's pattern, or `None` for a comment, an empty line or a line for another sanitizer.
fn parse_line(line: &str) -> Result<Option<Pattern>, String> {
    // A `#` inside a word is part of it, as in `{lambda#1}`.
    let starts_comment = |&at: &usize| line[..at].trim().is_empty() || line[..at].ends_with(char::is_whitespace);
    let comment = line.match_indices('#').map(|(at, _)| at).find(starts_comment);
    let line = line[..comment.unwrap_or(line.len())].trim();
    let (kind, pattern) = match line
        .split_once(':')
        .filter(|(_, rest)| !rest.starts_with(':') || rest.starts_with(":::"))
    {
        Some((kind, pattern)) => (kind.trim(), pattern.trim()),
        None if line.is_empty() => return Ok(None),
        None if line == "{" => return Err("this is Valgrind's format; write lines such as `leak:my_function`".into()),
        None => return Err(format!("{} has no kind; write `leak:` before the pattern", quoted(line))),
    };
    match &*kind.to_ascii_lowercase() {
        LEAK if pattern.is_empty() => Err("`leak:` has no pattern; to suppress every leak, write `leak:*`".into()),
        LEAK => {
            user_text::ensure_decoded(pattern)?;
            Ok(Some(Pattern::new(unquoted(pattern))))
        }
        other if OTHER_KINDS.contains(&other) => Ok(None),
        _ => Err(user_text::unknown("kind", kind, std::iter::once(LEAK).chain(OTHER_KINDS.iter().copied()))),
    }
}

/// Takes the quotation marks off a pattern. No name begins and ends with one, so it would silently match nothing.
fn unquoted(pattern: &str) -> &str {
    let between = |(open, close)| pattern.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.is_empty());
    [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(between).unwrap_or(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_the_same_however_they_were_saved() {
        let plain = "# ours\nleak:app::grow\nrace:other\nleak:{lambda#1}\nleak:operator new\n";
        let typed =
            "\u{feff}  # ours\n\n\tLeak : app::grow  # why\n\u{feff}leak:{lambda#1}\u{a0}\nleak: 'operator new'";
        let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        let latin1_comment = [b"# caf\xe9\n", plain.as_bytes()].concat();
        let [windows, mac] = ["\r\n", "\r"].map(|ending| plain.replace('\n', ending).into());
        let saved = [plain.into(), typed.into(), windows, mac, utf16, big_endian, latin1_comment];
        for bytes in saved.iter().map(Vec::as_slice) {
            assert_eq!(parse(bytes).unwrap(), ["app::grow", "{lambda#1}", "operator new"].map(Pattern::new));
        }
    }

    #[test]
    fn a_pattern_in_another_encoding_is_refused() {
        let error = parse(b"leak:a\nleak:caf\xe9").unwrap_err().to_string();
        assert_eq!(error, "2: `caf\u{fffd}` has a character that is not UTF-8; save the file as UTF-8");
    }

    #[test]
    fn mistakes_name_their_line_and_the_fix() {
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
