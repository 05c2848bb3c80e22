//! The heaps of one process. Each has its own blocks, and those of one name share a ledger.

use super::blocks::{Birth, Block, BlockTable};
use super::ledger::{Clock, Ledger};
use super::ranges::Ranges;
use super::resident::Usage;
use super::summary::{HeapKind, HeapSummary, MALLOC, MMAP};
use hashbrown::HashMap;
use track_format::event::{HeapId, MALLOC_HEAP, MMAP_HEAP};

/// All the heaps of one name.
struct Layer {
    ledger: Ledger,
    /// A heap has a table from its first use until it is emptied.
    tables: HashMap<HeapId, BlockTable>,
    /// In place of a table, for the mmap heap.
    ranges: Ranges,
}

/// One heap, ready for events.
pub struct Heap<'a> {
    pub blocks: &'a mut BlockTable,
    pub ledger: &'a mut Ledger,
}

impl Heap<'_> {
    /// Stores a block. One that is still at the address was freed unseen, and is released.
    #[inline(always)]
    pub fn place(&mut self, address: u64, block: Block) {
        if let Some(old) = self.blocks.insert(address, block) {
            self.ledger.release(old);
        }
    }

    #[inline(always)]
    pub fn take(&mut self, address: u64) -> Option<Block> {
        let block = self.blocks.remove(address)?;
        self.ledger.release(block);
        Some(block)
    }
}

pub struct Heaps {
    layers: Vec<Layer>,
    layer_of_name: HashMap<String, usize>,
    layer_of_heap: HashMap<HeapId, usize>,
    window_closed: bool,
}

impl Heaps {
    pub fn new(clock: &Clock) -> Self {
        let (layer_of_name, layer_of_heap) = Default::default();
        let mut heaps = Self { layers: Vec::new(), layer_of_name, layer_of_heap, window_closed: false };
        heaps.create(MALLOC_HEAP, MALLOC.to_owned(), HeapKind::Malloc, clock);
        heaps.create(MMAP_HEAP, MMAP.to_owned(), HeapKind::Mmap, clock);
        heaps
    }

    /// Does nothing if the heap exists.
    pub fn create(&mut self, heap: HeapId, mut name: String, kind: HeapKind, clock: &Clock) {
        if self.layer_of_heap.contains_key(&heap) {
            return;
        }
        if heap > MMAP_HEAP && [MALLOC, MMAP].contains(&name.as_str()) {
            name.push_str(" (custom)");
        }
        let layer = *self.layer_of_name.entry(name.clone()).or_insert(self.layers.len());
        if layer == self.layers.len() {
            let mut ledger = Ledger::new(name, kind, clock);
            if self.window_closed {
                ledger.close_window(std::iter::empty(), clock);
            }
            self.layers.push(Layer { ledger, tables: HashMap::new(), ranges: Ranges::default() });
        }
        self.layer_of_heap.insert(heap, layer);
    }

    fn layer(&mut self, heap: HeapId) -> Option<&mut Layer> {
        Some(&mut self.layers[*self.layer_of_heap.get(&heap)?])
    }

    /// `None` if the heap was never created, or was destroyed.
    pub fn get(&mut self, heap: HeapId) -> Option<Heap<'_>> {
        let Layer { ledger, tables, .. } = self.layer(heap)?;
        Some(Heap { blocks: tables.entry(heap).or_default(), ledger })
    }

    pub fn mappings(&mut self) -> (&mut Ranges, &mut Ledger) {
        let layer = &mut self.layers[MMAP_HEAP as usize];
        (&mut layer.ranges, &mut layer.ledger)
    }

    /// The most that the built-in heaps held since the latest tick.
    pub fn usage(&self) -> Usage {
        let (malloc, mmap) = (&self.layers[MALLOC_HEAP as usize], &self.layers[MMAP_HEAP as usize]);
        Usage {
            malloc_bytes: malloc.ledger.interval_peak(),
            malloc_blocks: malloc.tables.values().map(|table| table.count() as u64).sum(),
            mmap_bytes: mmap.ledger.interval_peak(),
        }
    }

    pub fn malloc_ledger(&self) -> &Ledger {
        &self.layers[0].ledger
    }

    pub fn free_all(&mut self, heap: HeapId) {
        if let Some(Layer { ledger, tables, .. }) = self.layer(heap)
            && let Some(table) = tables.remove(&heap)
        {
            table.iter().for_each(|(_, block)| ledger.release(block));
        }
    }

    /// The built-in heaps cannot be destroyed.
    pub fn destroy(&mut self, heap: HeapId) {
        if heap > MMAP_HEAP {
            self.free_all(heap);
            self.layer_of_heap.remove(&heap);
        }
    }

    pub fn mark_unsupported(&mut self, heap: HeapId) {
        if let Some(layer) = self.layer(heap) {
            layer.ledger.unsupported = true;
        }
    }

    pub fn end_interval(&mut self, clock: &Clock) {
        self.layers.iter_mut().for_each(|layer| layer.ledger.end_interval(clock));
    }

    pub fn open_window(&mut self, clock: &Clock) {
        self.layers.iter_mut().for_each(|layer| layer.ledger.open_window(clock));
    }

    pub fn close_window(&mut self, opened_at: Birth, clock: &Clock) {
        self.window_closed = true;
        for Layer { ledger, tables, ranges } in &mut self.layers {
            ledger.close_window(born_after(tables, ranges, opened_at), clock);
        }
    }

    pub fn summaries(&self, opened_at: Birth, clock: &Clock, has_ended: bool) -> Vec<HeapSummary> {
        let summary =
            |layer: &Layer| layer.ledger.summary(born_after(&layer.tables, &layer.ranges, opened_at), clock, has_ended);
        self.layers.iter().map(summary).collect()
    }
}

fn born_after(tables: &HashMap<HeapId, BlockTable>, ranges: &Ranges, birth: Birth) -> impl Iterator<Item = Block> {
    tables
        .values()
        .flat_map(BlockTable::iter)
        .map(|(_, block)| block)
        .chain(ranges.blocks())
        .filter(move |block| block.birth > birth)
}
