//! Reads suppression files, which the sanitizers share: one `kind:pattern` a line.

use super::pattern::Pattern;
use crate::typed::{self, Fault, quoted};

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

pub fn parse(bytes: &[u8]) -> Result<Vec<Pattern>, Fault> {
    let text = typed::decode(bytes);
    let lines = text.lines().zip(1..);
    lines.filter_map(|(text, line)| parse_line(text).map_err(|message| Fault { line, message }).transpose()).collect()
}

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
        LEAK => Ok(Some(Pattern::new(unquoted(pattern)))),
        other if OTHER_KINDS.contains(&other) => Ok(None),
        _ => Err(typed::unknown("kind", kind, std::iter::once(LEAK).chain(OTHER_KINDS.iter().copied()))),
    }
}

/// No name begins and ends with a quotation mark, so such a pattern would silently match nothing.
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
