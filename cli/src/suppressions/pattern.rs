//! LeakSanitizer's patterns: a substring, in which `*` stands for any text, and `^` and `$` tie it to the ends.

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
