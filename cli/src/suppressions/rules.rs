//! The set of suppressions that a profile is built with.

use super::file;
use super::pattern::Pattern;
use super::runtime::{FrameRole, RuntimeRules};
use crate::symbols::Location;
use anyhow::Context;
use std::path::Path;

/// What one frame means to the suppressions. Many stacks share a frame, so it is worked out apart from them.
#[derive(Debug, Clone, Copy)]
pub struct FrameMatch {
    matches_pattern: bool,
    role: FrameRole,
    inlined: bool,
}

/// The rules that keep blocks from being counted as leaks.
#[derive(Debug, Clone)]
pub struct Suppressions {
    built_in: bool,
    patterns: Vec<Pattern>,
}

impl Suppressions {
    /// Starts with the rules for the language runtimes' own permanent blocks.
    pub fn built_in() -> Self {
        Self { built_in: true, patterns: Vec::new() }
    }

    /// Starts with no rules at all.
    pub fn none() -> Self {
        Self { built_in: false, patterns: Vec::new() }
    }

    /// Adds the `leak:` lines of a LeakSanitizer suppression file.
    pub fn add_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read suppressions from {}", path.display()))?;
        let patterns = file::parse(&bytes).map_err(|error| error.in_file(path))?;
        self.patterns.extend(patterns);
        Ok(())
    }

    /// A checksum that tells one set of patterns from another, whatever their order, or `None` if there are no
    /// patterns.
    pub fn fingerprint(&self) -> Option<u32> {
        let patterns: std::collections::BTreeSet<_> = self.patterns.iter().map(Pattern::as_str).collect();
        (!patterns.is_empty()).then(|| crc32fast::hash(Vec::from_iter(patterns).join("\n").as_bytes()))
    }

    /// Matches one frame against the rules. `module` is empty for code that lies in none.
    pub fn clue(&self, location: &Location, module: &Path) -> FrameMatch {
        let texts = [location.function.as_deref(), location.file.as_deref(), module.to_str()];
        FrameMatch {
            matches_pattern: texts.iter().flatten().any(|text| self.patterns.iter().any(|rule| rule.matches(text))),
            role: if self.built_in { FrameRole::of(location, module) } else { FrameRole::Program },
            inlined: location.inlined,
        }
    }

    /// Whether the blocks of a stack, innermost frame first, are suppressed. The stack is read only as far as is
    /// needed.
    pub fn cover(&self, mut stack: impl Iterator<Item = FrameMatch>) -> bool {
        let mut rules = RuntimeRules::default();
        for frame in stack.by_ref() {
            if frame.matches_pattern {
                return true;
            }
            match rules.judge(frame.role, frame.inlined) {
                Some(true) => return true,
                Some(false) => break,
                None => {}
            }
        }
        !self.patterns.is_empty() && stack.any(|frame| frame.matches_pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames are `module function`, or only `module`, innermost first.
    fn covers(suppressions: &Suppressions, stack: &str) -> bool {
        suppressions.cover(stack.split(" < ").map(|frame| {
            let (module, function) = frame.split_once(' ').map_or((frame, None), |(module, name)| (module, Some(name)));
            let file = (module == "app").then(|| "/src/cache.c".into());
            suppressions
                .clue(&Location { function: function.map(Into::into), file, ..Location::default() }, module.as_ref())
        }))
    }

    #[test]
    fn a_pattern_may_match_any_frames_function_file_or_module() {
        for (text, matches) in [("^grow", true), ("cache.c$", true), ("libtree.so", true), ("grow*app", false)] {
            let suppressions = Suppressions { built_in: true, patterns: vec![Pattern::new(text)] };
            assert_eq!(covers(&suppressions, "/lib/libtree.so.1 grow(int) < app"), matches, "{text}");
        }
    }

    #[test]
    fn built_in_rules_stop_at_the_programs_first_frame() {
        for (stack, permanent) in [
            ("libc.so.6 < libc.so.6 setlocale < app main", true),
            ("app setlocale < app main", false),
            ("ld-linux-x86-64.so.2 < libc.so.6 dlopen < app main", true),
            ("plugin.so init < ld-linux-x86-64.so.2 < libc.so.6 dlopen", false),
            ("libc.so.6 strdup < ld-linux-x86-64.so.2 < libc.so.6 dlopen", false),
            ("libstdc++.so.6 < ld-linux-x86-64.so.2", true),
            ("libstdc++.so.6 operator new(unsigned long) < ld-linux-x86-64.so.2", false),
            ("libc.so.6 < libc.so.6 newlocale < app main", true),
            ("libc.so.6 newlocale < app main", false),
        ] {
            assert_eq!(covers(&Suppressions::built_in(), stack), permanent, "{stack}");
            assert!(!covers(&Suppressions::none(), stack));
        }
    }
}
