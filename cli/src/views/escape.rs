//! Names, labels and command lines come from the traced program, and must stay text wherever they are shown.

use std::borrow::Cow;

/// Whether a character is a control, or reorders or breaks a line.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out what a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut spelled = String::new();
    for character in text.chars() {
        if is_unprintable(character) { spelled.extend(character.escape_default()) } else { spelled.push(character) }
    }
    spelled.into()
}

/// Escapes text for a paragraph or a table cell. `@`, `#` and `:` are escaped too, since forges make links of them.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '@' | '$' | '!' => escaped.extend(['\\', character]),
            ':' if escaped.ends_with("http") || escaped.ends_with("https") => escaped.push_str("\\:"),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Escapes text for an XML element, or for an attribute in double quotes.
pub fn xml(text: &str) -> String {
    let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
    // XML has no way to write these two.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    escapes.iter().fold(text, |text, (plain, escaped)| text.replace(plain, escaped))
}

/// Keeps a spreadsheet from reading a cell as a formula.
pub fn csv_cell(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{}", printable(text))
}

/// Quotes one word of a shell command, if it needs that.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |character: char| character.is_alphanumeric() || "_-+=/.,:@%".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// A command line as it could be typed.
pub fn shell_command(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// The count of characters in a text.
pub(super) fn length(text: &str) -> usize {
    text.chars().count()
}

/// A text of at most `width` characters, which ends in an ellipsis if it was cut.
pub(super) fn clipped(text: &str, width: usize) -> String {
    if length(text) <= width {
        text.to_owned()
    } else {
        text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
    }
}

/// A text of at most `width` characters, with an ellipsis for its middle if it was cut. A path's end tells most.
pub(super) fn cut_in_middle(text: &str, width: usize) -> String {
    let all = length(text);
    if all <= width {
        return text.to_owned();
    }
    let kept = width.saturating_sub(1);
    let start = kept / 3;
    text.chars().take(start).chain(['…']).chain(text.chars().skip(all - (kept - start))).collect()
}
