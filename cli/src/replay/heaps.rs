//! The heaps of one process. Each handle has its own addresses, and those of one name share a ledger.

use super::blocks::{Block, BlockTable};
use super::heap::{Heap, Layer, PlainHeap, Space};
use super::ledger::{Clock, Ledger};
use super::limits::Holding;
use super::observer::{Ending, Observer, Observers, Watch};
use super::resident::Usage;
use super::sample::Sample;
use super::stays::Stays;
use super::store::Store;
use super::summary::{HeapKind, HeapSummary, MALLOC, MMAP};
use super::transfers::{self, Share};
use crate::model::figures::Figure;
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;
use track_format::event::{HeapId, MALLOC_HEAP, MMAP_HEAP};
use track_format::note::GpuSpan;
use track_format::process::{Origin, ProcessStart};

/// Bound the memory that a program can claim by putting a serial number in its names.
const MAX_HEAP_NAMES: usize = 4096;
const MAX_BLOCK_NAME_BYTES: usize = 256 << 20;
/// About what a name's account and its place in the tables take.
const NAME_OVERHEAD: usize = 192;

pub struct Heaps {
    /// The built-in heaps are first, at their ids.
    layers: Vec<Layer>,
    layer_of_name: HashMap<String, usize>,
    malloc: Space,
    mmap: Space,
    custom: HashMap<HeapId, Space>,
    block_names: HashSet<Arc<str>>,
    block_name_bytes: usize,
    /// How often allocations began to go unrecorded.
    gaps: u64,
    stopped: bool,
    /// The process is older than its recording, so the heaps that the recorder itself announces may have blocks.
    inherits: bool,
    keeps_shapes: bool,
    watch: Option<Watch>,
    pub stays: Stays,
}

impl Heaps {
    pub fn new(start: &ProcessStart, keeps_shapes: bool, clock: &Clock) -> Self {
        let inherits = matches!(start.origin, Origin::Fork(_) | Origin::Attach);
        let known_at_gap = (!inherits && !start.paused && start.sample_bytes == 0).then_some(0);
        let mut heaps = Self {
            layers: Vec::new(),
            layer_of_name: HashMap::new(),
            malloc: Space { blocks: Store::Hashed(BlockTable::default()), known_at_gap, ..Space::default() },
            mmap: Space { layer: MMAP_HEAP as usize, ..Space::default() },
            custom: HashMap::new(),
            block_names: HashSet::new(),
            block_name_bytes: 0,
            gaps: 0,
            stopped: start.paused,
            inherits,
            keeps_shapes,
            watch: None,
            stays: Stays::default(),
        };
        heaps.layer_named(MALLOC.to_owned(), HeapKind::Malloc, clock);
        heaps.layer_named(MMAP.to_owned(), HeapKind::Mmap, clock);
        if start.sample_bytes != 0 {
            heaps.layers[MALLOC_HEAP as usize].ledger.weigh_samples(start.sample_bytes);
        }
        heaps
    }

    fn layer_named(&mut self, name: String, kind: HeapKind, clock: &Clock) -> usize {
        let has_room = self.layers.len() < MAX_HEAP_NAMES || self.layer_of_name.contains_key(&name);
        let name = if has_room { name } else { "(other heaps)".to_owned() };
        *self.layer_of_name.entry(name).or_insert_with_key(|name| {
            let mut ledger = Ledger::new(name.clone(), kind, self.keeps_shapes, clock);
            if self.layers.first().is_some_and(|malloc| malloc.ledger.is_closed()) {
                ledger.close_window(std::iter::empty, clock);
            }
            self.layers.push(Layer { ledger, backing: Default::default(), faults: Default::default() });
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
        self.custom.insert(id, Space { layer, known_at_gap, ..Space::default() });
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
    }

    pub fn lose_events(&mut self) {
        self.gaps += 1;
    }

    /// `None` if the heap was never created, or was destroyed.
    pub fn get(&mut self, id: HeapId) -> Option<Heap<'_>> {
        let (space, below) = match id {
            MALLOC_HEAP => (&mut self.malloc, None),
            MMAP_HEAP => (&mut self.mmap, None),
            _ => (self.custom.get_mut(&id)?, Some([&mut self.mmap.blocks, &mut self.malloc.blocks])),
        };
        let (layer, knows_all) = (&mut self.layers[space.layer], space.known_at_gap == Some(self.gaps));
        let below = below.filter(|_| !layer.ledger.kind.is_of_gpu());
        let stays = (id > MMAP_HEAP).then_some(&mut self.stays);
        Some(Heap { id, space, layer, below, stays, watch: self.watch.as_mut(), knows_all })
    }

    /// The malloc heap, if it can take the fast way.
    pub fn plain_malloc(&mut self) -> Option<PlainHeap<'_>> {
        let is_exact = self.malloc_ledger().sample().is_none();
        match &mut self.malloc.blocks {
            Store::Hashed(blocks) if is_exact && self.watch.is_none() && self.malloc.cells.is_empty() => {
                Some(PlainHeap { blocks, ledger: &mut self.layers[MALLOC_HEAP as usize].ledger })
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
        let shares = transfers::shares(&mut self.malloc, others, &self.layers, start, end);
        self.charge(&shares, figure);
        !shares.is_empty()
    }

    /// The blocks at one end of a GPU's copy, which cannot span malloc's.
    pub fn ends_of_copy(&mut self, span: GpuSpan, on_host: bool) -> Vec<Share> {
        let (start, end) = (span.address, span.address.saturating_add(span.size));
        let mut shares = transfers::shares_in(self.custom.values_mut(), start, end);
        if on_host && !shares.iter().any(|share| self.kind_of(share.layer).is_of_gpu()) {
            for Space { layer, blocks, .. } in [&mut self.malloc, &mut self.mmap] {
                shares.extend(blocks.holding(start).and_then(|block| Share::of(*layer, block, start, end)));
            }
        }
        shares
    }

    pub fn charge(&mut self, shares: &[Share], figure: Figure) {
        for share in shares {
            self.layers[share.layer].ledger.charge(share.account, figure, share.bytes);
        }
    }

    pub fn kind_of(&self, layer: usize) -> HeapKind {
        self.layers[layer].ledger.kind
    }

    /// Tells which of the GPU's kinds a device heap is of.
    pub fn refine_kind(&mut self, id: HeapId, kind: HeapKind) {
        if let Some(space) = self.custom.get(&id) {
            self.layers[space.layer].ledger.kind = kind;
        }
    }

    /// The most that the built-in heaps held since the latest tick.
    pub fn usage(&self) -> Usage {
        Usage {
            malloc_bytes: self.malloc_ledger().interval_peak(),
            malloc_blocks: self.malloc_ledger().sample().map_or(self.malloc.blocks.count() as u64, Sample::live_blocks),
            mmap_bytes: self.layers[MMAP_HEAP as usize].ledger.interval_peak(),
        }
    }

    /// What goes when the process ends.
    pub fn live_holdings(&self) -> [Holding; 2] {
        let spaces = || [&self.malloc, &self.mmap].into_iter().chain(self.custom.values());
        let count = spaces().map(|space| space.blocks.count() + space.cells.count()).sum();
        let bytes: usize = spaces().map(|space| space.blocks.footprint() + space.cells.count() * 64).sum();
        [
            ("live blocks", count, bytes + self.stays.count() * 128),
            ("heaps", self.custom.len(), self.custom.len() * 512),
        ]
    }

    pub fn accounts(&self) -> Holding {
        let footprints = self.layers.iter().map(|layer| layer.ledger.footprint());
        let (count, bytes) = footprints.fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
        ("stacks that allocate", count, bytes + self.block_name_bytes)
    }

    pub fn malloc_ledger(&self) -> &Ledger {
        &self.layers[MALLOC_HEAP as usize].ledger
    }

    /// Ends the interval that began at `clock`'s time, and begins the one of `next`.
    pub fn tick(&mut self, clock: &Clock, next: &Clock) {
        for Layer { ledger, .. } in &mut self.layers {
            ledger.end_interval(clock);
            ledger.follow(next, |address| self.malloc.blocks.get(address));
        }
        if let Some(watch) = &mut self.watch {
            watch.end_interval(clock);
            watch.observers.tick(next.time_us, next.rss_bytes);
        }
    }

    pub fn open_window(&mut self, clock: &Clock) {
        self.layers.iter_mut().for_each(|layer| layer.ledger.open_window(clock));
    }

    pub fn close_window(&mut self, clock: &Clock) {
        let stores = stores_by_layer(&self.malloc, &self.mmap, &self.custom, self.layers.len());
        for (layer, stores) in self.layers.iter_mut().zip(&stores) {
            layer.ledger.close_window(|| blocks(stores), clock);
        }
    }

    pub fn summaries(&self, clock: &Clock, has_ended: bool) -> Vec<HeapSummary> {
        let stores = stores_by_layer(&self.malloc, &self.mmap, &self.custom, self.layers.len());
        let summary = |(layer, stores): (&Layer, &Vec<_>)| HeapSummary {
            faults: layer.faults.clone(),
            ..layer.ledger.summary(|| blocks(stores), clock, has_ended)
        };
        self.layers.iter().zip(&stores).map(summary).collect()
    }

    pub fn watch(&mut self, observers: Observers) {
        self.watch = Some(Watch::new(observers));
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
                    watch.sight((id, &self.layers[space.layer].ledger), address, piece.block, &clock);
                block.after_window = true;
                observer.ended(&block, Ending::Live);
            }
        }
        Some(watch.observers)
    }
}

fn stores_by_layer<'a>(
    malloc: &'a Space,
    mmap: &'a Space,
    custom: &'a HashMap<HeapId, Space>,
    layers: usize,
) -> Vec<Vec<&'a Store>> {
    let mut stores = vec![Vec::new(); layers];
    [malloc, mmap].into_iter().chain(custom.values()).for_each(|space| stores[space.layer].push(&space.blocks));
    stores
}

fn blocks(stores: &[&Store]) -> impl Iterator<Item = Block> {
    stores.iter().flat_map(|store| store.iter()).map(|(_, piece)| piece.block)
}
