//! LeakSanitizer's patterns: a substring, in which `*` stands for any text, and `^` and `$` tie it to the ends.

/// What glibc and the sanitizers put before the public name of a function.
#[rustfmt::skip]
const ALIAS_PREFIXES: &[&str] = &[
    "__", "___", "__GI_", "__GI___", "__GI___libc_", "__GI__IO_", "__libc_", "_IO_", "_IO_new_", "__interceptor_",
    "___interceptor_", "interceptor_",
];

/// A pattern for a function's name, a source file or a module.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the pattern matches anywhere in `text`. Nothing matches an empty text.
    pub fn matches(&self, text: &str) -> bool {
        !text.is_empty() && self.rest_after_match(text).is_some()
    }

    /// Whether the pattern names this function of the C library by one of the aliases that LeakSanitizer shows, such as
    /// `__strdup` for `strdup`. The rest must match the whole name, or a prefix alone would match every function.
    pub(super) fn matches_alias_of(&self, function: &str) -> bool {
        let text = self.0.trim_start_matches('^').trim_end_matches('$');
        let mut rests = ALIAS_PREFIXES.iter().filter_map(|prefix| text.strip_prefix(prefix));
        rests.any(|rest| !rest.starts_with('*') && Self(format!("^{rest}$")).matches(function))
    }

    fn rest_after_match<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        let pattern = &self.0;
        let from_start = pattern.starts_with('^');
        let to_end = pattern.ends_with('$');
        let mut pieces = pattern[usize::from(from_start)..pattern.len() - usize::from(to_end)].split('*');
        if from_start {
            text = text.strip_prefix(pieces.next()?)?;
        }
        if to_end {
            text = match pieces.next_back() {
                Some(last) => text.strip_suffix(last)?,
                None => return text.is_empty().then_some(text),
            };
        }
        pieces.try_fold(text, |text, piece| Some(text.split_once(piece)?.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_names_one_function() {
        for (pattern, function, matches) in [
            ("__strdup", "strdup", true),
            ("^__GI___strdup$", "strdup", true),
            ("__interceptor_*alloc", "calloc", false),
            ("__interceptor_c*", "calloc", true),
            ("__str", "strdup", false),
            ("_IO_", "strdup", false),
        ] {
            assert_eq!(Pattern::new(pattern).matches_alias_of(function), matches, "{pattern} on {function}");
        }
    }

    #[test]
    fn wildcards_and_anchors() {
        for (pattern, text, matches) in [
            ("row", "grow_tree", true),
            ("Row", "grow_tree", false),
            ("g*w*e", "grow_tree", true),
            ("tree*grow", "grow_tree", false),
            ("^grow", "grow_tree", true),
            ("^row", "grow_tree", false),
            ("e$", "grow_tree", true),
            ("grow$", "grow_tree", false),
            ("^grow$", "grow", true),
            ("^grow$", "growgrow", false),
            ("^ab*ba$", "aba", false),
            ("^*tree*$", "grow_tree", true),
            ("a.c", "abc", false),
            ("*", "x", true),
            ("*", "", false),
        ] {
            assert_eq!(Pattern::new(pattern).matches(text), matches, "{pattern} on {text}");
        }
    }
}
