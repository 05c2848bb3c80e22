//! A stack from its site outwards, in which each run of frames outside the user's own code is one line.

use super::names;
use crate::profile::{CallTree, Frame, FrameId, NodeId};
use crate::symbols::{crate_of_source, crates_of_function, is_standard_crate, library_name, shorten};

/// How many dependencies a folded line names.
const NAMED: usize = 3;

/// A line of a stack. Its text is not yet escaped.
pub enum StackLine<'a> {
    Frame {
        frame: &'a Frame,
        is_guess: bool,
    },
    /// As in `(57 frames of tokio, std)`.
    Folded(String),
}

/// The site's own line is always there. A stack that has none of the user's code stays whole.
pub fn lines(tree: &CallTree, node: NodeId) -> Vec<StackLine<'_>> {
    let ids: Vec<_> = names::ids_from_site(tree, node).into_iter().zip(names::guesses_from_site(tree, node)).collect();
    let has_own = ids.iter().any(|&(id, _)| tree.is_own(id));
    let (site, callers) = ids.split_at(ids.len().min(1));
    let folds = |(id, _)| has_own && is_foreign(tree, id);
    let runs = site.chunks(1).chain(callers.chunk_by(|&inner, &outer| folds(inner) && folds(outer)));
    let line = |run: &[_]| match run {
        &[(only, is_guess)] => StackLine::Frame { frame: tree.frame(only), is_guess },
        _ => StackLine::Folded(folded(run.iter().map(|&(id, _)| tree.frame(id)).collect())),
    };
    runs.map(line).collect()
}

/// Whether a frame folds with its like. An address in no module may be anyone's, and never does.
pub(super) fn is_foreign(tree: &CallTree, id: FrameId) -> bool {
    tree.folds && !tree.is_own(id) && tree.frame(id).module.is_some()
}

fn folded(frames: Vec<&Frame>) -> String {
    let mut names = Vec::new();
    for name in frames.iter().filter_map(|frame| dependency(frame)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    // The standard library is in nearly every run, and tells least.
    names.sort_by_key(|name| name == "std");
    let more = if names.len() > NAMED { " and others" } else { "" };
    names.truncate(NAMED);
    let of = if names.is_empty() { "" } else { " of " };
    format!("({} frames{of}{}{more})", frames.len(), names.join(", "))
}

/// The name of the library, package, crate or namespace that a frame is of.
pub(super) fn dependency(frame: &Frame) -> Option<String> {
    let (file, function) = (frame.file.as_deref().unwrap_or_default(), frame.function.as_deref().unwrap_or_default());
    let library = frame.module.as_ref().map(|module| library_name(&module.path)).filter(|name| !name.is_empty());
    let package = || {
        let inside = ["-packages/", "/node_modules/"].iter().find_map(|folder| file.rsplit_once(folder))?.1;
        inside.split('/').next().map(str::to_owned)
    };
    let scope = || shorten(function).split_once("::").map(|(scope, _)| scope.to_owned());
    let name = (library.map(str::to_owned).or_else(package))
        .or_else(|| file.starts_with("/rustc/").then(|| "std".to_owned()))
        .or_else(|| crate_of_source(file))
        .or_else(|| crates_of_function(function).into_iter().next())
        .or_else(|| scope().filter(|scope| !scope.starts_with('<')))?;
    Some(if is_standard_crate(&name) { "std".to_owned() } else { name })
}
