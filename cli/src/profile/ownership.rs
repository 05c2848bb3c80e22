//! Guesses which frames are in the user's own code.

use super::options::frame_matches;
use super::tree::{Frame, Module};
use crate::symbols::{AllocatorFrames, SiteRules, crates_of_function, is_standard_crate};
use hashbrown::{HashMap, HashSet};
use std::path::Path;

/// For each frame, whether it is the user's own. An allocator frame never is.
pub(super) fn own_frames(frames: &[Frame], plumbing: &AllocatorFrames) -> Vec<bool> {
    let patterns = &plumbing.own.patterns;
    if !patterns.is_empty() {
        let matches = |frame| patterns.iter().any(|pattern| frame_matches(pattern, frame));
        return frames.iter().map(|frame| !frame.plumbing && matches(frame)).collect();
    }
    // Other rules, or none, leave the libraries' frames unmarked.
    let is_marked = plumbing.skips_any() && plumbing.rules() == SiteRules::LATEST;
    let libraries = (!is_marked).then(|| AllocatorFrames::new(Vec::new()).with_rules(SiteRules::LATEST));
    let go_root = frames.iter().find_map(go_root);
    let may_be_own = |frame: &Frame| {
        let Some(module) = frame.module.as_deref().filter(|_| !frame.plumbing) else { return false };
        let location = frame.location();
        (module.path.is_absolute() || frame.language().is_some())
            && !plumbing.libraries.is_dependency(&location, &module.path)
            && !libraries.as_ref().is_some_and(|libraries| libraries.matches(&location, &module.path))
            && !go_root.zip(frame.file.as_deref()).is_some_and(|(root, file)| file.starts_with(root))
    };
    let mut own: Vec<_> = frames.iter().map(may_be_own).collect();
    judge_without_sources(frames, &mut own);
    own
}

/// The folder of Go's standard library, if this frame is in its runtime.
fn go_root(frame: &Frame) -> Option<&str> {
    frame.function.as_deref().filter(|function| function.starts_with("runtime."))?;
    let file = frame.file.as_deref()?;
    file.rfind("/src/runtime/").map(|at| &file[..at + "/src/".len()])
}

/// Of the frames that have no source file, takes those for a dependency's that the rest of their module sets apart.
fn judge_without_sources(frames: &[Frame], own: &mut [bool]) {
    let mut modules = HashMap::<&Path, (&Module, Vec<usize>)>::new();
    for (at, module) in frames.iter().enumerate().filter_map(|(at, frame)| Some((at, frame.module.as_deref()?))) {
        modules.entry(&module.path).or_insert((module, Vec::new())).1.push(at);
    }
    // What a runtime names has no module that was linked.
    for (module, positions) in modules.values().filter(|(module, _)| module.path.is_absolute()) {
        // The user's code has debug information, so code without any came from a library that was linked in.
        let has_sources = positions.iter().any(|&at| own[at] && frames[at].file.is_some());
        let crates = if has_sources { None } else { own_crates(module, positions.iter().map(|&at| &frames[at])) };
        for &at in positions.iter().filter(|&&at| frames[at].file.is_none()) {
            let is_of = |own: &Vec<String>| crates_of(&frames[at]).iter().any(|name| is_among(name, own));
            own[at] = own[at] && !has_sources && crates.as_ref().is_none_or(is_of);
        }
    }
}

fn crates_of(frame: &Frame) -> Vec<String> {
    frame.function.as_deref().map(crates_of_function).unwrap_or_default()
}

/// The crates that have `main` or the module's name, if the module is in Rust and has any.
fn own_crates<'a>(module: &Module, frames: impl Iterator<Item = &'a Frame> + Clone) -> Option<Vec<String>> {
    let all: HashSet<_> = frames.clone().flat_map(crates_of).collect();
    all.iter().find(|name| is_standard_crate(name))?;
    let file = module.name.replace('-', "_");
    let file = file.strip_suffix(".so").map_or(&*file, |stem| stem.trim_start_matches("lib"));
    let with_main = frames.filter_map(|frame| frame.function.as_deref()?.strip_suffix("::main"));
    let own = all.iter().map(String::as_str).filter(|name| is_among(file, &[name])).chain(with_main);
    Some(Vec::from_iter(own.map(str::to_owned))).filter(|own| !own.is_empty())
}

/// Whether a name is one of these, or extends one as `app_core` and a test's `app_1f2e` do `app`.
fn is_among(name: &str, own: &[impl AsRef<str>]) -> bool {
    own.iter().filter_map(|own| name.strip_prefix(own.as_ref())).any(|rest| rest.is_empty() || rest.starts_with('_'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use regex::Regex;
    use std::sync::Arc;

    /// The own ones of the functions in `/p/app`, each of which may be followed by ` @ ` and its file.
    fn own<'a>(functions: &[&'a str], plumbing: &AllocatorFrames) -> Vec<&'a str> {
        let module = Arc::new(Module { path: "/p/app".into(), name: "app".into(), build_id: Vec::new() });
        let frame = |text: &&str| {
            let (function, file) = text.split_once(" @ ").map_or((*text, None), |(name, file)| (name, Some(file)));
            let (function, file, module) = (Some(function.into()), file.map(Into::into), Some(module.clone()));
            Frame { function, file, line: None, module, offset: None, inlined: false, plumbing: false }
        };
        let own = own_frames(&Vec::from_iter(functions.iter().map(frame)), plumbing);
        functions.iter().zip(own).filter(|(_, own)| *own).map(|(text, _)| text.split(" @ ").next().unwrap()).collect()
    }

    #[test]
    fn the_rest_of_a_module_tells_whose_a_frame_is() {
        for (functions, expected) in [
            (&["load(int)", "std::vector<int>::resize(unsigned long)", "_start"][..], &["load(int)"][..]),
            (&["inflate", "load @ /p/main.c"], &["load"]),
            (&["core::ptr::read", "tokio::spawn", "app::serve", "app_db::get", "main"], &["app::serve", "app_db::get"]),
            (&["std::rt::lang_start", "serde::de::read", "shop::main"], &["shop::main"]),
            (&["grid::refine", "app::solve"], &["grid::refine", "app::solve"]),
            (
                &["runtime.main @ /g/src/runtime/proc.go", "os.Open @ /g/src/os/file.go", "main.main @ /p/main.go"],
                &["main.main"],
            ),
        ] {
            assert_eq!(own(functions, &AllocatorFrames::none()), expected);
        }
    }

    #[test]
    fn patterns_take_the_place_of_the_guess() {
        let mut plumbing = AllocatorFrames::none();
        plumbing.own.patterns = vec![Regex::new("vendor/ours").unwrap()];
        assert_eq!(own(&["parse @ /p/vendor/ours/parse.c", "main @ /p/main.c"], &plumbing), ["parse"]);
    }
}
