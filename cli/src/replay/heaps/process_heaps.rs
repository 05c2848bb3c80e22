//! The heaps of one process. Each handle has its own addresses, and those of one name share their statistics.

mod folding;

use super::heap::{AddressSpace, HeapLayer, HeapMut, PlainHeap};
use super::shares::{shares_in, shares_with_malloc};
use super::usage::BuiltInUsage;
use crate::model::figures::Figure;
use crate::model::heap_kind::{HeapKind, MALLOC, MMAP};
use crate::replay::blocks::{Block, BlockStore, BlockTable, Ending};
use crate::replay::clock::Clock;
use crate::replay::gpu::{ChargedHeaps, ManagedBlockHistory, Share};
use crate::replay::limits::MemoryUse;
use crate::replay::observer::{Observer, ObserverState, Observers};
use crate::replay::stats::{HeapStats, HeapSummary, SampleEstimator};
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;
use track_format::event::{HeapId, MALLOC_HEAP, MMAP_HEAP};
use track_format::note::GpuSpan;
use track_format::process::{Origin, ProcessStart};

/// Limits on the memory that a program can claim by putting a serial number in its names.
const MAX_HEAP_NAMES: usize = 4096;
const MAX_BLOCK_NAME_BYTES: usize = 256 << 20;
/// About what a name's account and its place in the tables take.
const NAME_OVERHEAD: usize = 192;
/// A forked process has all its parent's heaps. Of more than these, its summary has only those that it has used.
const FEW_INHERITED_HEAPS: usize = 16;

pub struct Heaps {
    /// The built-in heaps are first, at their ids.
    layers: Vec<HeapLayer>,
    layer_of_name: HashMap<String, usize>,
    malloc: AddressSpace,
    mmap: AddressSpace,
    custom: HashMap<HeapId, AddressSpace>,
    block_names: HashSet<Arc<str>>,
    block_name_bytes: usize,
    /// How often allocations began to go unrecorded.
    gaps: u64,
    stopped: bool,
    /// The process is older than its recording, so the heaps that the recorder itself announces may have blocks.
    inherits: bool,
    keeps_histograms: bool,
    watch: Option<ObserverState>,
    pub managed: ManagedBlockHistory,
}

impl Heaps {
    pub fn new(start: &ProcessStart, keeps_histograms: bool, clock: &Clock) -> Self {
        let inherits = matches!(start.origin, Origin::Fork(_) | Origin::Attach);
        let known_at_gap = (!inherits && !start.paused && start.sample_bytes == 0).then_some(0);
        let mut heaps = Self {
            layers: Vec::new(),
            layer_of_name: HashMap::new(),
            malloc: AddressSpace {
                blocks: BlockStore::Hashed(BlockTable::default()),
                known_at_gap,
                ..AddressSpace::default()
            },
            mmap: AddressSpace { layer: MMAP_HEAP as usize, ..AddressSpace::default() },
            custom: HashMap::new(),
            block_names: HashSet::new(),
            block_name_bytes: 0,
            gaps: 0,
            stopped: start.paused,
            inherits,
            keeps_histograms,
            watch: None,
            managed: ManagedBlockHistory::default(),
        };
        heaps.layer_named(MALLOC.to_owned(), HeapKind::Malloc, clock);
        heaps.layer_named(MMAP.to_owned(), HeapKind::Mmap, clock);
        if start.sample_bytes != 0 {
            heaps.layers[MALLOC_HEAP as usize].stats.weigh_samples(start.sample_bytes);
        }
        heaps
    }

    fn layer_named(&mut self, name: String, kind: HeapKind, clock: &Clock) -> usize {
        let has_room = self.layers.len() < MAX_HEAP_NAMES || self.layer_of_name.contains_key(&name);
        let name = if has_room { name } else { "(other heaps)".to_owned() };
        *self.layer_of_name.entry(name).or_insert_with_key(|name| {
            let mut stats = HeapStats::new(name.clone(), kind, self.keeps_histograms, clock);
            if self.layers.first().is_some_and(|malloc| malloc.stats.is_closed()) {
                stats.close_window(std::iter::empty, clock);
            }
            self.layers.push(HeapLayer { stats, backing: Default::default(), faults: Default::default() });
            self.layers.len() - 1
        })
    }

    /// Does nothing if the heap exists.
    pub fn create(&mut self, id: HeapId, mut name: String, kind: HeapKind, clock: &Clock) {
        if id <= MMAP_HEAP || self.custom.contains_key(&id) {
            return;
        }
        if [MALLOC, MMAP].contains(&name.as_str()) {
            name.push_str(" (custom)");
        } else if name.is_empty() {
            name.push_str("(unnamed)");
        }
        let inherited = self.inherits && clock.thread == 0;
        let known_at_gap = (!inherited && !self.stopped).then_some(self.gaps);
        let layer = self.layer_named(name, kind, clock);
        self.custom.insert(id, AddressSpace { layer, known_at_gap, ..AddressSpace::default() });
    }

    /// Notes that a custom heap was just emptied, of its unrecorded blocks too.
    pub fn cleared(&mut self, id: HeapId) {
        if let Some(space) = self.custom.get_mut(&id) {
            space.known_at_gap = (!self.stopped).then_some(self.gaps);
        }
    }

    /// The heap must be empty.
    pub fn destroy(&mut self, id: HeapId) {
        self.custom.remove(&id);
    }

    pub fn set_recording(&mut self, on: bool) {
        self.stopped = !on;
        self.gaps += u64::from(!on);
        if let Some(watch) = &mut self.watch {
            watch.observers.recording(on);
        }
    }

    pub fn mark(&mut self, label: &str, time_us: u64) {
        if let Some(watch) = &mut self.watch {
            watch.observers.mark(label, time_us);
        }
    }

    pub fn lose_events(&mut self) {
        self.gaps += 1;
    }

    /// The heap with this handle; `None` if the heap was never created, or was destroyed.
    pub fn get(&mut self, id: HeapId) -> Option<HeapMut<'_>> {
        let (space, below) = match id {
            MALLOC_HEAP => (&mut self.malloc, None),
            MMAP_HEAP => (&mut self.mmap, None),
            _ => (self.custom.get_mut(&id)?, Some([&mut self.mmap.blocks, &mut self.malloc.blocks])),
        };
        let (layer, knows_all) = (&mut self.layers[space.layer], space.known_at_gap == Some(self.gaps));
        let below = below.filter(|_| !layer.stats.kind.is_of_gpu());
        let managed = (id > MMAP_HEAP).then_some(&mut self.managed);
        Some(HeapMut { id, space, layer, below, managed, watch: self.watch.as_mut(), knows_all })
    }

    /// The live blocks of each handle, a heap after those that it may be carved from.
    pub fn spaces(&self) -> impl Iterator<Item = (HeapId, &HeapStats, &BlockStore)> {
        let mut custom: Vec<_> = self.custom.iter().map(|(&id, space)| (id, space)).collect();
        custom.sort_unstable_by_key(|&(id, _)| id);
        let all = [(MMAP_HEAP, &self.mmap), (MALLOC_HEAP, &self.malloc)].into_iter().chain(custom);
        all.map(|(id, space)| (id, &self.layers[space.layer].stats, &space.blocks))
    }

    /// The live blocks of one handle, unless its heap was destroyed.
    pub fn store(&self, id: HeapId) -> Option<&BlockStore> {
        match id {
            MALLOC_HEAP => Some(&self.malloc.blocks),
            MMAP_HEAP => Some(&self.mmap.blocks),
            _ => self.custom.get(&id).map(|space| &space.blocks),
        }
    }

    /// The malloc heap, if it can take the fast way.
    pub fn plain_malloc(&mut self) -> Option<PlainHeap<'_>> {
        let is_exact = self.malloc_stats().sample().is_none();
        match &mut self.malloc.blocks {
            BlockStore::Hashed(blocks) if is_exact && self.watch.is_none() && self.malloc.cells.is_empty() => {
                Some(PlainHeap { blocks, stats: &mut self.layers[MALLOC_HEAP as usize].stats })
            }
            _ => None,
        }
    }

    pub fn block_name(&mut self, name: &[u8]) -> Arc<str> {
        let name = String::from_utf8_lossy(name);
        let has_room = self.block_name_bytes < MAX_BLOCK_NAME_BYTES || self.block_names.contains(&*name);
        let name = self.block_names.get_or_insert_with(if has_room { &*name } else { "(other names)" }, |name| {
            self.block_name_bytes += name.len() + NAME_OVERHEAD;
            name.into()
        });
        Arc::clone(name)
    }

    /// Charges the bytes in `start..end` to the blocks that hold them, and tells whether there were any.
    pub fn transfer(&mut self, start: u64, end: u64, figure: Figure) -> bool {
        let others = self.custom.values_mut().chain([&mut self.mmap]);
        let shares = shares_with_malloc(&mut self.malloc, others, &self.layers, start, end);
        self.charge(&shares, figure);
        !shares.is_empty()
    }

    /// Tells which of the GPU's kinds a device heap is of.
    pub fn refine_kind(&mut self, id: HeapId, kind: HeapKind) {
        if let Some(space) = self.custom.get(&id) {
            self.layers[space.layer].stats.kind = kind;
        }
    }

    /// The most that the built-in heaps held since the latest tick.
    pub fn usage(&self) -> BuiltInUsage {
        BuiltInUsage {
            malloc_bytes: self.malloc_stats().interval_peak(),
            malloc_blocks: self
                .malloc_stats()
                .sample()
                .map_or(self.malloc.blocks.count() as u64, SampleEstimator::live_blocks),
            mmap_bytes: self.layers[MMAP_HEAP as usize].stats.interval_peak(),
        }
    }

    /// What the built-in heaps hold now.
    pub fn live_usage(&self) -> BuiltInUsage {
        let [malloc_bytes, mmap_bytes] = [MALLOC_HEAP, MMAP_HEAP].map(|id| self.layers[id as usize].stats.live_bytes());
        BuiltInUsage { malloc_bytes, mmap_bytes, ..self.usage() }
    }

    /// What goes when the process ends.
    pub fn live_holdings(&self) -> [MemoryUse; 2] {
        let spaces = || [&self.malloc, &self.mmap].into_iter().chain(self.custom.values());
        let count = spaces().map(|space| space.blocks.count() + space.cells.count()).sum();
        let bytes: usize = spaces().map(|space| space.blocks.footprint() + space.cells.count() * 64).sum();
        [
            ("live blocks", count, bytes + self.managed.count() * 128),
            ("heaps", self.custom.len(), self.custom.len() * 512),
        ]
    }

    pub fn accounts(&self) -> MemoryUse {
        let footprints = self.layers.iter().map(|layer| layer.stats.footprint());
        let (count, bytes) = footprints.fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
        ("stacks that allocate", count, bytes + self.block_name_bytes)
    }

    pub fn malloc_stats(&self) -> &HeapStats {
        &self.layers[MALLOC_HEAP as usize].stats
    }

    /// Ends the interval that began at `clock`'s time, and begins the one of `next`.
    pub fn tick(&mut self, clock: &Clock, next: &Clock) {
        for HeapLayer { stats, .. } in &mut self.layers {
            stats.end_interval(clock);
            stats.update_history(next, |address| self.malloc.blocks.get(address));
        }
        if let Some(watch) = &mut self.watch {
            watch.end_interval(clock);
            watch.observers.tick(next.time_us, next.rss_bytes);
        }
    }

    pub fn open_window(&mut self, clock: &Clock) {
        for layer in &mut self.layers {
            layer.stats.open_window(clock);
        }
    }

    pub fn close_window(&mut self, clock: &Clock) {
        let stores = stores_by_layer(&self.malloc, &self.mmap, &self.custom, self.layers.len());
        for (layer, stores) in self.layers.iter_mut().zip(&stores) {
            layer.stats.close_window(|| blocks(stores), clock);
        }
    }

    pub fn summaries(&self, clock: &Clock, has_ended: bool) -> Vec<HeapSummary> {
        let stores = stores_by_layer(&self.malloc, &self.mmap, &self.custom, self.layers.len());
        let summary = |(layer, stores): (&HeapLayer, &Vec<_>)| HeapSummary {
            faults: layer.faults.clone(),
            ..layer.stats.summary(|| blocks(stores), clock, has_ended)
        };
        let is_idle = |layer: &HeapLayer| layer.stats.footprint().0 == 0 && layer.faults.is_empty();
        let has_many = self.inherits && self.layers.len() > FEW_INHERITED_HEAPS;
        let is_listed = |id: usize| id <= MMAP_HEAP as usize || !has_many || !is_idle(&self.layers[id]);
        let layers = self.layers.iter().zip(&stores).enumerate();
        layers.filter(|&(id, _)| is_listed(id)).map(|(_, layer)| summary(layer)).collect()
    }

    pub fn watch(&mut self, observers: Observers) {
        self.watch = Some(ObserverState::new(observers));
    }

    pub fn observers(&self) -> Option<&Observers> {
        self.watch.as_ref().map(|watch| &watch.observers)
    }

    /// Shows the observers what is still live at `end_us`, and gives them back.
    pub fn end_watch(&mut self, clock: &Clock, end_us: u64) -> Option<Observers> {
        let mut watch = self.watch.take()?;
        watch.end_interval(clock);
        let clock = Clock { time_us: end_us, thread: 0, ..*clock };
        let custom = self.custom.iter().map(|(&id, space)| (id, space));
        for (id, space) in [(MALLOC_HEAP, &self.malloc), (MMAP_HEAP, &self.mmap)].into_iter().chain(custom) {
            for (address, piece) in space.blocks.iter() {
                let (observer, mut block) =
                    watch.event_for((id, &self.layers[space.layer].stats), address, piece.block, &clock);
                block.after_window = true;
                observer.ended(&block, Ending::Live);
            }
        }
        Some(watch.observers)
    }
}

impl ChargedHeaps for Heaps {
    fn ends_of_copy(&mut self, span: GpuSpan, on_host: bool) -> Vec<Share> {
        let (start, end) = (span.address, span.address.saturating_add(span.size));
        let mut shares = shares_in(self.custom.values_mut(), start, end);
        if on_host && !shares.iter().any(|share| self.kind_of(share.layer).is_of_gpu()) {
            for AddressSpace { layer, blocks, .. } in [&mut self.malloc, &mut self.mmap] {
                shares.extend(blocks.holding(start).and_then(|block| Share::of(*layer, block, start, end)));
            }
        }
        shares
    }

    fn charge(&mut self, shares: &[Share], figure: Figure) {
        for share in shares {
            self.layers[share.layer].stats.charge(share.account, figure, share.bytes);
        }
    }

    fn kind_of(&self, layer: usize) -> HeapKind {
        self.layers[layer].stats.kind
    }

    fn managed_blocks(&self) -> &ManagedBlockHistory {
        &self.managed
    }
}

fn stores_by_layer<'a>(
    malloc: &'a AddressSpace,
    mmap: &'a AddressSpace,
    custom: &'a HashMap<HeapId, AddressSpace>,
    layers: usize,
) -> Vec<Vec<&'a BlockStore>> {
    let mut stores = vec![Vec::new(); layers];
    for space in [malloc, mmap].into_iter().chain(custom.values()) {
        stores[space.layer].push(&space.blocks);
    }
    stores
}

fn blocks(stores: &[&BlockStore]) -> impl Iterator<Item = Block> {
    stores.iter().flat_map(|store| store.iter()).map(|(_, piece)| piece.block)
}
