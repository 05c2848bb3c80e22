//! Rewrites the manglings of C++20's constrained templates, which clang writes since version 18, into forms that the
//! demangler reads. No constraint is ever shown, so all that matters is what the rest of the symbol means.
//!
//! A symbol abbreviates what it has said before by a running number. A rewrite is exact if it keeps those numbers.

use regex::{Captures, Regex};
use std::sync::LazyLock;

/// A symbol without the declarations of template parameters that the demangler lacks.
pub struct Rewritten {
    pub symbol: String,
    /// The template arguments and parameters are still right. Otherwise only the scopes and the name are.
    pub exact: bool,
    /// The offsets at which a requires-clause may begin.
    pub clauses: Vec<usize>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The length of the identifier that starts `text`, with its count, as in `5Small`.
fn identifier_length(text: &str) -> Option<usize> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let length = text[..digits].parse::<usize>().ok()?.checked_add(digits)?;
    (length <= text.len()).then_some(length)
}

pub fn rewrite(mut rest: &str) -> Option<Rewritten> {
    // In the order of the groups: tokens whose digits count no characters, a parameter of an outer template, and the
    // declarations of a type or a template, which refer to nothing.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:(S[0-9A-Z]*_|S[a-z]|T[0-9]*_|L[a-z]n?[0-9]+E|[CD][0-5]|A[0-9]+_|f(?:L[0-9]+)?pK?[0-9]*_)",
            r"|(TL[0-9]+_[0-9]*_)|((?:Tp)?(?:Ty|Tt(?:Tp|Ty)*E)))",
        ))
    });
    if !rest.is_ascii() {
        return None;
    }
    let mut rewritten = Rewritten { symbol: String::new(), exact: true, clauses: Vec::new() };
    while !rest.is_empty() {
        let token = TOKEN.captures(rest);
        let group = |number| token.as_ref().and_then(|token: &Captures| token.get(number)).map(|found| found.len());
        let (length, text) = if let Some(length) = group(1).or_else(|| identifier_length(rest)) {
            (length, rest[..length].to_owned())
        } else if let Some(length) = group(2) {
            (length, "T_".to_owned())
        } else if let Some(length) = group(3) {
            (length, String::new())
        } else if let Some(name) = rest.strip_prefix("TpTk").or_else(|| rest.strip_prefix("Tk")) {
            // As the type of a value parameter, a concept takes one number too many.
            let (length, text) = plain_concept(name).unwrap_or_else(|| {
                rewritten.exact = false;
                (0, "Tn".to_owned())
            });
            (rest.len() - name.len() + length, text)
        } else {
            if rest.starts_with('Q') {
                rewritten.clauses.push(rewritten.symbol.len());
            }
            (1, rest[..1].to_owned())
        };
        rewritten.symbol += &text;
        rest = &rest[length..];
    }
    Some(rewritten)
}

/// The length of the concept's name that starts `text`, and what must stand for it, if it has no arguments. Only its
/// namespaces take numbers.
fn plain_concept(text: &str) -> Option<(usize, String)> {
    static START: LazyLock<Regex> = LazyLock::new(|| pattern("^N?(?:St|S[0-9A-Z]*_)?"));
    let first = START.find(text)?.len();
    let mut last = first;
    let mut end = first + identifier_length(&text[first..])?;
    if !text.starts_with('N') {
        return (!text[end..].starts_with('I')).then_some((end, String::new()));
    }
    while let Some(length) = identifier_length(&text[end..]) {
        last = end;
        end += length;
    }
    let namespaces = if last == first { String::new() } else { format!("Tn{}E", &text[..last]) };
    text[end..].starts_with('E').then_some((end + 1, namespaces))
}
