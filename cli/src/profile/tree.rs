//! NamedStacks stacks, as a tree from the outermost call inwards. Stacks with the same frames are one node.

use crate::model::ids::{CallId, FrameId, NodeId};
use crate::symbols::Location;
use hashbrown::{HashMap, HashSet};
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    /// The last component of the path.
    pub name: String,
    pub build_id: Vec<u8>,
}

/// A place in the source.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub module: Option<Arc<Module>>,
    /// The address in the module, or in memory if there is no module. It is kept only where the function has no name.
    pub offset: Option<u64>,
    pub inlined: bool,
    /// Whether it only passes an allocation on, and so is not a site.
    pub plumbing: bool,
}

impl Frame {
    pub(crate) fn location(&self) -> Location {
        Location { function: self.function.clone(), file: self.file.clone(), line: self.line, inlined: self.inlined }
    }
}

/// Why a stack does not reach its outermost frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Truncation {
    /// The stack reached the depth limit.
    Cut,
    /// The unwinder could not find the next frame.
    Broken,
}

/// One return address: its frames innermost first, all but the last inlined. Or, with no frames, a truncation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
pub struct Call {
    pub frames: Vec<FrameId>,
    pub truncation: Option<Truncation>,
}

#[derive(Debug, Clone, Copy)]
struct Node {
    parent: NodeId,
    call: CallId,
}

#[derive(Debug, Clone)]
pub struct CallTree {
    pub frames: Vec<Frame>,
    pub calls: Vec<Call>,
    nodes: Vec<Node>,
    /// For each frame, whether it is in the user's own code. It is empty if none is.
    own: Vec<bool>,
    /// Whether views may fold the frames of dependencies.
    pub(crate) folds: bool,
    /// The calls whose code has no unwind table, so that their callers are guesses.
    without_table: HashSet<CallId>,
}

impl CallTree {
    /// The empty stack. Every other node is numbered above its parent.
    pub const ROOT: NodeId = 0;

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node as usize].parent
    }

    pub fn call_id(&self, node: NodeId) -> CallId {
        self.nodes[node as usize].call
    }

    pub fn frame(&self, frame: FrameId) -> &Frame {
        &self.frames[frame as usize]
    }

    /// A stack's calls, innermost first.
    pub fn calls_of(&self, node: NodeId) -> impl Iterator<Item = &Call> {
        let nodes = std::iter::successors(Some(node), |&node| Some(self.parent(node)));
        nodes.take_while(|&node| node != Self::ROOT).map(|node| &self.calls[self.call_id(node) as usize])
    }

    /// A stack's frames, innermost first.
    pub fn frames_of(&self, node: NodeId) -> impl Iterator<Item = &Frame> {
        self.calls_of(node).flat_map(|call| &call.frames).map(|&frame| self.frame(frame))
    }

    /// Whether the node's caller was found by a frame pointer, for want of an unwind table.
    pub(crate) fn guesses_caller(&self, node: NodeId) -> bool {
        self.without_table.contains(&self.call_id(node))
    }

    /// A stack's frames, innermost first, each with whether it is a guess.
    pub(crate) fn frames_with_guesses(&self, node: NodeId) -> impl Iterator<Item = (&Frame, bool)> {
        let inner_nodes = std::iter::successors(Some(node), |&node| Some(self.parent(node)));
        let guesses = std::iter::once(false).chain(inner_nodes.map(|node| self.guesses_caller(node)));
        let calls = self.calls_of(node).zip(guesses);
        calls.flat_map(move |(call, is_guess)| call.frames.iter().map(move |&frame| (self.frame(frame), is_guess)))
    }

    /// A stack from its site outwards: the frames that are left of the site's call, and that call's parent.
    /// A stack of nothing but plumbing stays whole.
    pub fn without_plumbing(&self, node: NodeId) -> (&[FrameId], NodeId) {
        let mut rest = node;
        for call in self.calls_of(node) {
            rest = self.parent(rest);
            if let Some(site) = call.frames.iter().position(|&frame| !self.frame(frame).plumbing) {
                return (&call.frames[site..], rest);
            }
        }
        (&[], node)
    }

    /// Says for each frame whether it is in the user's own code.
    pub(super) fn with_own_frames(self, own: Vec<bool>, folds: bool) -> Self {
        Self { own: if own.contains(&true) { own } else { Vec::new() }, folds, ..self }
    }

    pub(crate) fn is_own(&self, frame: FrameId) -> bool {
        self.own.get(frame as usize) == Some(&true)
    }

    /// A stack's innermost frame in the user's own code.
    pub(crate) fn own_frame(&self, node: NodeId) -> Option<FrameId> {
        self.own.first()?;
        self.calls_of(node).flat_map(|call| &call.frames).copied().find(|&frame| self.is_own(frame))
    }

    pub fn truncation(&self, node: NodeId) -> Option<Truncation> {
        self.calls_of(node).last()?.truncation
    }

    /// For every node, the innermost frame of its stack that passes `test`, which sees each frame once.
    pub fn innermost(&self, test: impl Fn(&Frame) -> bool) -> Vec<Option<FrameId>> {
        self.innermost_of(&self.frames.iter().map(test).collect::<Vec<_>>())
    }

    /// Like [`Self::innermost`], with the answer for each frame at hand.
    pub(crate) fn innermost_of(&self, passes: &[bool]) -> Vec<Option<FrameId>> {
        let of_call = |call: &Call| call.frames.iter().copied().find(|&frame| passes[frame as usize]);
        let of_calls: Vec<_> = self.calls.iter().map(of_call).collect();
        let mut found = Vec::with_capacity(self.nodes.len());
        found.push(None);
        for node in &self.nodes[1..] {
            found.push(of_calls[node.call as usize].or_else(|| found[node.parent as usize]));
        }
        found
    }
}

pub(crate) struct TreeBuilder {
    tree: CallTree,
    frames: HashMap<Frame, FrameId>,
    calls: HashMap<Call, CallId>,
    /// Most nodes have one child, made right after them, so only the others are hashed.
    first_children: Vec<NodeId>,
    later_children: HashMap<(NodeId, CallId), NodeId>,
}

impl TreeBuilder {
    pub fn new() -> Self {
        let root = Node { parent: CallTree::ROOT, call: 0 };
        Self {
            tree: CallTree {
                frames: Vec::new(),
                calls: vec![Call::default()],
                nodes: vec![root],
                own: Vec::new(),
                folds: false,
                without_table: HashSet::new(),
            },
            frames: HashMap::new(),
            calls: HashMap::new(),
            first_children: vec![CallTree::ROOT],
            later_children: HashMap::new(),
        }
    }

    /// Interns a frame. `is_plumbing` is asked only about a new frame. A frame whose own flag is set is another one
    /// than the same without it.
    pub fn frame(&mut self, frame: Frame, is_plumbing: impl FnOnce() -> bool) -> FrameId {
        *self.frames.entry(frame).or_insert_with_key(|frame| {
            self.tree.frames.push(Frame { plumbing: is_plumbing(), ..frame.clone() });
            self.tree.frames.len() as FrameId - 1
        })
    }

    pub fn call(&mut self, call: Call) -> CallId {
        *self.calls.entry(call).or_insert_with_key(|call| {
            self.tree.calls.push(call.clone());
            self.tree.calls.len() as CallId - 1
        })
    }

    pub fn frames_of_call(&self, call: CallId) -> impl Iterator<Item = &Frame> {
        self.tree.calls[call as usize].frames.iter().map(|&frame| self.tree.frame(frame))
    }

    /// Gives a call like this one, in which the frames that pass `test` are plumbing too.
    pub fn with_plumbing(&mut self, call: CallId, test: impl Fn(&Frame) -> bool) -> CallId {
        let mut call = self.tree.calls[call as usize].clone();
        for id in &mut call.frames {
            let frame = self.tree.frame(*id);
            if !frame.plumbing && test(frame) {
                *id = self.frame(Frame { plumbing: true, ..frame.clone() }, || true);
            }
        }
        self.call(call)
    }

    pub fn guess_callers_of(&mut self, call: CallId) {
        self.tree.without_table.insert(call);
    }

    #[inline]
    pub fn child(&mut self, parent: NodeId, call: CallId) -> NodeId {
        let new = self.tree.nodes.len() as NodeId;
        let child = match self.first_children[parent as usize] {
            CallTree::ROOT => {
                self.first_children[parent as usize] = new;
                new
            }
            first if self.tree.call_id(first) == call => first,
            _ => *self.later_children.entry((parent, call)).or_insert(new),
        };
        if child == new {
            self.tree.nodes.push(Node { parent, call });
            self.first_children.push(CallTree::ROOT);
        }
        child
    }

    /// Gives the tree so far, and starts again with its frames and calls but no stacks.
    pub fn take_stacks(&mut self) -> CallTree {
        let root = vec![self.tree.nodes[0]];
        let nodes = std::mem::replace(&mut self.tree.nodes, root);
        self.first_children = vec![CallTree::ROOT];
        self.later_children.clear();
        CallTree { nodes, ..self.tree.clone() }
    }

    pub fn finish(self) -> CallTree {
        self.tree
    }
}
