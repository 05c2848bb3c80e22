//! A process's stacks, as addresses.

use super::blind_spots::BlindSpots;
use super::limits::{MAX_DEPTH, MAX_FRAMES, MAX_NODES, at_most};
use super::renumbering::Renumbering;
use super::scanned::ProcessScans;
use super::text::lossy_text;
use crate::folded;
use crate::trace::ModuleFile;
use anyhow::{Result, ensure};
use hashbrown::{HashMap, HashSet};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use track_format::event::{EMPTY_STACK, Event, Frame, HeapId, ModuleId, NO_MODULE, Node, StackId};
use track_format::named_frame::{Language, NamedFrame};
use track_format::python::PythonNote;
use track_format::unpack::Batch;

#[derive(Debug, Clone)]
pub struct LoadedModule {
    pub file: ModuleFile,
    /// A run-time address less this is the address in the file.
    pub bias: u64,
}

/// What the trace says of a frame that lies in no module.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FrameName {
    pub language: Language,
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// What the trace says of a process's Python interpreter.
#[derive(Debug, Clone, Default)]
pub(crate) struct PythonFacts {
    /// The modules that have held it.
    pub modules: BTreeSet<ModuleId>,
    /// The heap of its objects, which also gets the frees of other blocks.
    pub objects: Option<HeapId>,
    /// Its version, if its frames could not be read.
    pub unreadable: Option<String>,
}

impl PythonFacts {
    pub fn note(&mut self, note: PythonNote) {
        match note {
            PythonNote::Interpreter { module } => _ = self.modules.insert(module),
            PythonNote::Objects { heap } => self.objects = Some(heap),
            PythonNote::Unreadable { version } => self.unreadable = Some(lossy_text(version)),
            _ => {}
        }
    }
}

/// All the stack tables of a process, merged into one.
#[derive(Debug, Clone)]
pub struct StackTable {
    pub frames: Vec<Frame>,
    /// The first is a placeholder for [`EMPTY_STACK`].
    pub nodes: Vec<Node>,
    pub modules: HashMap<ModuleId, LoadedModule>,
    pub(crate) named: HashMap<Frame, FrameName>,
    /// The frames that have no unwind table. Frame 0 stands for all generated code.
    pub(crate) without_table: HashSet<Frame>,
    pub(crate) python: PythonFacts,
    pub(crate) blind_spots: BlindSpots,
    /// The process's scans, in a summary's table. They travel here since a `ProcessSummary` can gain no field.
    pub(crate) scans: Option<Arc<ProcessScans>>,
    /// How many ended processes the table stands for; 0 for that of a single one.
    pub(crate) merged_processes: u64,
    /// The trace's number for the latest table.
    table: Option<u32>,
    /// `None` until there is a second table.
    renumbering: Option<Renumbering>,
    /// The depth of each node of the latest table, by the trace's numbers.
    depths: Vec<u16>,
}

impl Default for StackTable {
    fn default() -> Self {
        let nodes = vec![Node { parent: EMPTY_STACK, frame: 0 }];
        Self {
            frames: Vec::new(),
            nodes,
            modules: HashMap::new(),
            named: HashMap::new(),
            without_table: HashSet::new(),
            python: PythonFacts::default(),
            blind_spots: BlindSpots::default(),
            scans: None,
            merged_processes: 0,
            table: None,
            renumbering: None,
            depths: Vec::new(),
        }
    }
}

impl StackTable {
    /// The stacks of the blocks in the last scan.
    pub(crate) fn scanned_stacks(&self) -> impl Iterator<Item = StackId> {
        let scan = self.scans.iter().flat_map(|scans| &scans.last);
        scan.flat_map(|scan| &scan.blocks.origins).map(|origin| origin.stack)
    }

    /// A hash of each stack, which is the same in every table that has that stack.
    pub(crate) fn fingerprints(&self) -> Vec<u64> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let files: HashMap<_, _> =
            self.modules.iter().map(|(id, it)| (id, (hasher.hash_one(&it.file), it.bias))).collect();
        let of_frame = |frame: &Frame| match (files.get(&frame.module()), self.named.get(frame)) {
            (Some(&(file, bias)), _) => hasher.hash_one((file, Frame(frame.address().wrapping_sub(bias)).address())),
            (None, Some(name)) => hasher.hash_one(name),
            (None, None) => frame.address(),
        };
        let frames: Vec<_> = self.frames.iter().map(of_frame).collect();
        let mut stacks = vec![0];
        for node in &self.nodes[1..] {
            stacks.push(hasher.hash_one((stacks[node.parent as usize], frames[node.frame as usize])));
        }
        stacks
    }

    /// The frame that called the allocator.
    pub(crate) fn innermost_frame(&self, stack: StackId) -> Option<Frame> {
        let node = self.nodes.get(stack as usize).filter(|_| stack != EMPTY_STACK)?;
        self.frames.get(node.frame as usize).copied()
    }

    /// Whether a frame's code has no unwind table, so that its caller is a guess.
    pub(crate) fn lacks_table(&self, frame: Frame) -> bool {
        match frame.module() {
            NO_MODULE => frame != Frame::CUT && frame != Frame::BROKEN && self.without_table.contains(&Frame(0)),
            Frame::NUMBERED => self.named.get(&frame).is_some_and(|name| name.language != Language::Python),
            _ => self.without_table.contains(&frame),
        }
    }

    /// The files of the Python interpreters whose frames it has.
    pub(crate) fn interpreters(&self) -> impl Iterator<Item = &ModuleFile> {
        self.python.modules.iter().filter_map(|id| Some(&self.modules.get(id)?.file))
    }

    pub(crate) fn name_frame(&mut self, &NamedFrame { frame, language, function, file, line }: &NamedFrame) {
        let (file, line) = ((!file.is_empty()).then(|| lossy_text(file).into()), (line != 0).then_some(line));
        self.named.insert(Frame(frame), FrameName { language, function: lossy_text(function).into(), file, line });
    }

    /// Adds a batch's frames and nodes, and gives its events with this table's numbers.
    pub(crate) fn extend<'a>(&mut self, batch: &'a Batch) -> Result<Cow<'a, [Event]>> {
        let previous = self.table.replace(batch.table);
        if previous != Some(batch.table) {
            self.depths = vec![0];
            if previous.is_some() {
                self.renumbering.get_or_insert_with(|| Renumbering::new(&self.frames, &self.nodes)).begin_table();
            }
        }
        let frames = self.renumbering.as_ref().map_or(self.frames.len(), Renumbering::frame_count);
        let next = (frames as u32, self.depths.len() as u32);
        ensure!((batch.first_frame, batch.first_node) == next, "a part of its stack table is missing");
        at_most(self.nodes.len() + batch.nodes.len(), MAX_NODES, "stack nodes")?;
        at_most(self.frames.len() + batch.frames.len(), MAX_FRAMES, "code addresses")?;
        for node in &batch.nodes {
            let depth = self.depths[node.parent as usize] + 1;
            at_most(depth.into(), MAX_DEPTH, "frames in one stack")?;
            self.depths.push(depth);
        }
        if let Some(renumbering) = &mut self.renumbering {
            return Ok(renumbering.merge(batch, &mut self.frames, &mut self.nodes).into());
        }
        self.frames.extend(&batch.frames);
        self.nodes.extend(&batch.nodes);
        Ok(batch.events.as_slice().into())
    }
}

impl StackTable {
    /// The frames and nodes. What describes them is folded as notes.
    pub(crate) fn fold(&self) -> folded::Stacks {
        let first_table = || ((0..self.frames.len() as u32).collect(), (1..self.nodes.len() as u32).collect());
        let (table_frames, table_nodes) = self.renumbering.as_ref().map_or_else(first_table, Renumbering::latest_table);
        let node = |(id, node): (StackId, &Node)| folded::Node { distance: id - node.parent, frame: node.frame };
        folded::Stacks {
            frames: self.frames.iter().map(|frame| frame.0).collect(),
            nodes: (1..).zip(&self.nodes[1..]).map(node).collect(),
            table: self.table,
            table_frames,
            table_nodes,
        }
    }

    /// The table must be empty.
    pub(crate) fn unfold(&mut self, stored: &folded::Stacks) -> Option<()> {
        let folded::Stacks { frames, nodes, table, table_frames, table_nodes } = stored;
        let is_frame = |&frame: &u32| (frame as usize) < frames.len();
        (frames.len() <= MAX_FRAMES && nodes.len() < MAX_NODES && table_frames.iter().all(is_frame)).then_some(())?;
        let mut depths = vec![0_u16];
        for (id, &folded::Node { distance, frame }) in (1_u32..).zip(nodes) {
            let parent = id.checked_sub(distance).filter(|_| is_frame(&frame))?;
            depths.push(depths.get(parent as usize).filter(|&&depth| usize::from(depth) < MAX_DEPTH)? + 1);
            self.nodes.push(Node { parent, frame });
        }
        self.frames = frames.iter().copied().map(Frame).collect();
        self.table = *table;
        self.depths =
            [0].iter().chain(table_nodes).map(|&id| depths.get(id as usize).copied()).collect::<Option<_>>()?;
        let is_first = table_frames.iter().copied().eq(0..frames.len() as u32)
            && table_nodes.iter().copied().eq(1..=nodes.len() as u32);
        if !is_first && table.is_some() {
            self.renumbering =
                Some(Renumbering::new(&self.frames, &self.nodes).with_latest_table(table_frames, table_nodes));
        }
        Some(())
    }
}
