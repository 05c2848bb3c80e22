//! The changes that would lower RSS by an amount that a scan can tell. All of them rest on how glibc works.

use super::footprints::chunk_bytes;
use super::tally::Tally;
use crate::profile::{BlockPages, Remedy, Saving};
use crate::replay::{Row, ScannedPages};
use hashbrown::HashMap;
use std::cmp::Reverse;

/// A saving is worth telling from this size on, and from this part of RSS.
const NOTABLE_BYTES: u64 = 1 << 20;
const NOTABLE_PART: u64 = 20;

/// The room that blocks took at the heap's peak.
#[derive(Default)]
pub struct PeakRoom {
    pub total: u64,
    pub by_site: HashMap<u32, u64>,
}

/// About the room that a row's blocks took at the heap's peak, if they were of its usual size.
pub fn room_at_peak(row: &Row) -> u64 {
    let figures = &row.figures;
    let size = (figures.allocated_bytes as u64 / (figures.allocations as u64).max(1)).max(1);
    (figures.peak_bytes as u64).div_ceil(size).saturating_mul(chunk_bytes(size))
}

/// The savings, the largest first. They overlap, so they do not add up. `peak` is `None` if it is not known.
pub fn find(pages: &ScannedPages, tally: &Tally, sites: &[(u32, BlockPages)], peak: Option<&PeakRoom>) -> Vec<Saving> {
    if !pages.has_glibc_malloc {
        return Vec::new();
    }
    let mut savings = vec![Saving { remedy: Remedy::Trim, bytes: tally.trimmable_bytes }];
    savings.extend(peak.map(|peak| one_arena(pages, tally, peak.total)));
    for &(site, sums) in sites {
        if sums.overhead_bytes >= sums.live_bytes / 4 {
            savings.push(Saving { remedy: Remedy::Pack { site }, bytes: sums.overhead_bytes });
        }
        if let Some(peak) = peak {
            // A site that has made the holes itself would make them in its pool too.
            let room = sums.live_bytes.saturating_add(sums.overhead_bytes);
            let holes = peak.by_site.get(&site).map_or(0, |most| most.saturating_sub(room));
            savings.push(Saving { remedy: Remedy::Pool { site }, bytes: sums.alone_bytes.saturating_sub(holes) });
        }
    }
    savings.retain(|saving| saving.bytes >= NOTABLE_BYTES.max(tally.parts.total() / NOTABLE_PART));
    savings.sort_by_key(|saving| Reverse(saving.bytes));
    savings
}

/// One arena would need no less than the heap's peak, nor than the largest of them has now.
fn one_arena(pages: &ScannedPages, tally: &Tally, peak_bytes: u64) -> Saving {
    let mut arenas = HashMap::<u64, u64>::new();
    for (range, heap) in pages.heaps.entries() {
        *arenas.entry(heap.arena).or_default() += pages.resident.bytes_in(range);
    }
    let needed = arenas.values().copied().fold(peak_bytes, u64::max);
    let bytes = arenas.values().sum::<u64>().saturating_sub(needed).min(tally.beside_bytes + tally.free_page_bytes);
    Saving { remedy: Remedy::OneArena { arenas: arenas.len() }, bytes }
}
