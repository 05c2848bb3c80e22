//! Short names for sites and frames. They are not yet escaped.

use crate::model::figures::Figure;
use crate::profile::{CallTree, Frame, FrameId, GroupBy, Module, NodeId, Profile, Site, Truncation};
use crate::symbols::{offset_name, shorten};

#[doc(hidden)]
pub use crate::aliases::names::*;

/// What stands for callers that have no name.
pub const UNNAMED: &str = "…";

/// The mark of a frame that was found by a frame pointer.
pub(crate) const GUESSED: &str = " (guessed)";

/// The name of a site or a frame, and its place in the code, which may be empty.
pub struct ShortName {
    pub what: String,
    pub place: String,
}

fn code(function: Option<&str>, module: Option<&Module>, offset: Option<u64>) -> String {
    match (function, module, offset) {
        (Some(function), ..) => shorten(function),
        (None, _, Some(offset)) => offset_name(module.map(|module| module.name.as_str()), offset),
        (None, Some(module), None) => module.name.clone(),
        (None, None, None) => "(no stack)".to_owned(),
    }
}

fn place(file: Option<&str>, line: Option<u32>, module: Option<&Module>) -> String {
    match (file.and_then(|file| file.rsplit('/').next()), line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.to_owned(),
        (None, _) => module.map(|module| module.name.clone()).unwrap_or_default(),
    }
}

pub fn frame(frame: &Frame) -> ShortName {
    let module = frame.module.as_deref();
    ShortName {
        what: code(frame.function.as_deref(), module, frame.offset),
        place: place(frame.file.as_deref(), frame.line, module.filter(|_| frame.function.is_some())),
    }
}

pub fn site(site: &Site) -> ShortName {
    let module = site.module.as_deref();
    let whole = |what: &str| ShortName { what: what.to_owned(), place: String::new() };
    match (&site.label, &site.file) {
        (Some(label), _) => whole(label),
        (_, Some(file)) if site.function.is_none() && site.offset.is_none() => whole(file),
        _ => ShortName {
            what: code(site.function.as_deref(), module, site.offset),
            place: place(site.file.as_deref(), site.line, module.filter(|_| site.function.is_some())),
        },
    }
}

/// As in `load (cache.cpp:12)`.
pub(super) fn with_place(ShortName { what, place }: &ShortName) -> String {
    if place.is_empty() { what.clone() } else { format!("{what} ({place})") }
}

/// Whether a name is Rust's, whose paths grow too long to be shown whole.
pub(super) fn is_rust(ShortName { what, place }: &ShortName) -> bool {
    what.starts_with('<') || what.contains("{closure") || place.contains(".rs:")
}

/// A stack from its site outwards, without the frames that start every program and thread.
pub fn frames_from_site(tree: &CallTree, node: NodeId) -> Vec<&Frame> {
    ids_from_site(tree, node).into_iter().map(|id| tree.frame(id)).collect()
}

/// The ids of the [`frames_from_site`].
pub(super) fn ids_from_site(tree: &CallTree, node: NodeId) -> Vec<FrameId> {
    let (inner, callers) = tree.without_plumbing(node);
    let mut frames: Vec<_> =
        inner.iter().chain(tree.calls_of(callers).flat_map(|call| &call.frames)).copied().collect();
    let is_main =
        |&id: &FrameId| tree.frame(id).function.as_deref() == Some("main") && tree.frame(id).language().is_none();
    let is_startup = |&&id: &&FrameId| {
        let frame = tree.frame(id);
        frame.function.as_deref() == Some("_start")
            || frame.module.as_ref().is_some_and(|module| module.name.starts_with("libc.so"))
    };
    let kept = match frames.iter().rposition(is_main) {
        Some(main) => main + 1,
        None => frames.len() - frames.iter().skip(1).rev().take_while(is_startup).count(),
    };
    frames.truncate(kept);
    frames
}

/// For each frame of a stack from its site outwards, whether it is a guess.
pub(crate) fn guesses_from_site(tree: &CallTree, node: NodeId) -> impl Iterator<Item = bool> {
    let (inner, callers) = tree.without_plumbing(node);
    let skipped = tree.frames_of(node).count() - inner.len() - tree.frames_of(callers).count();
    tree.frames_with_guesses(node).skip(skipped).map(|(_, is_guess)| is_guess)
}

/// The callers in the site's largest stack, nearest first. Allocator frames are left out and recursion is folded.
/// Where some callers have names, an ellipsis stands for those that have none.
pub fn callers(profile: &Profile, site: &Site, by: Figure) -> Vec<String> {
    site.ranked(by, 1).top.first().map(|stack| callers_in(profile, stack.node)).unwrap_or_default()
}

/// The callers in any stack, as [`callers`] gives them.
pub fn callers_in(profile: &Profile, node: NodeId) -> Vec<String> {
    if !matches!(profile.group_by, GroupBy::Site | GroupBy::Function) {
        return Vec::new();
    }
    callers_among(frames_from_site(&profile.tree, node).into_iter().skip(1).map(|caller| (caller, true)).collect())
}

/// The names of some frames, as [`callers`] gives them. Each comes with whether its name is wanted.
pub(super) fn callers_among(mut callers: Vec<(&Frame, bool)>) -> Vec<String> {
    const ENOUGH: usize = 8;
    callers.retain(|(caller, _)| !caller.plumbing);
    let last_named = callers.iter().rposition(|&(caller, is_wanted)| is_wanted && caller.function.is_some());
    let last = last_named.or(callers.iter().take(ENOUGH).rposition(|&(_, is_wanted)| is_wanted));
    callers.truncate(last.map_or(0, |last| last + 1));
    let name = |(caller, is_wanted): (&Frame, bool)| {
        let is_shown = is_wanted && (caller.function.is_some() || last_named.is_none());
        if is_shown { frame(caller).what } else { UNNAMED.to_owned() }
    };
    let mut names: Vec<_> = callers.into_iter().map(name).collect();
    names.dedup();
    names.truncate(ENOUGH);
    names
}

pub fn truncation(truncation: Truncation) -> &'static str {
    match truncation {
        Truncation::Cut => "(cut at the depth limit)",
        Truncation::Broken => "(no caller could be found)",
    }
}
