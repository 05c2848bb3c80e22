//! Names that are the same in every build of the same code, and that tell nothing of the machine.

use crate::profile::{Frame, Module};
use crate::symbols::{library_name, shorten};
use hashbrown::HashMap;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

pub const UNNAMED: &str = "(unnamed)";
pub const NO_STACK: &str = "(no stack)";
/// The caller that stands for those of a dependency which a path leaves out on its way to the user's own code.
pub const LEFT_OUT: &str = "(others)";
/// The function that stands for the loader, and for a runtime's work before and after the program's own code.
pub const RUNTIME: &str = "(runtime)";
/// The function that stands for the tests which were inlined into their harness, and have no debug information.
pub const INLINED_TESTS: &str = "(inlined tests)";
/// The place that stands for the executable, since builds that are compared often differ in its name.
pub const PROGRAM: &str = "[program]";

/// The name of a site across builds. It has no line, so all the calls in one function are one site.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteKey {
    /// The end of the source path; or, if that is unknown, the module in brackets.
    pub place: Arc<str>,
    pub function: Arc<str>,
}

impl SiteKey {
    pub fn file(&self) -> Option<&str> {
        Some(&*self.place).filter(|place| !(place.starts_with('[') && place.ends_with(']')))
    }

    /// Whether the site has no name for want of symbols or stacks.
    pub fn lacks_name(&self) -> bool {
        [UNNAMED, NO_STACK].contains(&&*self.function)
    }

    pub fn is_runtime(&self) -> bool {
        &*self.function == RUNTIME
    }
}

/// A file and a line to open in an editor. A baseline has none, since they would change with every edit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: Arc<str>,
    pub line: Option<u32>,
}

/// The function's path, without what a compiler or an unrelated edit may change.
pub fn function(name: &str) -> String {
    static REWRITES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rewrites = [
            (r"\(anonymous namespace\)::", ""),
            (r"#\d+\}", "}"),
            (r"\{\{(\w+)\}\}", "{$1}"),
            (r"\$_\d+|'lambda\d*'", "{lambda}"),
            (r"\._(anon_)?\d+", "{unnamed type}"),
            // Rust's two manglings differ in these brackets.
            (r"^<([\w:]+)>::", "$1::"),
            (r"^(_GLOBAL__sub_I_|__static_initialization_and_destruction_|__cxx_global_var_init).*", "{initializers}"),
            (r"@.*", ""),
        ];
        rewrites.into_iter().map(|(from, to)| (Regex::new(from).expect("a valid pattern"), to)).collect()
    });
    REWRITES.iter().fold(shorten(name), |name, (from, to)| from.replace_all(&name, *to).into_owned())
}

/// A module's name without its version, as in `[libz.so]`.
pub fn module(module: Option<&Module>) -> String {
    static BUILD_TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(-[0-9a-f]{8,}|\.cpython-.*|[-.]\d[\d.]*)$").expect("a valid pattern"));
    match module.map(|module| library_name(&module.path)) {
        None => "[generated code]".to_owned(),
        Some("") => PROGRAM.to_owned(),
        Some(library) => format!("[{}.so]", BUILD_TAG.replace(library, "")),
    }
}

/// The path's components, with `..` resolved and the versions of packages, as in `zlib-1.3.1`, left out.
fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    for folder in folders.split('/').filter(|folder| !["", "."].contains(folder)) {
        let is_version = |text: &str| text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || c == '.');
        match folder.rsplit_once('-') {
            _ if folder == ".." => _ = parts.pop(),
            Some((package, version)) if is_version(version) => parts.push(package),
            _ => parts.push(folder),
        }
    }
    parts.push(name);
    parts
}

/// The shortest end of `path` that none of its rivals has. Folders that all of them share are never part of it.
fn distinct_end(path: &[&str], all: &BTreeSet<Vec<&str>>) -> String {
    let is_shared = |at: &usize| all.iter().all(|other| at + 1 < other.len() && other[*at] == path[*at]);
    let shared = (0..path.len() - 1).take_while(is_shared).count();
    let is_distinct = |&start: &usize| all.iter().all(|other| other == path || !other.ends_with(&path[start..]));
    path[(shared..path.len()).rev().find(is_distinct).unwrap_or(shared)..].join("/")
}

/// The last part of a function's path. With line tables alone, it is all that an inlined Rust function is called.
pub fn bare(function: &str) -> &str {
    function.rsplit("::").next().unwrap_or(function)
}

/// Gives a bare Rust name its path, where just one function of its file ends so.
fn qualify(named: &mut [(Arc<str>, Option<Vec<&str>>)]) {
    let is_rust = |path: &Option<Vec<&str>>| path.iter().flatten().last().is_some_and(|file| file.ends_with(".rs"));
    let mut wholes = HashMap::<_, BTreeSet<_>>::new();
    for (function, path) in named.iter().filter(|(function, path)| is_rust(path) && function.contains("::")) {
        wholes.entry((Arc::<str>::from(bare(function)), path.clone())).or_default().insert(function.clone());
    }
    for frame in named {
        if let Some(whole) = wholes.get(&*frame).filter(|wholes| wholes.len() == 1).and_then(BTreeSet::first) {
            frame.0 = whole.clone();
        }
    }
}

/// Whether two names may be one function's.
pub fn is_same_function(one: &str, other: &str) -> bool {
    one == other || bare(one) == other || one == bare(other)
}

/// The key of each frame. A file is its bare name, unless another file of that name has a function of the same name.
pub fn keys(frames: &[Frame]) -> Vec<SiteKey> {
    let mut known = HashMap::<Option<&str>, Arc<str>>::new();
    let mut name = |whole| known.entry(whole).or_insert_with(|| whole.map_or(UNNAMED.into(), function).into()).clone();
    let mut named: Vec<_> =
        frames.iter().map(|frame| (name(frame.function.as_deref()), frame.file.as_deref().map(components))).collect();
    qualify(&mut named);
    let mut rivals = HashMap::<_, BTreeSet<_>>::new();
    for (function, path) in &named {
        if let Some(path) = path {
            rivals.entry((function, path.last())).or_default().insert(path.clone());
        }
    }
    let key = |((function, path), frame): (&(Arc<str>, Option<Vec<&str>>), &Frame)| {
        let place = match path {
            Some(path) => distinct_end(path, &rivals[&(function, path.last())]),
            None => module(frame.module.as_deref()),
        };
        SiteKey { place: place.into(), function: function.clone() }
    };
    named.iter().zip(frames).map(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_compilers_number_is_left_out() {
        for (spellings, plain) in [
            (
                &["f(int)::{lambda(int)#2}::operator()(int) const", "f(int)::$_7::operator()(int) const"][..],
                "f::{lambda}::operator()",
            ),
            (&["app::main::{{closure}}", "app::main::{closure#3}"], "app::main::{closure}"),
            (&["<app::Tree<u8>>::insert", "app::Tree<T>::insert"], "app::Tree::insert"),
            (&["(anonymous namespace)::grow(int) [clone .cold]", "grow", "grow@@LIB_1.2"], "grow"),
            (&["_GLOBAL__sub_I_table", "__static_initialization_and_destruction_0(int, int)"], "{initializers}"),
        ] {
            for name in spellings {
                assert_eq!(function(name), plain);
            }
        }
    }

    #[test]
    fn libraries_lose_their_versions() {
        for name in
            ["libz.so", "libz.so.1.2.13", "libz-1.3.so", "libz-0123456789abcdef.so", "libz.cpython-311-x86_64.so"]
        {
            let library = Module { path: format!("/lib/{name}").into(), name: name.into(), build_id: Vec::new() };
            assert_eq!(module(Some(&library)), "[libz.so]");
        }
    }

    #[test]
    fn a_file_has_only_the_folders_that_tell_it_apart() {
        let files = [
            ("init", "/home/me/app/util.c", "util.c"),
            ("init", "/home/me/app/src/net/util.c", "net/util.c"),
            ("init", "/home/me/app/build/../src/net/util.c", "net/util.c"),
            ("init", "/home/me/app/a/x/util.c", "a/x/util.c"),
            ("init", "/home/me/app/zlib-1.3/x/util.c", "zlib/x/util.c"),
            ("other", "/home/me/app/src/net/util.c", "util.c"),
        ];
        let frame = |(function, file, _): (&str, &str, &str)| {
            let function = Some(function.into());
            let file = Some(file.into());
            Frame { function, file, line: None, module: None, offset: None, inlined: false, plumbing: false }
        };
        let places: Vec<_> = keys(&files.map(frame)).iter().map(|key| key.place.to_string()).collect();
        assert_eq!(places, files.map(|file| file.2));
    }
}
