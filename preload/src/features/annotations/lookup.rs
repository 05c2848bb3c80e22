//! The live blocks, kept inside the process under `TRACK_LOOKUP`.

use super::annotation::Annotation;
use crate::base::arch::Caller;
use crate::base::cold::Cold;
use crate::base::inherited::{Inherited, cold_between_forks};
use crate::core::thread_buffer::ThreadBuffer;
use std::collections::{BTreeMap, BTreeSet};
use track_format::event::{HeapId, MALLOC_HEAP};
use track_format::note::Note;

pub const MAX_FRAMES: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct LiveBlock {
    pub size: u64,
    /// The block's name with its terminator, or empty.
    pub name: &'static [u8],
    /// The return addresses, innermost first.
    pub stack: &'static [u64],
}

#[derive(Default)]
struct HeapBlocks {
    blocks: BTreeMap<u64, LiveBlock>,
    bytes: u64,
}

impl HeapBlocks {
    fn insert(&mut self, start: u64, block: LiveBlock) {
        self.remove(start);
        self.bytes = self.bytes.wrapping_add(block.size);
        self.blocks.insert(start, block);
    }

    fn remove(&mut self, start: u64) -> Option<LiveBlock> {
        let block = self.blocks.remove(&start)?;
        self.bytes = self.bytes.wrapping_sub(block.size);
        Some(block)
    }

    fn holder(&self, address: u64) -> Option<(u64, LiveBlock)> {
        let (&start, &block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.size).then_some((start, block))
    }

    /// Makes a block start at `address`, if one holds it.
    fn cut(&mut self, address: u64) {
        if let Some((start, block)) = self.holder(address) {
            self.insert(start, LiveBlock { size: address - start, ..block });
            self.insert(address, LiveBlock { size: block.size - (address - start), ..block });
        }
    }

    fn free_range(&mut self, start: u64, end: u64) {
        self.cut(start);
        self.cut(end);
        while let Some((&inside, _)) = self.blocks.range(start..end).next() {
            self.remove(inside);
        }
    }
}

/// A set of names or stacks. They are never freed, so a caller may keep what it was given.
struct Interned<T: 'static>(BTreeSet<&'static [T]>);

impl<T: Ord + Copy> Interned<T> {
    fn get(&mut self, items: Vec<T>) -> &'static [T] {
        self.0.get(items.as_slice()).copied().unwrap_or_else(|| {
            let lasting = items.leak();
            self.0.insert(lasting);
            lasting
        })
    }
}

struct LookupTable {
    heaps: BTreeMap<HeapId, HeapBlocks>,
    names: Interned<u8>,
    stacks: Interned<u64>,
}

impl Default for LookupTable {
    fn default() -> Self {
        let heaps = BTreeMap::from([(MALLOC_HEAP, HeapBlocks::default())]);
        Self { heaps, names: Interned(BTreeSet::new()), stacks: Interned(BTreeSet::new()) }
    }
}

impl LookupTable {
    /// Applies an annotation. `None` is misuse, which the report will tell.
    fn apply(&mut self, annotation: &Annotation, buffer: &ThreadBuffer) -> Option<()> {
        match *annotation {
            Annotation::Alloc { heap, address, size } => {
                let frames = buffer.unwinder.stack.frames().take(MAX_FRAMES);
                let stack = self.stacks.get(frames.map(|frame| frame.address() + 1).collect());
                self.heaps.get_mut(&heap)?.insert(address, LiveBlock { size, name: b"", stack });
            }
            Annotation::Free { heap, address } => _ = self.heaps.get_mut(&heap)?.remove(address),
            Annotation::Note(Note::HeapCreated { heap, .. }) => _ = self.heaps.insert(heap, HeapBlocks::default()),
            Annotation::Note(Note::HeapDestroyed { heap }) => _ = self.heaps.remove(&heap),
            Annotation::Note(Note::FreeAll { heap }) => *self.heaps.get_mut(&heap)? = HeapBlocks::default(),
            Annotation::Note(Note::FreeRange { heap, address, size: size @ 1.. }) => {
                self.heaps.get_mut(&heap)?.free_range(address, address.saturating_add(size));
            }
            Annotation::Note(Note::Split { heap, address, new_size, .. }) => {
                let heap = self.heaps.get_mut(&heap).filter(|heap| heap.blocks.contains_key(&address))?;
                heap.cut(address.checked_add(new_size).filter(|_| new_size < heap.blocks[&address].size)?);
            }
            Annotation::Note(Note::Move { heap, from, to, size }) if from != to => {
                let heap = self.heaps.get_mut(&heap)?;
                heap.remove(to);
                let block = heap.remove(from)?;
                heap.insert(to, LiveBlock { size, ..block });
            }
            Annotation::Note(Note::Name { heap, address, name }) => {
                let heap = self.heaps.get_mut(&heap)?;
                let start = heap.holder(address).map_or(address, |(start, _)| start);
                heap.blocks.get_mut(&start)?.name = self.names.get([name, b"\0"].concat());
            }
            Annotation::Note(_) => {}
        }
        Some(())
    }
}

static TABLE: Inherited<LookupTable> = Inherited::new();

/// Applies an annotation to the table. An allocation gets the stack that the buffer took last.
pub(super) fn apply(cold: &Cold, annotation: &Annotation, buffer: &ThreadBuffer) {
    TABLE.with(cold, |table| table.apply(annotation, buffer));
}

fn with_heap<T>(heap: HeapId, work: impl FnOnce(&mut HeapBlocks) -> Option<T>) -> Option<T> {
    cold_between_forks(|cold| TABLE.with(cold, |table| work(table.heaps.get_mut(&heap)?)))?
}

#[inline]
pub fn add_to_malloc(buffer: &mut ThreadBuffer, address: u64, size: u64, caller: Caller) {
    if buffer.config.lookup {
        buffer.capture(caller);
        cold_between_forks(|cold| apply(cold, &Annotation::Alloc { heap: MALLOC_HEAP, address, size }, buffer));
    }
}

#[inline]
pub fn take_from_malloc(buffer: &ThreadBuffer, address: u64) -> Option<LiveBlock> {
    buffer.config.lookup.then(|| with_heap(MALLOC_HEAP, |heap| heap.remove(address)))?
}

pub fn put_back_in_malloc(address: u64, block: LiveBlock) {
    with_heap(MALLOC_HEAP, |heap| {
        heap.insert(address, block);
        Some(())
    });
}

/// Counts the live blocks of a heap, and their bytes.
pub fn live(heap: HeapId) -> Option<(u64, u64)> {
    with_heap(heap, |heap| Some((heap.blocks.len() as u64, heap.bytes)))
}

/// Finds the smallest block that holds `address`, with its heap and its start. Of equal ones, the newest heap's wins.
pub fn find(address: u64) -> Option<(HeapId, u64, LiveBlock)> {
    let smallest = |table: &mut LookupTable| {
        let holders = table.heaps.iter().rev().filter_map(|(&id, heap)| Some((id, heap.holder(address)?)));
        holders.map(|(id, (start, block))| (id, start, block)).min_by_key(|(.., block)| block.size)
    };
    cold_between_forks(|cold| TABLE.with(cold, smallest))?
}
