//! What code without unwind tables means for a stack: which callers are guesses, and which frames are an engine's.

use super::tree::{Call, CallTree, Frame, TreeBuilder, Truncation};
use crate::model::ids::{CallId, NodeId};
use crate::symbols::{AllocatorFrames, SiteRules, runtimes};
use hashbrown::{HashMap, HashSet};
use track_format::named_frame::Language;

/// Adds the nodes of stacks to a tree, outermost first.
pub(super) struct GeneratedCode {
    rules: SiteRules,
    hides_engines: bool,
    /// The nodes with a frame of the program's own JavaScript or Java. What the engine does inside one is plumbing.
    in_script: HashSet<NodeId>,
    /// What each call becomes inside such a node.
    inside: HashMap<CallId, CallId>,
}

fn is_script(frame: &Frame) -> bool {
    match frame.language() {
        Some(Language::JavaScript) => !runtimes::is_node_source(frame.file.as_deref()),
        Some(Language::Java) => !frame.function.as_deref().is_some_and(runtimes::is_java_library),
        _ => false,
    }
}

fn is_of_engine(frame: &Frame) -> bool {
    match frame.language() {
        Some(Language::Python) => false,
        Some(_) => !is_script(frame),
        None => frame.module.as_ref().is_none_or(|module| runtimes::is_engine(&module.path)),
    }
}

impl GeneratedCode {
    pub fn new(plumbing: &AllocatorFrames) -> Self {
        let (rules, hides_engines) = (plumbing.rules(), plumbing.skips_any());
        Self { rules, hides_engines, in_script: HashSet::new(), inside: HashMap::new() }
    }

    /// Gives the node of a call under `parent`. If its code lacks a table, that parent was a guess.
    #[inline]
    pub fn child(&mut self, builder: &mut TreeBuilder, parent: NodeId, call: CallId, lacks_table: bool) -> NodeId {
        if !lacks_table && self.in_script.is_empty() {
            return builder.child(parent, call);
        }
        if self.rules < SiteRules::Second {
            let broken = builder.call(Call { frames: Vec::new(), truncation: Some(Truncation::Broken) });
            let parent = builder.child(CallTree::ROOT, broken);
            return builder.child(parent, call);
        }
        let is_inside = self.in_script.contains(&parent);
        let call = match is_inside {
            true => *self.inside.entry(call).or_insert_with(|| builder.with_plumbing(call, is_of_engine)),
            false => call,
        };
        if lacks_table {
            builder.guess_callers_of(call);
        }
        let node = builder.child(parent, call);
        if is_inside || self.hides_engines && builder.frames_of_call(call).any(is_script) {
            self.in_script.insert(node);
        }
        node
    }
}
