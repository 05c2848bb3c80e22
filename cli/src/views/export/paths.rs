//! Stacks as other tools take them: a tree with a node for each frame, inlined or not, in which stacks that
//! would read the same are one path.

use super::{NO_STACK, caveat, function_name};
use crate::model::figures::Figure;
use crate::profile::{CallTree, FrameId, NodeId, Profile};
use crate::views::escape::printable;
use crate::views::names;
use hashbrown::HashMap;

pub type PathId = u32;
pub type LabelId = u32;

/// The empty path. Every other is numbered above its parent.
pub const ROOT: PathId = 0;

/// What tells frames apart.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Name,
    File,
    Line,
}

/// A frame. Its texts have no control characters, and are empty where unknown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Label {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub module: String,
}

impl Label {
    /// As Valgrind's tools write a frame after its address.
    pub fn in_words(&self) -> String {
        let Self { function, file, line, module } = self;
        match file.rsplit('/').next().filter(|name| !name.is_empty()) {
            Some(name) => format!("{function} ({name}:{line})"),
            None if module.is_empty() => function.clone(),
            None => format!("{function} (in {module})"),
        }
    }
}

pub struct Paths {
    pub labels: Vec<Label>,
    steps: Vec<(PathId, LabelId)>,
    /// By node of the profile's tree; [`ROOT`] if its stack was not chosen.
    of_stacks: Vec<PathId>,
}

impl Paths {
    pub fn of(profile: &Profile, detail: Detail, stacks: impl Iterator<Item = NodeId>) -> Self {
        Builder::new(&profile.tree, detail).finish(stacks)
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn of_stack(&self, node: NodeId) -> Option<PathId> {
        Some(self.of_stacks[node as usize]).filter(|&path| path != ROOT)
    }

    pub fn parent(&self, path: PathId) -> PathId {
        self.steps[path as usize].0
    }

    pub fn label_id(&self, path: PathId) -> LabelId {
        self.steps[path as usize].1
    }

    pub fn label(&self, path: PathId) -> &Label {
        &self.labels[self.label_id(path) as usize]
    }

    pub fn innermost_first(&self, path: PathId) -> Vec<LabelId> {
        let paths = std::iter::successors(Some(path), |&path| Some(self.parent(path)));
        paths.take_while(|&path| path != ROOT).map(|path| self.label_id(path)).collect()
    }
}

/// The paths that have any of one figure.
pub struct Weighted {
    pub paths: Paths,
    /// By path, without what its callees have.
    pub own: Vec<i64>,
}

/// A path, as a walk through the tree meets it.
pub struct Visit {
    pub path: PathId,
    /// 0 for the root.
    pub depth: usize,
    /// With what its callees have.
    pub total: i64,
    /// The weight of all that lies to its left.
    pub start: i64,
}

impl Weighted {
    /// With `flagged`, figures that have a caveat get it for their outermost frame.
    pub fn of(profile: &Profile, figure: Figure, detail: Detail, flagged: bool) -> Self {
        let stacks = || profile.sites.iter().flat_map(|site| &site.stacks).filter(|stack| stack.figures[figure] > 0);
        let mut builder = Builder::new(&profile.tree, detail);
        if let Some(caveat) = caveat(profile).filter(|_| flagged) {
            builder.outermost = builder.remark(ROOT, &format!("[{caveat}]"));
        }
        let paths = builder.finish(stacks().map(|stack| stack.node));
        let mut own = vec![0_i64; paths.len()];
        for stack in stacks() {
            let weight = &mut own[paths.of_stacks[stack.node as usize] as usize];
            *weight = weight.saturating_add(stack.figures[figure]);
        }
        Self { paths, own }
    }

    /// Every path before its callees, and those in the order of their names.
    pub fn walk(&self) -> impl Iterator<Item = Visit> {
        let (paths, mut totals) = (&self.paths, self.own.clone());
        let mut callees: Vec<_> = (1..paths.len() as PathId).rev().collect();
        for &path in &callees {
            let parent = paths.parent(path) as usize;
            totals[parent] = totals[parent].saturating_add(totals[path as usize]);
        }
        callees.sort_unstable_by_key(|&path| (paths.parent(path), &paths.label(path).function, path));
        let mut ahead = vec![Visit { path: ROOT, depth: 0, total: totals[0], start: 0 }];
        std::iter::from_fn(move || {
            let visit = ahead.pop()?;
            let first = callees.partition_point(|&path| paths.parent(path) < visit.path);
            let (known, mut start) = (ahead.len(), visit.start);
            for &path in callees[first..].iter().take_while(|&&path| paths.parent(path) == visit.path) {
                let total = totals[path as usize];
                ahead.push(Visit { path, depth: visit.depth + 1, total, start });
                start = start.saturating_add(total);
            }
            ahead[known..].reverse();
            Some(visit)
        })
    }

    /// Each stack, outermost frame first, and its weight.
    pub fn stacks(&self) -> impl Iterator<Item = (Vec<LabelId>, i64)> {
        self.walk().filter(|visit| self.own[visit.path as usize] != 0).map(|Visit { path, .. }| {
            let mut labels = self.paths.innermost_first(path);
            labels.reverse();
            (labels, self.own[path as usize])
        })
    }
}

struct Builder<'a> {
    tree: &'a CallTree,
    detail: Detail,
    paths: Paths,
    /// What all stacks hang from.
    outermost: PathId,
    label_ids: HashMap<Label, LabelId>,
    of_frames: Vec<Option<LabelId>>,
    callees: HashMap<(PathId, LabelId), PathId>,
    /// By node, with all its frames; [`ROOT`] until it is known.
    of_nodes: Vec<PathId>,
}

impl<'a> Builder<'a> {
    fn new(tree: &'a CallTree, detail: Detail) -> Self {
        let unknown = vec![ROOT; tree.node_count()];
        Self {
            tree,
            detail,
            paths: Paths { labels: Vec::new(), steps: vec![(ROOT, 0)], of_stacks: unknown.clone() },
            outermost: ROOT,
            label_ids: HashMap::new(),
            of_frames: vec![None; tree.frames.len()],
            callees: HashMap::new(),
            of_nodes: unknown,
        }
    }

    fn finish(mut self, stacks: impl Iterator<Item = NodeId>) -> Paths {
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
        let (tree, mut unknown) = (self.tree, Vec::new());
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
        innermost_first.iter().rev().fold(caller, |path, &frame| {
            let label = self.of_frames[frame as usize].unwrap_or_else(|| self.label_of(frame));
            self.of_frames[frame as usize] = Some(label);
            self.callee(path, label)
        })
    }

    fn remark(&mut self, caller: PathId, text: &str) -> PathId {
        let label = self.label_id(Label { function: text.to_owned(), ..Label::default() });
        self.callee(caller, label)
    }

    fn label_of(&mut self, frame: FrameId) -> LabelId {
        let frame = self.tree.frame(frame);
        let mut label = Label { function: printable(&function_name(frame)).into_owned(), ..Label::default() };
        if self.detail >= Detail::File {
            label.file = printable(frame.file.as_deref().unwrap_or_default()).into_owned();
            label.module =
                frame.module.iter().map(|module| printable(&module.path.to_string_lossy()).into_owned()).collect();
        }
        if self.detail >= Detail::Line {
            label.line = frame.line.unwrap_or(0);
        }
        self.label_id(label)
    }

    fn label_id(&mut self, label: Label) -> LabelId {
        *self.label_ids.entry(label).or_insert_with_key(|label| {
            self.paths.labels.push(label.clone());
            self.paths.labels.len() as LabelId - 1
        })
    }

    fn callee(&mut self, caller: PathId, label: LabelId) -> PathId {
        *self.callees.entry((caller, label)).or_insert_with(|| {
            self.paths.steps.push((caller, label));
            self.paths.steps.len() as PathId - 1
        })
    }
}
