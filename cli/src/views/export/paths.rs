//! A profile's stacks as other tools take them: one frame a node, inlined or not, and stacks that read alike joined.

use super::captions::{NO_STACK, function_name};
use crate::profile::{CallTree, FrameId, NodeId};
use crate::views::escape::printable;
use crate::views::frame_tree::{FrameTree, LabelId, PathId, ROOT};
use crate::views::names;

/// How much of a frame tells it from others.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum FrameDetail {
    Name,
    File,
    Line,
}

/// A frame as it is exported. Its texts have no control characters, and are empty where unknown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FrameLabel {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub module: String,
}

impl FrameLabel {
    /// The frame as Valgrind's tools write it after its address.
    pub fn in_words(&self) -> String {
        let Self { function, file, line, module } = self;
        match file.rsplit('/').next().filter(|name| !name.is_empty()) {
            Some(name) => format!("{function} ({name}:{line})"),
            None if module.is_empty() => function.clone(),
            None => format!("{function} (in {module})"),
        }
    }
}

/// The stacks that are exported.
pub struct ExportedStacks {
    pub tree: FrameTree<FrameLabel>,
    /// The path of each node of the profile's tree, which is [`ROOT`] if its stack is not exported.
    pub of_stacks: Vec<PathId>,
}

impl ExportedStacks {
    /// The paths of `stacks`. If there is a `remark`, it is the outermost frame of them all.
    pub fn new(
        calls: &CallTree,
        detail: FrameDetail,
        remark: Option<&str>,
        stacks: impl Iterator<Item = NodeId>,
    ) -> Self {
        let mut builder = PathBuilder::new(calls, detail);
        if let Some(remark) = remark {
            builder.outermost = builder.remark(ROOT, remark);
        }
        builder.finish(stacks)
    }
}

struct PathBuilder<'a> {
    tree: &'a CallTree,
    detail: FrameDetail,
    paths: ExportedStacks,
    /// The path that all stacks hang from.
    outermost: PathId,
    /// The label of each frame of the profile, once it is known.
    of_frames: Vec<Option<LabelId>>,
    /// The path of each node with all its frames, which is [`ROOT`] until it is known.
    of_nodes: Vec<PathId>,
}

impl<'a> PathBuilder<'a> {
    fn new(tree: &'a CallTree, detail: FrameDetail) -> Self {
        let unknown = vec![ROOT; tree.node_count()];
        Self {
            tree,
            detail,
            paths: ExportedStacks { tree: FrameTree::new(), of_stacks: unknown.clone() },
            outermost: ROOT,
            of_frames: vec![None; tree.frames.len()],
            of_nodes: unknown,
        }
    }

    fn finish(mut self, stacks: impl Iterator<Item = NodeId>) -> ExportedStacks {
        for node in stacks {
            let (site, callers) = self.tree.without_plumbing(node);
            let callers = self.whole(callers);
            let path = self.frames(callers, site);
            self.paths.of_stacks[node as usize] =
                if path == self.outermost { self.remark(path, NO_STACK) } else { path };
        }
        self.paths
    }

    fn whole(&mut self, mut node: NodeId) -> PathId {
        let tree = self.tree;
        let mut unknown = Vec::new();
        while node != CallTree::ROOT && self.of_nodes[node as usize] == ROOT {
            unknown.push(node);
            node = tree.parent(node);
        }
        let mut path = if node == CallTree::ROOT { self.outermost } else { self.of_nodes[node as usize] };
        for node in unknown.into_iter().rev() {
            let call = &tree.calls[tree.call_id(node) as usize];
            path = match call.truncation {
                Some(why) => self.remark(path, names::truncation(why)),
                None => self.frames(path, &call.frames),
            };
            self.of_nodes[node as usize] = path;
        }
        path
    }

    fn frames(&mut self, caller: PathId, innermost_first: &[FrameId]) -> PathId {
        let mut path = caller;
        for &frame in innermost_first.iter().rev() {
            let label = self.of_frames[frame as usize].unwrap_or_else(|| self.label_of(frame));
            self.of_frames[frame as usize] = Some(label);
            path = self.paths.tree.child(path, label);
        }
        path
    }

    fn remark(&mut self, caller: PathId, text: &str) -> PathId {
        let label = self.paths.tree.intern(FrameLabel { function: text.to_owned(), ..FrameLabel::default() });
        self.paths.tree.child(caller, label)
    }

    fn label_of(&mut self, frame: FrameId) -> LabelId {
        let frame = self.tree.frame(frame);
        let mut label = FrameLabel { function: printable(&function_name(frame)).into_owned(), ..FrameLabel::default() };
        if self.detail >= FrameDetail::File {
            label.file = printable(frame.file.as_deref().unwrap_or_default()).into_owned();
            label.module =
                frame.module.iter().map(|module| printable(&module.path.to_string_lossy()).into_owned()).collect();
        }
        if self.detail >= FrameDetail::Line {
            label.line = frame.line.unwrap_or(0);
        }
        self.paths.tree.intern(label)
    }
}
