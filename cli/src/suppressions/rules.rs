//! The set of suppressions that a profile is built with.

use super::file;
use super::pattern::Pattern;
use super::runtime::{Cover, FrameRole, RuntimeRules};
use crate::symbols::{Location, alternatives, fortran, library_name};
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
    /// Whether they keep to what the first site rules suppressed, as the baselines of those need.
    pub(crate) is_first_edition: bool,
}

impl Suppressions {
    /// Starts with the rules for the language runtimes' own permanent blocks.
    pub fn built_in() -> Self {
        Self { built_in: true, patterns: Vec::new(), is_first_edition: false }
    }

    /// Starts with no rules at all.
    pub fn none() -> Self {
        Self { built_in: false, patterns: Vec::new(), is_first_edition: false }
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

    /// Whether a program's own suppressions apply. They count as built in.
    pub(crate) fn takes_embedded(&self) -> bool {
        self.built_in && !self.is_first_edition
    }

    /// Adds the text that a program has for LeakSanitizer, and returns its first mistake.
    pub(crate) fn add_embedded(&mut self, text: &str) -> Option<String> {
        let (patterns, mistake) = file::parse_leniently(text);
        self.patterns.extend(patterns);
        mistake
    }

    pub(crate) fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// Matches one frame against the rules. `module` is empty for code that lies in none.
    pub fn clue(&self, location: &Location, module: &Path) -> FrameMatch {
        FrameMatch {
            matches_pattern: self.patterns.iter().any(|pattern| pattern.matches_frame(location, module)),
            role: if self.built_in {
                FrameRole::of(location, module, self.is_first_edition)
            } else {
                FrameRole::Program
            },
            inlined: location.inlined,
        }
    }

    /// Whether the blocks of a stack, innermost frame first, are suppressed. The stack is read only as far as is
    /// needed.
    pub fn cover(&self, stack: impl Iterator<Item = FrameMatch>) -> bool {
        self.judge(stack).is_some()
    }

    /// Why the blocks of a stack are suppressed, if they are. A pattern comes before the built-in rules.
    pub(crate) fn judge(&self, stack: impl Iterator<Item = FrameMatch>) -> Option<Cover> {
        let mut rules = RuntimeRules::default();
        let mut is_open = true;
        for frame in stack {
            if frame.matches_pattern {
                return Some(Cover::Pattern);
            }
            is_open = is_open && rules.take(frame.role, frame.inlined);
            if !is_open && self.patterns.is_empty() {
                break;
            }
        }
        rules.verdict()
    }
}

impl Pattern {
    /// Whether the pattern matches a frame's function, file or module.
    pub(crate) fn matches_frame(&self, location: &Location, module: &Path) -> bool {
        let function = location.function.as_deref();
        let mut texts =
            function.into_iter().flat_map(alternatives).chain(location.file.as_deref()).chain(module.to_str());
        let linked = function.and_then(|name| fortran::linker_name(name, location.file.as_deref()));
        texts.any(|text| self.matches(text))
            || linked.is_some_and(|name| self.matches(&name))
            || (library_name(module) == "libc" && function.is_some_and(|name| self.matches_alias_of(name)))
    }

    /// Whether the pattern matches the allocation function, which LeakSanitizer has as the first frame of each stack.
    pub(crate) fn matches_allocator(&self, function: &str) -> bool {
        self.matches(function) || self.matches_alias_of(function)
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
            let suppressions = Suppressions { patterns: vec![Pattern::new(text)], ..Suppressions::built_in() };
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
            ("libgomp.so.1 < libgomp.so.1 GOMP_parallel < app main", true),
            ("libomp.so.5 < libomp.so.5 < libc.so.6 start_thread", true),
            ("libgomp.so.1 < libgomp.so.1 omp_aligned_alloc < app main", false),
            ("libc.so.6 asprintf < libgomp.so.1 GOMP_parallel < app main", false),
            ("libgfortran.so.5 < libgfortran.so.5 _gfortran_reshape < app main", false),
            ("libglib-2.0.so.0 g_malloc < libglib-2.0.so.0 < ld-linux-x86-64.so.2", true),
            ("libglib-2.0.so.0 g_malloc < libglib-2.0.so.0 g_main_context_dispatch < app main", true),
            ("libglib-2.0.so.0 g_malloc < libgio-2.0.so.0 < libglib-2.0.so.0 g_main_context_dispatch", false),
            ("libglib-2.0.so.0 g_malloc < libglib-2.0.so.0 g_slice_alloc < app main", false),
            ("libQt6Core.so.6 < libQt6Core.so.6 QCoreApplication::QCoreApplication(int&, char**, int)", true),
            ("libQt6Core.so.6 QArrayData::allocate < libQt6Core.so.6 < libQt6Core.so.6 QEventLoop::exec", true),
            ("libQt6Core.so.6 < libQt6Core.so.6 QObject::event < libQt6Core.so.6 QEventLoop::exec", false),
            ("libQt6Core.so.6 QObject::QObject(QObject*) < app slot < libQt6Core.so.6", false),
        ] {
            assert_eq!(covers(&Suppressions::built_in(), stack), permanent, "{stack}");
            assert!(!covers(&Suppressions::none(), stack));
        }
    }
}
