//! Gives the addresses in the processes' stack tables their names, and joins the tables into one tree.

use super::folding::{FoldedAddress, FoldedAddresses, told_apart};
use super::generated::GeneratedCode;
use super::leak_evidence::LeakEvidence;
use super::options::frame_matches;
use super::ownership::own_frames;
use super::python::{self, Unfolded};
use super::tree::{Call, CallTree, Frame, Module, TreeBuilder, Truncation};
use super::unnamed::UnnamedFunctions;
use crate::model::figures::Figure;
use crate::model::ids::{CallId, FrameId, NodeId};
use crate::replay::{FrameName, ProcessSummary, Row, StackTable};
use crate::symbols::{AllocatorFrames, Location, ModuleFile, SiteRules, Status, Symbolizer, fortran};
use hashbrown::HashMap;
use regex::Regex;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use track_format::event::{self, StackId};
use track_format::named_frame::Language;

/// The module of a frame, and the address in its file.
fn locate(table: &StackTable, frame: event::Frame) -> Option<(&ModuleFile, u64)> {
    let module = table.modules.get(&frame.module())?;
    Some((&module.file, frame.address().wrapping_sub(module.bias)))
}

/// The recorder's own frames are no part of the program. They lie under a signal handler or a thread's start.
fn is_recorder(file: &ModuleFile) -> bool {
    file.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libtrack.so"))
}

/// Whether a location is a function of `track.h`. Those are always inlined, and are no part of the program.
fn is_header(location: &Location) -> bool {
    location.inlined
        && location.file.as_deref().is_some_and(|file| Path::new(file).ends_with("track.h"))
        && location.function.as_deref().is_some_and(|function| function.starts_with("track_"))
}

/// The nodes and frames of a stack table that are to be named.
struct Wanted<'a> {
    table: &'a StackTable,
    nodes: Vec<bool>,
    frames: Vec<bool>,
}

impl<'a> Wanted<'a> {
    fn all(process: &'a ProcessSummary) -> Self {
        let table = &*process.stacks;
        Self { table, nodes: vec![true; table.nodes.len()], frames: vec![true; table.frames.len()] }
    }

    /// Wants the stacks of the shown heap. Of other heaps it wants those with GPU traffic, and those that leak or
    /// are in a scan, which the suppressions must see.
    fn for_heap(process: &'a ProcessSummary, shown: &str) -> Self {
        let table = &*process.stacks;
        let (mut nodes, mut frames) = (vec![false; table.nodes.len()], vec![false; table.frames.len()]);
        let has_traffic =
            |row: &Row| process.facts.gpu.has_started() && Figure::TRAFFIC.iter().any(|&it| row.figures[it] != 0);
        for heap in &process.heaps {
            let is_shown = heap.name == shown;
            let rows =
                heap.rows.iter().filter(|row| is_shown || row.figures.leaked_allocations != 0 || has_traffic(row));
            for row in rows {
                nodes[row.stack as usize] = true;
            }
        }
        for stack in table.scanned_stacks() {
            nodes[stack as usize] = true;
        }
        for (position, node) in table.nodes.iter().enumerate().skip(1).rev() {
            if nodes[position] {
                nodes[node.parent as usize] = true;
                frames[node.frame as usize] = true;
            }
        }
        Self { table, nodes, frames }
    }
}

/// The wanted addresses, by module and in order.
fn requests_for(wanted: &[Wanted]) -> Vec<(ModuleFile, Vec<u64>)> {
    let mut addresses = BTreeMap::<&ModuleFile, Vec<u64>>::new();
    for Wanted { table, frames, .. } in wanted {
        let mut by_id = HashMap::<_, Vec<u64>>::new();
        for (&frame, _) in table.frames.iter().zip(frames).filter(|(_, wanted)| **wanted) {
            by_id.entry(frame.module()).or_default().extend(locate(table, frame).map(|(_, address)| address));
        }
        for (id, found) in by_id {
            if let Some(module) = table.modules.get(&id).filter(|module| !is_recorder(&module.file)) {
                addresses.entry(&module.file).or_default().extend(found);
            }
        }
    }
    let request = |(file, mut addresses): (&ModuleFile, Vec<u64>)| {
        addresses.sort_unstable();
        addresses.dedup();
        (file.clone(), addresses)
    };
    addresses.into_iter().map(request).collect()
}

pub(crate) struct NamedStacks {
    pub tree: CallTree,
    /// For each process, the tree's node for each of its own. Those that were not named have the root.
    pub nodes: Vec<Vec<NodeId>>,
    pub modules: Vec<(Arc<Module>, Status)>,
    /// For each process, what else its suppressions depend on.
    pub evidence: Vec<LeakEvidence>,
    pub unnamed: UnnamedFunctions,
    unfolded: Option<Unfolded>,
}

impl NamedStacks {
    /// For every node, the innermost frame of its stack that a filter matches.
    pub fn matching(&self, filter: &Regex) -> Vec<Option<FrameId>> {
        let mut matches: Vec<_> = self.tree.frames.iter().map(|frame| frame_matches(filter, frame)).collect();
        for frame in self.unnamed.named_by(filter, &self.tree) {
            matches[frame as usize] = true;
        }
        self.tree.innermost_of(&matches)
    }

    /// The tree and each process's nodes, with the frames that have been folded away.
    pub fn as_recorded(&self) -> (&CallTree, &[Vec<NodeId>]) {
        self.unfolded.as_ref().map_or((&self.tree, &self.nodes), |it| (&it.tree, &it.nodes))
    }
}

pub(crate) fn name_stacks(
    processes: &[Arc<ProcessSummary>],
    symbolizer: &mut Symbolizer,
    plumbing: &AllocatorFrames,
) -> NamedStacks {
    let wanted: Vec<_> = processes.iter().map(|process| Wanted::all(process)).collect();
    name(processes, &wanted, symbolizer, plumbing)
}

/// Names only the stacks that a profile of this heap needs.
pub(crate) fn name_stacks_of(
    heap: &str,
    processes: &[Arc<ProcessSummary>],
    symbolizer: &mut Symbolizer,
    plumbing: &AllocatorFrames,
) -> NamedStacks {
    let wanted: Vec<_> = processes.iter().map(|process| Wanted::for_heap(process, heap)).collect();
    name(processes, &wanted, symbolizer, plumbing)
}

fn name(
    processes: &[Arc<ProcessSummary>],
    wanted: &[Wanted],
    symbolizer: &mut Symbolizer,
    plumbing: &AllocatorFrames,
) -> NamedStacks {
    let requests = requests_for(wanted);
    let mut namer = Namer { builder: TreeBuilder::new(), plumbing, calls: HashMap::new(), languages: HashMap::new() };
    let (mut modules, mut folded) = (Vec::new(), FoldedAddresses::new());
    for ((file, addresses), resolved) in requests.iter().zip(symbolizer.resolve(&requests)) {
        let name = file.path.file_name().unwrap_or(file.path.as_os_str()).to_string_lossy().into_owned();
        let module = Arc::new(Module { path: file.path.clone(), name, build_id: file.build_id.clone() });
        let mut calls = HashMap::with_capacity(addresses.len());
        for (&address, mut locations) in addresses.iter().zip(resolved.locations) {
            let candidates = symbolizer.candidates(file, address).filter(|_| plumbing.rules() > SiteRules::First);
            if let Some(candidates) = candidates.map(<[_]>::to_vec) {
                let shared = FoldedAddress { module: module.clone(), address, surviving: locations, candidates };
                locations = shared.locations(None);
                folded.insert((file, address), shared);
            }
            calls.insert(address, namer.call(Some(&module), address, &locations));
        }
        namer.calls.insert(file, calls);
        modules.push((module, resolved.status));
    }
    let mut nodes = Vec::new();
    for (process, wanted) in processes.iter().zip(wanted) {
        let mut own_calls = HashMap::new();
        for (stack, shared, callee) in told_apart(process, &wanted.nodes, &folded, symbolizer) {
            own_calls.insert(stack, namer.call(Some(&shared.module), shared.address, &shared.locations(Some(&callee))));
        }
        nodes.push(namer.add_table(wanted, &own_calls));
    }
    let unfolded = python::fold(&mut namer.builder, &mut nodes, processes, plumbing);
    let evidence = LeakEvidence::of_each(processes, symbolizer);
    let mut tree = namer.builder.finish();
    let files = modules.iter().zip(&requests).map(|((module, _), (file, _))| (&**module, file));
    let unnamed = UnnamedFunctions::find(&mut tree, files, symbolizer, plumbing);
    let own = own_frames(&tree.frames, plumbing);
    NamedStacks { tree: tree.with_own_frames(own, plumbing.skips_any()), nodes, modules, evidence, unnamed, unfolded }
}

struct Namer<'a> {
    builder: TreeBuilder,
    plumbing: &'a AllocatorFrames,
    calls: HashMap<&'a ModuleFile, HashMap<u64, CallId>>,
    languages: HashMap<Language, Arc<Module>>,
}

impl Namer<'_> {
    fn call(&mut self, module: Option<&Arc<Module>>, address: u64, locations: &[Location]) -> CallId {
        let path = module.map_or(Path::new(""), |module| &module.path);
        let frame = |location: &Location| {
            let Location { function, file, line, inlined } = location.clone();
            let renamed = function.as_deref().filter(|_| self.plumbing.rules() >= SiteRules::Second);
            let function = renamed.and_then(fortran::source_name).map(Arc::from).or(function);
            let offset = function.is_none().then_some(address);
            let frame = Frame { function, file, line, module: module.cloned(), offset, inlined, plumbing: false };
            self.builder.frame(frame, || self.plumbing.matches(location, path))
        };
        let frames = locations.iter().filter(|location| !is_header(location)).map(frame).collect();
        self.builder.call(Call { frames, truncation: None })
    }

    fn named_call(&mut self, name: &FrameName) -> CallId {
        let FrameName { language, function, file, line } = name.clone();
        let module = self.languages.entry(language).or_insert_with(|| Module::of_language(language).into()).clone();
        self.call(Some(&module), 0, &[Location { function: Some(function), file, line, inlined: false }])
    }

    fn call_outside_modules(&mut self, table: &StackTable, frame: event::Frame) -> CallId {
        if let Some(name) = table.named.get(&frame)
            && (self.plumbing.rules() >= SiteRules::Second || !table.lacks_table(frame))
        {
            return self.named_call(name);
        }
        let truncation = match frame {
            event::Frame::CUT => Truncation::Cut,
            event::Frame::BROKEN => Truncation::Broken,
            _ => {
                return self.call(None, frame.address(), &[Location::default()]);
            }
        };
        self.builder.call(Call { frames: Vec::new(), truncation: Some(truncation) })
    }

    /// `own_calls` has the nodes whose names depend on their callers.
    fn add_table(&mut self, wanted: &Wanted, own_calls: &HashMap<StackId, CallId>) -> Vec<NodeId> {
        let table = wanted.table;
        let modules: HashMap<_, _> =
            table.modules.iter().filter_map(|(&id, module)| Some((id, self.calls.get(&module.file)?))).collect();
        let known = |&frame: &event::Frame| modules.get(&frame.module())?.get(&locate(table, frame)?.1).copied();
        let known: Vec<_> = table.frames.iter().map(known).collect();
        drop(modules);
        let calls = known.into_iter().zip(&table.frames).zip(&wanted.frames);
        let is_program = |frame| !locate(table, frame).is_some_and(|(file, _)| is_recorder(file));
        let calls: Vec<_> = calls
            .map(|((call, &frame), &wanted)| {
                call.or_else(|| (wanted && is_program(frame)).then(|| self.call_outside_modules(table, frame)))
            })
            .collect();

        let lacks_table: Vec<_> = table.frames.iter().map(|&frame| table.lacks_table(frame)).collect();
        let mut generated = GeneratedCode::new(self.plumbing);
        let mut nodes = Vec::with_capacity(table.nodes.len());
        nodes.push(CallTree::ROOT);
        for (node, &wanted) in table.nodes.iter().zip(&wanted.nodes).skip(1) {
            let parent = nodes[node.parent as usize];
            let call = own_calls.get(&(nodes.len() as StackId)).copied().or(calls[node.frame as usize]);
            let lacks_table = lacks_table[node.frame as usize];
            let mut child =
                || call.map_or(parent, |call| generated.child(&mut self.builder, parent, call, lacks_table));
            nodes.push(if wanted { child() } else { CallTree::ROOT });
        }
        nodes
    }
}
