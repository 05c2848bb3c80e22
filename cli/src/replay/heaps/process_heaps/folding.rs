//! Turns a process's heaps and their live blocks into their folded form, and back.

use super::Heaps;
use crate::folded::{self, code_of};
use crate::model::heap_kind::HeapKind;
use crate::replay::blocks::{Block, BlockStore, BlockTable, Fullness, StoredBlock};
use crate::replay::heaps::heap::{AddressSpace, HeapLayer};
use crate::replay::observer::Observer;
use crate::replay::stats::{Fault, Faults, HeapStats, Unfolding};
use track_format::event::{MALLOC_HEAP, MMAP_HEAP};

const FAULTS: [Fault; 5] = [Fault::UnknownFree, Fault::UnknownBlock, Fault::Overlap, Fault::BadSize, Fault::BuiltIn];

impl Heaps {
    pub(crate) fn fold(&self, process: &mut folded::Process) {
        for HeapLayer { stats, backing, faults } in &self.layers {
            let faults = faults.iter().map(|(&fault, &count)| folded::Fault { kind: code_of(&FAULTS, fault), count });
            process.heaps.push(folded::Heap { faults: faults.collect(), backings: backing.fold(), ..stats.fold() });
        }
        let custom = self.custom.iter().map(|(&id, space)| (id, space));
        for (handle, space) in [(MALLOC_HEAP, &self.malloc), (MMAP_HEAP, &self.mmap)].into_iter().chain(custom) {
            let live = |(address, piece): (u64, StoredBlock)| folded::LiveBlock {
                address,
                block: piece.block.into(),
                backing: piece.backing_id.map_or(0, u32::from),
                is_altered: piece.altered,
            };
            let mut blocks: Vec<_> = space.blocks.iter().map(live).collect();
            blocks.sort_unstable_by_key(|live| live.address);
            process.handles.push(folded::Handle {
                handle,
                heap: space.layer as u32,
                knows_all: space.known_at_gap == Some(self.gaps),
                is_ordered: matches!(space.blocks, BlockStore::Ordered(_)),
                blocks,
                cells: space.cells.fold(),
            });
        }
        process.handles.sort_by_key(|handle| handle.handle);
        self.managed.fold(&mut process.gpu);
        if let Some(watch) = &self.watch {
            watch.observers.fold_into(process);
        }
    }

    /// Takes the place of all that came before. Gives for each heap its number for each of the fold's accounts.
    pub(crate) fn unfold(
        &mut self,
        process: &folded::Process,
        sample_bytes: u64,
        how: &Unfolding,
    ) -> Option<Vec<Vec<u32>>> {
        let mut numbers = Vec::new();
        self.layers.clear();
        for (layer, heap) in process.heaps.iter().enumerate() {
            let names: Vec<_> = heap.names.iter().map(|name| self.block_name(name.as_bytes())).collect();
            let sample_bytes = Some(sample_bytes).filter(|&bytes| bytes != 0 && layer == MALLOC_HEAP as usize);
            let (stats, accounts) = HeapStats::unfold(heap, &names, sample_bytes, how)?;
            let mut faults = Faults::new();
            for fault in &heap.faults {
                *faults.entry(*FAULTS.get(fault.kind as usize)?).or_default() += fault.count;
            }
            let is_built_in = matches!(stats.kind, HeapKind::Malloc | HeapKind::Mmap);
            let next = self.layer_of_name.len();
            let is_in_place = *self.layer_of_name.entry(heap.name.clone()).or_insert(next) == layer;
            if !is_in_place || is_built_in != (layer <= MMAP_HEAP as usize) {
                return None;
            }
            self.layers.push(HeapLayer { stats, backing: Default::default(), faults });
            numbers.push(accounts);
        }
        self.layers.get(MMAP_HEAP as usize)?;
        for handle in &process.handles {
            let space = self.unfold_space(handle, process, numbers.get(handle.heap as usize)?, how)?;
            match (handle.handle, handle.heap) {
                (MALLOC_HEAP, MALLOC_HEAP) => self.malloc = space,
                (MMAP_HEAP, MMAP_HEAP) => self.mmap = space,
                (id @ 2.., 2..) => _ = self.custom.insert(id, space),
                _ => return None,
            }
        }
        self.stopped = process.facts.paused_since_us.is_some();
        self.managed.unfold(&process.gpu, &numbers)?;
        Some(numbers)
    }

    fn unfold_space(
        &mut self,
        handle: &folded::Handle,
        process: &folded::Process,
        accounts: &[u32],
        how: &Unfolding,
    ) -> Option<AddressSpace> {
        let (layer, known_at_gap) = (handle.heap as usize, handle.knows_all.then_some(self.gaps));
        let mut space = AddressSpace { layer, known_at_gap, ..AddressSpace::default() };
        if !handle.is_ordered {
            space.blocks = BlockStore::Hashed(BlockTable::default());
        }
        for live in &handle.blocks {
            let block = Block::unfold(live.block, accounts, how.clock.birth)?;
            let mut piece = StoredBlock { altered: live.is_altered, ..block.into() };
            if let Some(position) = live.backing.checked_sub(1) {
                let folded::Backing { address, size, birth } = *process.heaps[layer].backings.get(position as usize)?;
                let (below, backing) = ((address, Block { size, birth, account: 0 }), &mut self.layers[layer].backing);
                // The heap's own fullness is stored.
                piece.backing_id = Some(backing.enter(below, live.address, block.size, &mut Fullness::default()));
            }
            space.blocks.insert(live.address, piece);
        }
        handle.cells.iter().try_for_each(|&cells| space.cells.unfold(cells))?;
        Some(space)
    }

    pub(crate) fn keeps_histograms(&self) -> bool {
        self.keeps_histograms
    }

    /// The figures of the heap at this position in a fold.
    pub(crate) fn stats_at(&self, position: u32) -> Option<&HeapStats> {
        Some(&self.layers.get(position as usize)?.stats)
    }

    pub(crate) fn observers_mut(&mut self) -> Option<&mut impl Observer> {
        self.watch.as_mut().map(|watch| &mut watch.observers)
    }
}
