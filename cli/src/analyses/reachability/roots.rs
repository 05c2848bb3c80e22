//! Marks a scan's blocks from its roots, and from all else that shows a block to be in use.

use super::algorithms::Marking;
use crate::model::graph::{Graph, Vertex};
use crate::model::heap_kind::HeapKind;
use crate::profile::{Root, RootClass};
use crate::replay::{BlockOrigin, ProcessScans, Scan, ScanModule, StackTable};
use std::collections::BTreeMap;
use track_format::event::MMAP_HEAP;

/// How long a chain of pools is followed, each held from a slot of the one before. Past that all count as in use.
const MAX_ROUNDS: usize = 64;

/// The roots of a scan, and what they lead to.
pub struct Rooted<'a> {
    pub marking: Marking<'a>,
    pub roots: Vec<Root>,
    /// The blocks that each root points to.
    pub targets: Graph,
}

/// The module of the code that called the allocator.
fn allocating_module<'a>(scan: &'a Scan, stacks: &StackTable, origin: &BlockOrigin) -> Option<&'a ScanModule> {
    let address = stacks.innermost_frame(origin.stack)?.address();
    scan.modules.values().find(|module| module.addresses.contains(&address))
}

/// Whether a scan can tell that a block is lost. A collector finds its objects by means of its own, and nothing points to
/// the blocks of a heap that hands out offsets, or that lies outside the memory that the scan knows.
pub fn can_judge(scan: &Scan, block: Vertex) -> bool {
    let origin = scan.blocks.origin(block);
    let is_in_memory = || scan.blocks.container(block).is_some() || scan.root_at(scan.blocks.start(block)).is_some();
    origin.handle <= MMAP_HEAP || (matches!(origin.kind, HeapKind::Arena | HeapKind::Pages) && is_in_memory())
}

impl<'a> Rooted<'a> {
    /// `named` has the roots in the process's memory, and `suppressed` tells which origins the suppressions cover.
    /// `heap` is the one that the report is of.
    pub fn new(
        scan: &'a Scan,
        scans: &ProcessScans,
        stacks: &StackTable,
        named: BTreeMap<Root, Vec<Vertex>>,
        suppressed: &[bool],
        heap: &str,
    ) -> Self {
        let mut rooted = Self { marking: Marking::new(&scan.graph), roots: Vec::new(), targets: Graph::default() };
        for (root, targets) in named {
            if rooted.roots.last().is_some_and(|last| last.class != root.class) {
                rooted.marking.spread();
            }
            rooted.add(root, targets);
        }
        rooted.marking.spread();

        let blocks = &scan.blocks;
        let modules: Vec<_> = blocks.origins.iter().map(|origin| allocating_module(scan, stacks, origin)).collect();
        let module = |block| modules[blocks.origin_id(block) as usize];
        rooted.add_unreached(Root::of_class(RootClass::Mapping), |block| blocks.origin(block).handle == MMAP_HEAP);
        rooted.add_unreached(Root::of_class(RootClass::Loader), |block| module(block).is_some_and(|it| it.is_loader));
        rooted.add_unreached(Root::of_class(RootClass::Suppressed), |block| {
            blocks.origin(block).handle != MMAP_HEAP && suppressed[blocks.origin_id(block) as usize]
        });
        rooted.add(Root::of_class(RootClass::Realloc), scans.in_realloc.clone());
        rooted.marking.spread();
        if scan.has_unseen_blocks {
            rooted.add(Root::of_class(RootClass::Unrecorded), scan.strays.iter().map(|word| word.target).collect());
            rooted.marking.spread();
        }
        rooted.add_unreached(Root::of_class(RootClass::FreedLater), |block| scans.ended_later[block as usize]);
        rooted.add_other_heaps(scan, heap);
        rooted
    }

    /// Adds a root for each custom heap whose blocks may be in use with no pointer to them. Only the heap that is being
    /// judged is taken to use pointers: a pool may hand out indices, and its slots must still keep what they point to.
    fn add_other_heaps(&mut self, scan: &Scan, judged: &str) {
        let blocks = &scan.blocks;
        let is_other = |origin: &BlockOrigin| origin.handle > MMAP_HEAP && *origin.heap != *judged;
        if blocks.origins.iter().all(|origin| origin.handle <= MMAP_HEAP) {
            return;
        }
        let mut waiting: Vec<_> =
            scan.graph.nodes().filter(|&block| is_other(blocks.origin(block)) || !can_judge(scan, block)).collect();
        for round in 0..=MAX_ROUNDS {
            // A block that lies in a lost one is lost with it.
            let is_in_use = |block| {
                round == MAX_ROUNDS || blocks.container(block).is_none_or(|outer| self.marking.is_reached(outer))
            };
            waiting.retain(|&block| !self.marking.is_reached(block));
            let mut by_heap = BTreeMap::<_, Vec<Vertex>>::new();
            for &block in waiting.iter().filter(|&&block| is_in_use(block)) {
                by_heap.entry(&blocks.origin(block).heap).or_default().push(block);
            }
            if by_heap.is_empty() {
                return;
            }
            for (heap, targets) in by_heap {
                self.add(Root { class: RootClass::OtherHeap, name: Some(heap.clone()), module: None }, targets);
            }
            self.marking.spread();
        }
    }

    fn add(&mut self, root: Root, targets: Vec<Vertex>) {
        for &block in &targets {
            self.marking.hold(self.roots.len() as u32, block);
        }
        self.roots.push(root);
        self.targets.push(targets);
    }

    /// Adds a root for blocks that are in use though nothing points to them. It spares those that are reached anyway, whose
    /// real holders would otherwise retain nothing.
    fn add_unreached(&mut self, root: Root, is_in_use: impl Fn(Vertex) -> bool) {
        let mut targets = Vec::new();
        for block in 0..self.marking.block_count() {
            if !self.marking.is_reached(block) && is_in_use(block) {
                self.marking.hold(self.roots.len() as u32, block);
                self.marking.spread();
                targets.push(block);
            }
        }
        self.roots.push(root);
        self.targets.push(targets);
    }
}
