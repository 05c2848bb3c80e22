//! Divides a reading of resident memory among its owners, by the blocks that are live at it.

use crate::model::ids::Birth;
use crate::model::rss_parts::{RssPart, RssShares};
use crate::replay::blocks::{LARGE_BLOCK_BYTES, end_of};
use crate::replay::heaps::{BuiltInUsage, Heaps};
use std::ops::Range;
use track_format::event::{MALLOC_HEAP, MMAP_HEAP, Tick};
use track_format::resident::{MappingKind, Reading};

/// The most that glibc adds to a small block, in its header and by rounding.
pub(super) const BLOCK_OVERHEAD: u64 = 24;
const PAGE: u64 = 4096;
/// What glibc's heaps may hold of padding and of blocks from before the recording.
const HEAP_SLACK_BYTES: u64 = 1 << 20;

/// The sizes that a tick gives. The recorder's is what it has mapped, resident or not.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Levels {
    pub rss_bytes: u64,
    pub file_bytes: u64,
    pub recorder_bytes: u64,
}

impl From<Tick> for Levels {
    fn from(tick: Tick) -> Self {
        Self {
            rss_bytes: bytes(tick.rss_kib),
            file_bytes: bytes(tick.file_kib),
            recorder_bytes: bytes(tick.recorder_kib),
        }
    }
}

impl Levels {
    pub fn own_bytes(self) -> u64 {
        self.rss_bytes.saturating_sub(self.recorder_bytes)
    }

    pub fn anonymous_bytes(self) -> u64 {
        self.own_bytes().saturating_sub(self.file_bytes)
    }
}

pub(super) fn bytes(kib: u64) -> u64 {
    kib.saturating_mul(1024)
}

/// What the replay knows of a process's blocks, which decides what the rest of its memory can be called.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Knowledge {
    /// Whether glibc's allocator has all the blocks.
    pub uses_glibc: bool,
    /// Whether it had memory before its recording began.
    pub inherits: bool,
    /// Whether blocks are missing because of a pause or a loss. Nothing then tells them from free memory.
    pub has_gaps: bool,
}

/// A reading, by owner.
#[derive(Debug, Default)]
pub(super) struct Division {
    pub shares: RssShares,
    /// The tick that it belongs to, and what the heaps held then.
    pub levels: Levels,
    pub live: BuiltInUsage,
    /// The live bytes of large blocks that were not resident.
    pub untouched_bytes: u64,
    /// How much each part had grown since the division before.
    pub growth: RssShares,
}

/// Anonymous memory, and how much of what is resident in it has no owner yet.
struct Stretch {
    range: Range<u64>,
    unclaimed_bytes: u64,
    kind: MappingKind,
    /// The number of its mapping.
    mapping: usize,
}

struct Stretches(Vec<Stretch>);

impl Stretches {
    fn of(reading: &Reading) -> Self {
        let mut mapping = 0;
        Self(Vec::from_iter(reading.runs().map(|run| {
            mapping += usize::from(!run.continues);
            let range = bytes(run.start_kib)..bytes(run.end_kib);
            Stretch { range, unclaimed_bytes: bytes(run.resident_kib), kind: run.kind, mapping }
        })))
    }

    fn overlapping(&mut self, range: Range<u64>) -> impl Iterator<Item = &mut Stretch> {
        let first = self.0.partition_point(|stretch| stretch.range.end <= range.start);
        self.0[first..].iter_mut().take_while(move |stretch| stretch.range.start < range.end)
    }

    /// Takes the resident memory in the pages of a block, and gives its size.
    fn claim(&mut self, address: u64, size: u64) -> u64 {
        let pages = address - address % PAGE..end_of(address, size).div_ceil(PAGE).saturating_mul(PAGE);
        let taken = self.overlapping(pages.clone()).map(|stretch| {
            let overlap = stretch.range.end.min(pages.end) - stretch.range.start.max(pages.start);
            let taken = overlap.min(stretch.unclaimed_bytes);
            stretch.unclaimed_bytes -= taken;
            taken
        });
        taken.sum()
    }
}

/// Makes the divisions of one process.
#[derive(Default)]
pub(super) struct Divider {
    /// Where an allocator other than glibc's had memory at the last reading. It may have no block there now.
    pub allocator_ranges: Vec<Range<u64>>,
    /// The most that can be from before the recording, once a reading has told.
    pub inherited_bytes: Option<u64>,
    pub previous: RssShares,
}

/// The state of the replay at a reading.
pub(super) struct Circumstances<'a> {
    pub heaps: &'a Heaps,
    pub knowledge: Knowledge,
    /// The latest allocation before the last tick that read the RSS.
    pub ticked_after: Birth,
    pub most_blocks: u64,
    /// What the first tick says was resident before the recording, if it has come.
    pub inherited_bytes: Option<u64>,
}

impl Divider {
    pub fn divide(&mut self, reading: &Reading, now: &Circumstances) -> Division {
        let Circumstances { heaps, knowledge, .. } = now;
        let (live, most) = (heaps.live_usage(), heaps.usage());
        let mut stretches = Stretches::of(reading);
        let mut shares = RssShares::default();
        shares[RssPart::File] = bytes(reading.file_kib);
        shares[RssPart::Static] = bytes(reading.static_kib);
        shares[RssPart::Stack] = bytes(reading.first_stack_kib);
        shares[RssPart::Recorder] = bytes(reading.recorder_kib);

        // All that is the allocator's is first counted as overhead.
        let mut is_allocators = vec![false; stretches.0.len() + 1];
        let [mut large_bytes, mut untouched_bytes, mut newly_untouched] = [0_u64; 3];
        for (address, block) in heaps.store(MALLOC_HEAP).into_iter().flat_map(|store| store.landmarks()) {
            let is_large = block.size >= LARGE_BLOCK_BYTES;
            // glibc gives such a block a mapping of its own, which the kernel joins with those around it.
            if !(is_large && knowledge.uses_glibc) {
                for stretch in stretches.overlapping(address..end_of(address, block.size)) {
                    is_allocators[stretch.mapping] = true;
                }
            }
            if is_large {
                let resident = stretches.claim(address, block.size);
                shares.add(RssPart::MallocOverhead, resident);
                large_bytes = large_bytes.saturating_add(block.size);
                let untouched = block.size.saturating_sub(resident);
                untouched_bytes = untouched_bytes.saturating_add(untouched);
                newly_untouched = newly_untouched.saturating_add(untouched * u64::from(block.birth > now.ticked_after));
            }
        }
        for (address, piece) in heaps.store(MMAP_HEAP).into_iter().flat_map(|store| store.iter()) {
            shares.add(RssPart::Mmap, stretches.claim(address, piece.block.size));
        }
        for range in std::mem::take(&mut self.allocator_ranges) {
            stretches.overlapping(range).for_each(|stretch| is_allocators[stretch.mapping] = true);
        }
        let mut room_in_heaps = most_in_heaps(now, large_bytes);
        for Stretch { range, unclaimed_bytes, kind, mapping } in stretches.0 {
            let part = match kind {
                _ if is_allocators[mapping] => RssPart::MallocOverhead,
                MappingKind::Heap => RssPart::MallocOverhead,
                MappingKind::Unreserved if !knowledge.uses_glibc => RssPart::MallocOverhead,
                MappingKind::Guarded => RssPart::Stack,
                MappingKind::AfterData => RssPart::Static,
                _ => RssPart::Unexplained,
            };
            shares.add(part, unclaimed_bytes);
            if part == RssPart::MallocOverhead {
                shares.shift(part, RssPart::Unexplained, unclaimed_bytes.saturating_sub(room_in_heaps));
                room_in_heaps = room_in_heaps.saturating_sub(unclaimed_bytes);
                self.allocator_ranges.extend((!knowledge.uses_glibc).then_some(range));
            }
        }

        // The program runs on during a reading, which may so have seen blocks that are gone or have moved. A sample
        // may have missed some.
        let touched = live.malloc_bytes.saturating_sub(untouched_bytes);
        let is_sampled = heaps.malloc_stats().sample().is_some();
        let missed = if is_sampled { touched.saturating_sub(shares[RssPart::MallocOverhead]) } else { 0 };
        shares.shift(RssPart::Unexplained, RssPart::MallocOverhead, missed);
        for gone in [most.malloc_bytes.saturating_sub(live.malloc_bytes), newly_untouched] {
            shares.shift(RssPart::Unexplained, RssPart::MallocOverhead, gone);
        }
        shares.shift(RssPart::Unexplained, RssPart::Mmap, most.mmap_bytes.saturating_sub(live.mmap_bytes));
        shares.shift(RssPart::MallocOverhead, RssPart::Malloc, touched);
        self.set_aside_unrecorded(&mut shares, now);

        let previous = std::mem::replace(&mut self.previous, shares);
        let growth = RssShares::from_fn(|part| shares[part].saturating_sub(previous[part]));
        Division { shares, levels: Levels::default(), live, untouched_bytes, growth }
    }

    /// Takes out of the overhead what may be blocks that the trace lacks.
    fn set_aside_unrecorded(&mut self, shares: &mut RssShares, now: &Circumstances) {
        if now.knowledge.inherits {
            let unowned = shares[RssPart::Unexplained].saturating_add(shares[RssPart::MallocOverhead]);
            let most = *self.inherited_bytes.get_or_insert(unowned.min(now.inherited_bytes.unwrap_or(u64::MAX)));
            shares.shift(RssPart::Unexplained, RssPart::Inherited, most);
            shares.shift(RssPart::MallocOverhead, RssPart::Inherited, most - shares[RssPart::Inherited]);
        }
        if now.knowledge.has_gaps {
            shares.shift(RssPart::MallocOverhead, RssPart::Unexplained, u64::MAX);
        }
    }
}

/// The most that the allocator's heaps can have resident, beside the live large blocks. More than that is the program's
/// own use of `brk`.
fn most_in_heaps(Circumstances { heaps, knowledge, most_blocks, .. }: &Circumstances, large_bytes: u64) -> u64 {
    let stats = heaps.malloc_stats();
    if !knowledge.uses_glibc || knowledge.inherits || knowledge.has_gaps || stats.sample().is_some() {
        return u64::MAX;
    }
    // Alignment can leave a whole page to each block.
    let padding = heaps.usage().malloc_blocks.max(*most_blocks).saturating_mul(PAGE);
    let other_bytes = (stats.allocated_bytes() as u64).saturating_sub(large_bytes);
    other_bytes.saturating_mul(2).saturating_add(padding).saturating_add(HEAP_SLACK_BYTES)
}
