//! Makes stacks with Python frames read as a Python programmer expects.
//!
//! The interpreter's own frames fold away, and native libraries allocate for the Python line that called them.

use super::options::frame_matches;
use super::tree::{Call, CallTree, Frame, TreeBuilder};
use super::warnings::Notice;
use crate::model::ids::{CallId, NodeId};
use crate::replay::ProcessSummary;
use crate::symbols::{AllocatorFrames, SiteRules};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use track_format::named_frame::Language;

/// The folders in which Python's packages and its standard extensions are installed.
const PACKAGE_FOLDERS: &[&str] = &["site-packages", "dist-packages", "lib-dynload"];
const SYSTEM_FOLDERS: &[&str] = &["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// The folders of CPython's own sources.
const SOURCE_FOLDERS: &[&str] = &["Include", "Modules", "Objects", "Parser", "Python"];

/// What a call is to a stack that has Python frames.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Python,
    Interpreter,
    /// Native code that the user has only installed.
    Library,
    Truncation,
    Other,
}

/// The files that hold the processes' interpreters.
struct Interpreters<'a>(BTreeSet<&'a Path>);

impl Interpreters<'_> {
    fn role(&self, tree: &CallTree, call: &Call) -> Role {
        let Some(frame) = call.frames.last().map(|&frame| tree.frame(frame)) else {
            return if call.truncation.is_some() { Role::Truncation } else { Role::Other };
        };
        match &frame.module {
            _ if frame.language() == Some(Language::Python) => Role::Python,
            Some(module) if self.0.contains(&*module.path) => {
                // A program that has the interpreter linked in has its own code in the same file.
                if module.name.contains("python") || is_cpython(frame) { Role::Interpreter } else { Role::Other }
            }
            Some(module) if self.is_installed(&module.path) => Role::Library,
            _ => Role::Other,
        }
    }

    /// Whether a library belongs to a package, to the system, or to the installation that an interpreter is part of.
    fn is_installed(&self, path: &Path) -> bool {
        // Such as `/opt/env/lib` for `/opt/env/bin/python3`. Paths from a run path lead through `..`.
        let prefixes = || self.0.iter().filter_map(|interpreter| interpreter.parent()?.parent());
        let is_in = |prefix: &Path| ["lib", "bin/../lib"].iter().any(|folder| path.starts_with(prefix.join(folder)));
        has_folder(path, PACKAGE_FOLDERS)
            || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || prefixes().any(is_in)
    }
}

fn has_folder(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|folder| names.iter().any(|&name| folder == name))
}

fn is_cpython(frame: &Frame) -> bool {
    frame.function.as_deref().is_some_and(|name| name.trim_start_matches('_').starts_with("Py"))
        || frame
            .file
            .as_deref()
            .and_then(|file| Path::new(file).parent()?.file_name())
            .is_some_and(|folder| SOURCE_FOLDERS.iter().any(|&name| folder == name))
}

/// The stacks as they were recorded, with each process's nodes. Suppressions may name frames that have folded away.
pub(crate) struct Unfolded {
    pub tree: CallTree,
    pub nodes: Vec<Vec<NodeId>>,
}

/// Rebuilds the builder's stacks if some have Python frames, and renumbers each process's `nodes`.
///
/// The first rules know no Python frames, so there those are dropped instead.
pub(super) fn fold(
    builder: &mut TreeBuilder,
    nodes: &mut [Vec<NodeId>],
    processes: &[Arc<ProcessSummary>],
    plumbing: &AllocatorFrames,
) -> Option<Unfolded> {
    let files = processes.iter().flat_map(|process| process.stacks.interpreters());
    let interpreters = Interpreters(files.map(|file| &*file.path).collect());
    let is_first = plumbing.rules() < SiteRules::Second;
    if interpreters.0.is_empty() || !is_first && !plumbing.skips_any() {
        return None;
    }
    let tree = builder.take_stacks();
    let roles: Vec<_> = tree.calls.iter().map(|call| interpreters.role(&tree, call)).collect();
    let new = if is_first { without_python(&tree, &roles, builder) } else { folded(&tree, &roles, builder, plumbing) };
    let recorded = (!is_first).then(|| nodes.to_vec());
    for node in nodes.iter_mut().flatten() {
        *node = new[*node as usize];
    }
    Some(Unfolded { tree, nodes: recorded? })
}

/// Each node but the root, in order: its parent, its call and that call's role.
fn steps<'a>(tree: &'a CallTree, roles: &'a [Role]) -> impl Iterator<Item = (usize, CallId, Role)> {
    let nodes = 1..tree.node_count() as NodeId;
    nodes.map(|node| (tree.parent(node) as usize, tree.call_id(node), roles[tree.call_id(node) as usize]))
}

fn without_python(tree: &CallTree, roles: &[Role], builder: &mut TreeBuilder) -> Vec<NodeId> {
    let mut new = vec![CallTree::ROOT];
    for (parent, call, role) in steps(tree, roles) {
        let is_python = role == Role::Python || role == Role::Truncation && parent != CallTree::ROOT as usize;
        new.push(if is_python { new[parent] } else { builder.child(new[parent], call) });
    }
    new
}

fn folded(tree: &CallTree, roles: &[Role], builder: &mut TreeBuilder, plumbing: &AllocatorFrames) -> Vec<NodeId> {
    let is_foreign = |frame: &Frame| !plumbing.own.patterns.iter().any(|pattern| frame_matches(pattern, frame));
    let as_plumbing =
        |(call, &role)| if role == Role::Library { builder.with_plumbing(call, is_foreign) } else { call };
    let beneath_python: Vec<_> = (0..).zip(roles).map(as_plumbing).collect();
    // For each node, whether it has a Python frame, its new node, and what a Python frame that it calls goes under.
    let mut new = vec![(false, CallTree::ROOT, CallTree::ROOT)];
    for (parent, call, role) in steps(tree, roles) {
        let (has_python, native, outer) = new[parent];
        let node = match role {
            Role::Interpreter => outer,
            // What lies outside a cut in the Python frames does not lead to the frames inside it.
            Role::Truncation => builder.child(CallTree::ROOT, call),
            _ => builder.child(outer, if has_python { beneath_python[call as usize] } else { call }),
        };
        let has_python = has_python || role == Role::Python;
        new.push((has_python, if has_python { node } else { builder.child(native, call) }, node));
    }
    new.into_iter().map(|(_, node, _)| node).collect()
}

/// One warning for each version of Python whose frames could not be read.
pub(super) fn warnings(processes: &[Arc<ProcessSummary>]) -> Vec<Notice> {
    let versions: BTreeSet<_> = processes.iter().filter_map(|it| it.stacks.python.unreadable.as_deref()).collect();
    let warning = |version| {
        let message = format!(
            "the frames of Python {version} cannot be read, so its stacks are native; tracker knows the usual builds \
             of CPython 3.9 to 3.14, and --python off records without this warning"
        );
        Notice::new("python_frames", message)
    };
    versions.into_iter().map(warning).collect()
}
