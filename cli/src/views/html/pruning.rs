//! Copies a profile's stacks into a page, as far as there is room.
//!
//! A stack that does not fit keeps the outer frames that do, then `(other)`, its own frame and its site. So the
//! totals of every frame that is shown from the top, and of every site, stay whole.

use super::stacks::{OTHER, PageFrame, PageStacks};
use crate::model::figures::{Figure, Figures};
use crate::profile::{CallTree, Frame, FrameId, NodeId, Site, language_name};
use crate::views::frame_tree::ROOT;
use crate::views::{folded_stack, names};

/// The total of each figure, by which a part is weighed: its weight is its largest share of any total.
pub struct ShareScale([f64; Figure::ALL.len()]);

impl ShareScale {
    pub fn of(parts: impl Iterator<Item = Figures>) -> Self {
        let mut totals = [1.0; Figure::ALL.len()];
        for part in parts {
            for (total, &figure) in totals.iter_mut().zip(Figure::ALL) {
                *total += part[figure].unsigned_abs() as f64;
            }
        }
        Self(totals)
    }

    pub fn weigh(&self, figures: &Figures) -> f64 {
        let shares =
            Figure::ALL.iter().zip(self.0).map(|(&figure, total)| figures[figure].unsigned_abs() as f64 / total);
        shares.fold(f64::MIN_POSITIVE, f64::max)
    }
}

/// The nodes that lead to any weight, the heaviest first. Each comes after its parent.
pub fn by_weight(tree: &CallTree, own: impl Iterator<Item = (NodeId, f64)>) -> Vec<NodeId> {
    let mut weights = vec![0.0; tree.node_count()];
    for (node, weight) in own {
        weights[node as usize] += weight;
    }
    for node in (1..weights.len()).rev() {
        weights[tree.parent(node as NodeId) as usize] += weights[node];
    }
    let mut nodes: Vec<_> = (1..weights.len() as NodeId).filter(|&node| weights[node as usize] > 0.0).collect();
    nodes.sort_by(|&one, &other| weights[other as usize].total_cmp(&weights[one as usize]));
    nodes
}

pub struct PrunedStacks<'a> {
    tree: &'a CallTree,
    pub stacks: PageStacks,
    /// For each of the profile's nodes, the innermost node of its stack that was kept.
    kept: Vec<NodeId>,
    /// The page's node for each node that was kept.
    copies: Vec<u32>,
    /// The page's frames for each of the profile's: as found for sure, and as guessed.
    frames: Vec<[Option<u32>; 2]>,
    sites: Vec<Option<FrameId>>,
    other: u32,
    /// The id of the site of stacks without frames.
    no_site: String,
}

impl<'a> PrunedStacks<'a> {
    /// Copies nodes in the `order` that [`by_weight`] gives, until they have `most_frames` frames.
    pub fn new(tree: &'a CallTree, order: &[NodeId], most_frames: usize) -> Self {
        let mut stacks = PageStacks::new();
        let no_site = Site::id_of(None);
        let mut pruned = Self {
            tree,
            other: stacks.stand_in(OTHER, &no_site),
            stacks,
            kept: vec![CallTree::ROOT; tree.node_count()],
            copies: vec![ROOT; tree.node_count()],
            frames: vec![[None; 2]; tree.frames.len()],
            sites: tree.innermost(|frame| !frame.plumbing),
            no_site,
        };
        let call = |node| &tree.calls[tree.call_id(node) as usize];
        let mut count = 0;
        for &node in order {
            count += call(node).frames.len();
            if count > most_frames {
                break;
            }
            pruned.kept[node as usize] = node;
        }
        // The page's node for the callers of each node that was kept.
        let mut callers = vec![ROOT; tree.node_count()];
        for node in 1..tree.node_count() {
            let parent = tree.parent(node as NodeId) as usize;
            if pruned.kept[node] == CallTree::ROOT {
                pruned.kept[node] = pruned.kept[parent];
                continue;
            }
            // One call may be a guess in some stacks only, so those get their own copy of it.
            callers[node] = match parent as NodeId != CallTree::ROOT && tree.guesses_caller(node as NodeId) {
                true => pruned.copy_call(callers[parent], parent as NodeId, true),
                false => pruned.copies[parent],
            };
            pruned.copies[node] = pruned.copy_call(callers[node], node as NodeId, false);
        }
        pruned
    }

    /// Adds the frames of a node's call under the page's node `copy`, and gives the innermost.
    fn copy_call(&mut self, mut copy: u32, node: NodeId, guessed: bool) -> u32 {
        let call = &self.tree.calls[self.tree.call_id(node) as usize];
        if let Some(truncation) = call.truncation {
            let frame = self.stacks.stand_in(names::truncation(truncation), &self.no_site);
            copy = self.stacks.child(copy, frame);
        }
        for &frame in call.frames.iter().rev() {
            let frame = self.frame(frame, guessed);
            copy = self.stacks.child(copy, frame);
        }
        copy
    }

    fn frame(&mut self, id: FrameId, guessed: bool) -> u32 {
        *self.frames[id as usize][usize::from(guessed)].get_or_insert_with(|| {
            let foreign = folded_stack::is_foreign(self.tree, id);
            let frame @ Frame { function, file, line, inlined, plumbing, .. } = self.tree.frame(id);
            self.stacks.frame(&PageFrame {
                name: &names::frame(frame).what,
                full: function.as_deref().unwrap_or_default(),
                file: file.as_deref().unwrap_or_default(),
                module: &frame.module.as_ref().map(|module| module.path.to_string_lossy()).unwrap_or_default(),
                site: &Site::id_of(Some(frame)),
                language: frame.language().and_then(language_name).unwrap_or_default(),
                line: *line,
                inlined: *inlined,
                plumbing: *plumbing,
                stand_in: false,
                own: self.tree.is_own(id),
                guessed,
                foreign,
                dependency: &foreign.then(|| folded_stack::dependency(frame)).flatten().unwrap_or_default(),
            })
        })
    }

    /// The page's frame for a stack's site.
    pub fn site(&mut self, node: NodeId) -> u32 {
        match self.sites[node as usize].or_else(|| self.tree.calls_of(node).next()?.frames.first().copied()) {
            Some(frame) => self.frame(frame, false),
            None => self.stacks.stand_in("(no stack)", &self.no_site),
        }
    }

    pub fn is_whole(&self, node: NodeId) -> bool {
        self.kept[node as usize] == node
    }

    /// Whether a stack lost callers of its site, and not only allocator frames inside it.
    pub fn lost_callers(&self, node: NodeId) -> bool {
        !self.is_whole(node) && self.kept[node as usize] <= self.tree.without_plumbing(node).1
    }

    /// The page's node for a stack.
    pub fn node(&mut self, node: NodeId) -> u32 {
        let mut copy = self.copies[self.kept[node as usize] as usize];
        if !self.is_whole(node) {
            copy = self.stacks.child(copy, self.other);
        }
        if copy == ROOT || self.lost_callers(node) {
            let own = self.tree.own_frame(node).filter(|&own| Some(own) != self.sites[node as usize]);
            if let Some(own) = own.filter(|_| own != self.tree.own_frame(self.kept[node as usize])) {
                let frame = self.frame(own, false);
                copy = self.stacks.child(copy, frame);
            }
            let site = self.site(node);
            copy = self.stacks.child(copy, site);
        }
        copy
    }
}
