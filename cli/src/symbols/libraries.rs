//! Reads `libraries.txt`, which says what is a library's allocator frame and what is not the user's own code.

use super::crates::{crate_of_source, crates_of_function};
use super::location::Location;
use super::origin::{is_standard_crate, library_name, listed};
use super::shorten::shorten;
use super::site_rules::SiteRules;
use std::path::Path;
use std::sync::Arc;

/// The parsed table.
#[derive(Debug, Clone)]
pub(crate) struct Libraries(Arc<[Section]>);

/// The patterns under one heading.
#[derive(Debug, Default)]
struct Section {
    /// The first rules under which these are allocator frames; `None` for mere dependencies.
    allocates_from: Option<SiteRules>,
    modules: Vec<&'static str>,
    functions: Vec<&'static str>,
    sources: Vec<&'static str>,
    crates: Vec<&'static str>,
    folders: Vec<&'static str>,
    programs: Vec<&'static str>,
}

/// Fails with the first line that is wrong.
fn parse(text: &'static str) -> Result<Vec<Section>, &'static str> {
    let mut sections = Vec::<Section>::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line == "[dependencies]" {
            sections.push(Section::default());
        } else if let Some(edition) = line.strip_prefix("[allocator frames ").and_then(|rest| rest.strip_suffix(']')) {
            let rules = edition.parse().ok().and_then(SiteRules::numbered).ok_or(line)?;
            sections.push(Section { allocates_from: Some(rules), ..Section::default() });
        } else {
            let section = sections.last_mut().ok_or(line)?;
            let mut words = line.split_whitespace();
            let patterns = match words.next() {
                Some("module") => &mut section.modules,
                Some("function") => &mut section.functions,
                Some("source") => &mut section.sources,
                Some("crate") => &mut section.crates,
                Some("folder") => &mut section.folders,
                Some("program") => &mut section.programs,
                _ => return Err(line),
            };
            patterns.extend(words);
        }
    }
    Ok(sections)
}

impl Libraries {
    pub(super) fn built_in() -> Self {
        Self(parse(include_str!("libraries.txt")).expect("a test has read the table").into())
    }

    /// Whether the location is in a container, a string or a buffer of a library that these rules know.
    pub(super) fn allocates_for_callers(&self, location: &Location, module: &Path, rules: SiteRules) -> bool {
        let applies = |section: &&Section| section.allocates_from.is_some_and(|first| first <= rules);
        self.0.iter().filter(applies).any(|section| section.has(location, module))
    }

    /// Whether the table lists the location's code as a dependency.
    pub(crate) fn is_dependency(&self, location: &Location, module: &Path) -> bool {
        self.0.iter().filter(|section| section.allocates_from.is_none()).any(|section| section.has(location, module))
    }
}

impl Section {
    fn has(&self, location: &Location, module: &Path) -> bool {
        let file_name = module.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let has_file = |file| {
            let inner = inside_project(file, module);
            self.has_folder(file) || self.sources.iter().any(|part| has_part(inner, part))
        };
        listed(&self.modules, library_name(module))
            || listed(&self.programs, file_name)
            || module.to_str().is_some_and(|path| self.has_folder(path))
            || location.file.as_deref().is_some_and(has_file)
            || location.function.as_deref().is_some_and(|function| self.has_function(&shorten(function)))
            || self.has_crate(location)
    }

    fn has_function(&self, name: &str) -> bool {
        let mut endings = self.functions.iter().filter_map(|entry| entry.strip_prefix('*'));
        listed(&self.functions, name) || endings.any(|ending| name.ends_with(ending))
    }

    fn has_folder(&self, path: &str) -> bool {
        let has =
            |part: &&str| part.strip_prefix('^').map_or_else(|| path.contains(part), |start| path.starts_with(start));
        self.folders.iter().any(has)
    }

    /// A source file tells a published crate from the user's own of the same name, so it goes before the function.
    fn has_crate(&self, location: &Location) -> bool {
        let is_listed = |name: &str| self.crates.contains(&name);
        match (&location.file, &location.function) {
            (Some(file), _) => crate_of_source(file).is_some_and(|name| is_listed(&name)),
            (None, Some(function)) => {
                let crates = crates_of_function(function);
                crates.iter().any(|name| is_listed(name))
                    && crates.iter().all(|name| is_listed(name) || is_standard_crate(name))
            }
            (None, None) => false,
        }
    }
}

/// A relative path has no slash before its first folder.
fn has_part(path: &str, part: &str) -> bool {
    path.contains(part) || part.strip_prefix('/').is_some_and(|start| path.starts_with(start))
}

/// A source's path below the folders that it shares with its executable. The project itself may lie in one named
/// `external`, which then says nothing about its files.
fn inside_project<'a>(file: &'a str, module: &Path) -> &'a str {
    let Some(program) = module.to_str().filter(|_| library_name(module).is_empty()) else { return file };
    let shared = file.bytes().zip(program.bytes()).take_while(|(one, other)| one == other).count();
    &file[file.as_bytes()[..shared].iter().rposition(|&byte| byte == b'/').unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `frame` is `MODULE | FUNCTION | FILE`, of which the last two may be empty.
    fn judge(frame: &str, test: impl Fn(&Libraries, &Location, &Path) -> bool) -> bool {
        let mut parts = frame.split('|').map(str::trim);
        let module = parts.next().unwrap();
        let mut text = || parts.next().filter(|part| !part.is_empty()).map(Into::into);
        test(
            &Libraries::built_in(),
            &Location { function: text(), file: text(), ..Location::default() },
            Path::new(module),
        )
    }

    #[test]
    fn the_table_is_sound_and_a_wrong_line_is_named() {
        assert_eq!(parse(include_str!("libraries.txt")).err(), None);
        assert_eq!(parse("[dependencies]\nmodul libz").err(), Some("modul libz"));
        assert_eq!(parse("[allocator frames 99]").err(), Some("[allocator frames 99]"));
    }

    #[test]
    fn containers_are_allocator_frames_from_the_second_rules_on() {
        for frame in [
            "/usr/lib/libQt6Core.so.6",
            "/usr/lib/libgobject-2.0.so.0.7400.6",
            "/x/numpy.libs/libgfortran-040039e1.so.5.0.0",
            "/x/numpy/core/_multiarray_umath.cpython-311-x86_64-linux-gnu.so",
            "/p/app | QVector<double>::realloc(int, QFlags<QArrayData::AllocationOption>)",
            "/p/app | void absl::lts_20220623::container_internal::raw_hash_set<int>::resize(unsigned long)",
            "/p/app | resize | /p/third_party/Eigen/src/Core/DenseStorage.h",
            "/p/app | shop::Order::add_items() | /p/build/order.pb.h",
            "/p/app | shop::Order::_InternalParse(char const*)",
            "/p/app | <bytes::bytes_mut::BytesMut as core::clone::Clone>::clone",
            "/p/app | reserve | /h/.cargo/registry/src/index-1949cf8c/thin-vec-0.2.13/src/lib.rs",
        ] {
            let by =
                |rules| judge(frame, |table, location, module| table.allocates_for_callers(location, module, rules));
            assert_eq!([SiteRules::First, SiteRules::Second].map(by), [false, true], "{frame}");
        }
    }

    #[test]
    fn code_that_only_resembles_or_uses_them_is_not() {
        for frame in [
            "/p/app | QListModel::load()",
            "/p/app | Eigen::Matrix<double, -1, 1> solve<double>(Eigen::MatrixXd const&)",
            "/p/app | bytes::parse(char const*)",
            "/p/app | <app::Frame as bytes::buf::Buf>::chunk",
            "/p/app | slab::grow | /p/slab/src/lib.rs",
            "/h/absl/demo/app | load | /h/absl/demo/main.c",
        ] {
            assert!(
                !judge(frame, |table, location, module| table.allocates_for_callers(
                    location,
                    module,
                    SiteRules::LATEST
                )),
                "{frame}"
            );
        }
    }

    #[test]
    fn dependencies_are_told_by_where_they_lie() {
        for (frame, expected) in [
            ("/usr/lib/libsqlite3.so.0 | sqlite3_step | ./src/vdbe.c", true),
            ("/usr/local/bin/python3.12 | PyList_New", true),
            ("/p/build/app | parse | /p/third_party/json.h", true),
            ("/p/app | parse | external/json/json.h", true),
            ("[python] | load | /p/.venv/lib/python3.11/site-packages/yaml/main.py", true),
            ("[python] | _load | <frozen importlib._bootstrap>", true),
            ("[javascript] | emit | node:events", true),
            ("[java] | java.util.ArrayList.grow", true),
            ("/p/app | pq.open | /h/go/pkg/mod/github.com/lib/pq@v1.10.9/conn.go", true),
            ("/usr/local/bin/app | load | /usr/src/app/main.c", false),
            ("/h/external/p/build/app | load | /h/external/p/main.c", false),
            ("/p/target/debug/deps/libapp.so | app::load | /p/src/lib.rs", false),
            ("[python] | load | /p/app.py", false),
        ] {
            assert_eq!(judge(frame, Libraries::is_dependency), expected, "{frame}");
        }
    }
}
