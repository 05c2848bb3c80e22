//! The GPU blocks that are live, since the driver's calls do not say in which heap an address lies. For cold work.
//!
//! A call is recorded as it returns, when it is known to have succeeded. By then another thread may have been given
//! what it freed. So whatever takes an address first ends its last holder, and a call that frees ends only what is
//! older than its own start.

use crate::base::cold::Cold;
use crate::features::annotations::{self, Annotation};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::event::HeapId;
use track_format::note::{GpuMemory, HeapKind, Note};

/// The first address given to physical memory that is not mapped. No real address lies this high.
const UNMAPPED: u64 = 1 << 63;

/// A number that tells which of two things came first.
pub type Serial = u64;

pub fn next_serial() -> Serial {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    LATEST.fetch_add(1, Ordering::AcqRel) + 1
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuPlace {
    pub memory: GpuMemory,
    pub device: u32,
}

#[derive(Clone, Copy)]
pub struct PlacedHeap {
    pub heap: HeapId,
    pub place: GpuPlace,
}

#[derive(Clone, Copy)]
enum RangeOwner {
    /// The block is freed with this context.
    Context(u64),
    /// The block is from a pool, and outlives contexts.
    Pool,
    /// The range is no block, but a mapping of this physical block from this offset on.
    PhysicalBlock(Serial, u64),
}

#[derive(Clone, Copy)]
struct GpuRange {
    size: u64,
    home: PlacedHeap,
    owner: RangeOwner,
    serial: Serial,
}

/// A block from `cuMemCreate`. It lives until it has neither a reference nor a mapping.
struct PhysicalBlock {
    size: u64,
    home: PlacedHeap,
    references: u64,
    mappings: u64,
    /// The block's address in the trace: that of a whole mapping, or else `unmapped`.
    address: u64,
    unmapped: u64,
}

/// The means by which a change to the table is recorded.
pub struct TraceSink<'a> {
    pub cold: &'a Cold,
    pub record: &'a mut dyn FnMut(Annotation),
}

/// The live GPU blocks, with the pools and streams that say where new ones lie.
#[derive(Default)]
pub struct GpuBlocks {
    heaps: BTreeMap<GpuPlace, HeapId>,
    ranges: BTreeMap<u64, GpuRange>,
    physical: BTreeMap<Serial, PhysicalBlock>,
    handles: BTreeMap<u64, Serial>,
    physical_bytes_ever: u64,
    pub pools: BTreeMap<u64, (GpuPlace, Serial)>,
    /// The device of each stream.
    pub streams: BTreeMap<u64, u32>,
}

impl GpuBlocks {
    fn home(&mut self, place: GpuPlace, trace: &mut TraceSink) -> PlacedHeap {
        let heap = *self.heaps.entry(place).or_insert_with(|| {
            let kind = match place.memory {
                GpuMemory::Device => "device",
                GpuMemory::Managed => "managed",
                GpuMemory::Pinned => "pinned",
            };
            let name = format!("cuda{}-{kind}", place.device).into_bytes();
            let heap = annotations::register_heap(trace.cold, &name, HeapKind::Device);
            (trace.record)(Annotation::Note(Note::HeapCreated { heap, kind: HeapKind::Device, name: &name }));
            (trace.record)(Annotation::Note(Note::GpuHeap { heap, memory: place.memory }));
            heap
        });
        PlacedHeap { heap, place }
    }

    /// Gives the heap that holds an address, and what the trace calls that address.
    pub fn locate(&self, address: u64) -> Option<(PlacedHeap, u64)> {
        let (start, range) = self.ranges.range(..=address).next_back().filter(|(at, it)| address - **at < it.size)?;
        match range.owner {
            RangeOwner::PhysicalBlock(block, offset) => {
                Some((range.home, self.physical.get(&block)?.address.wrapping_add(offset + (address - start))))
            }
            _ => Some((range.home, address)),
        }
    }

    /// Records an allocation. Without a context, it is from a pool.
    pub fn allocate(&mut self, place: GpuPlace, address: u64, size: u64, context: Option<u64>, trace: &mut TraceSink) {
        if address == 0 {
            return;
        }
        self.vacate(address, size, Serial::MAX, trace);
        let (home, owner) = (self.home(place, trace), context.map_or(RangeOwner::Pool, RangeOwner::Context));
        self.ranges.insert(address, GpuRange { size, home, owner, serial: next_serial() });
        (trace.record)(Annotation::Alloc { heap: home.heap, address, size });
    }

    /// Ends the blocks and mappings that touch a range and came `before`.
    pub fn vacate(&mut self, address: u64, size: u64, before: Serial, trace: &mut TraceSink) {
        let below = self.ranges.range(..address.saturating_add(size.max(1))).rev();
        let touching = below.take_while(|(start, range)| start.saturating_add(range.size.max(1)) > address);
        let older: Vec<_> = touching.filter(|(_, range)| range.serial < before).map(|(&start, _)| start).collect();
        for start in older {
            self.remove(start, trace);
        }
    }

    pub fn destroy_context(&mut self, context: u64, trace: &mut TraceSink) {
        let own =
            self.ranges.iter().filter(|(_, range)| matches!(range.owner, RangeOwner::Context(it) if it == context));
        let starts: Vec<_> = own.map(|(&start, _)| start).collect();
        for start in starts {
            self.remove(start, trace);
        }
    }

    fn remove(&mut self, address: u64, trace: &mut TraceSink) {
        match self.ranges.remove(&address) {
            Some(GpuRange { owner: RangeOwner::PhysicalBlock(serial, _), .. }) => {
                self.change_physical(serial, trace, |block| {
                    block.mappings -= 1;
                    if block.address == address { block.unmapped } else { block.address }
                });
            }
            Some(GpuRange { home, .. }) => (trace.record)(Annotation::Free { heap: home.heap, address }),
            None => {}
        }
    }

    /// Changes a physical block, and records its move or its end. `change` gives the address that the block is to have,
    /// if it lives on.
    fn change_physical(
        &mut self,
        serial: Serial,
        trace: &mut TraceSink,
        change: impl FnOnce(&mut PhysicalBlock) -> u64,
    ) {
        let Some(block) = self.physical.get_mut(&serial) else { return };
        let (heap, from, to) = (block.home.heap, block.address, change(block));
        if block.references == 0 && block.mappings == 0 {
            self.physical.remove(&serial);
            (trace.record)(Annotation::Free { heap, address: from });
        } else if from != to {
            block.address = to;
            (trace.record)(Annotation::Note(Note::Move { heap, from, to, size: block.size }));
        }
    }

    pub fn create_physical(&mut self, place: GpuPlace, handle: u64, size: u64, trace: &mut TraceSink) {
        let (home, serial, address) = (self.home(place, trace), next_serial(), UNMAPPED | self.physical_bytes_ever);
        if let Some(released) = self.handles.insert(handle, serial) {
            self.change_physical(released, trace, |block| {
                block.references = 0;
                block.address
            });
        }
        self.physical_bytes_ever = self.physical_bytes_ever.wrapping_add(size.max(1));
        self.physical
            .insert(serial, PhysicalBlock { size, home, references: 1, mappings: 0, address, unmapped: address });
        (trace.record)(Annotation::Alloc { heap: home.heap, address, size });
    }

    pub fn retain_physical(&mut self, handle: u64) {
        if let Some(block) = self.handles.get(&handle).and_then(|serial| self.physical.get_mut(serial)) {
            block.references += 1;
        }
    }

    pub fn release_physical(&mut self, handle: u64, before: Serial, trace: &mut TraceSink) {
        if let Some(&serial) = self.handles.get(&handle).filter(|&&serial| serial < before) {
            self.change_physical(serial, trace, |block| {
                block.references = block.references.saturating_sub(1);
                block.address
            });
        }
        // A handle can be retained again for as long as its block is mapped, so it is forgotten only afterwards.
        if self.handles.len() > 2 * self.physical.len() {
            self.handles.retain(|_, serial| self.physical.contains_key(serial));
        }
    }

    /// Records a mapping of a physical block. Memory that another process created is not recorded.
    pub fn map(&mut self, address: u64, size: u64, offset: u64, handle: u64, trace: &mut TraceSink) {
        self.vacate(address, size, Serial::MAX, trace);
        let Some(&serial) = self.handles.get(&handle) else { return };
        let Some(&PhysicalBlock { home, .. }) = self.physical.get(&serial) else { return };
        self.ranges.insert(
            address,
            GpuRange { size, home, owner: RangeOwner::PhysicalBlock(serial, offset), serial: next_serial() },
        );
        self.change_physical(serial, trace, |block| {
            block.mappings += 1;
            if block.address == block.unmapped && size == block.size { address } else { block.address }
        });
    }
}
