//! Sums the pieces of `malloc`'s resident memory in cells, few enough to be drawn.

use super::owners::{Owner, for_each_piece};
use crate::profile::{CellShare, MapArea, MapCell, PageMap};
use crate::replay::{RangeMap, Scan, ScannedPages};
use std::collections::BTreeMap;
use std::ops::Range;

/// The most arenas that are kept apart.
const ARENAS: u32 = 64;

/// The share of each site in a cell.
type Shares = BTreeMap<Option<u32>, CellShare>;

pub struct MapBuilder {
    page_bytes: u64,
    cell_bytes: u64,
    areas: RangeMap<MapArea>,
    /// The bytes of each cell, and its shares.
    cells: BTreeMap<(MapArea, u64), (u64, Shares)>,
}

impl MapBuilder {
    /// Chooses the smallest size of cell, a power of two, of which `most_cells` cover the allocator's pages.
    pub fn new(scan: &Scan, pages: &ScannedPages, most_cells: u64) -> Self {
        let mut runs = Vec::<Range<u64>>::new();
        for_each_piece(scan, pages, |range, owner| match runs.last_mut() {
            _ if matches!(owner, Owner::Other(_)) => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => runs.push(range),
        });
        let mut cell_bytes = pages.page_bytes;
        while cells_to_cover(&runs, cell_bytes) > most_cells {
            cell_bytes *= 2;
        }
        let (mut areas, mut numbers) = (RangeMap::default(), BTreeMap::from([(0, 0)]));
        for (range, heap) in pages.heaps.entries() {
            let next = numbers.len() as u32;
            let number = *numbers.entry(heap.arena).or_insert(next);
            areas.push(range.clone(), if number < ARENAS { MapArea::Arena(number) } else { MapArea::FurtherArenas });
        }
        Self { page_bytes: pages.page_bytes, cell_bytes, areas, cells: BTreeMap::new() }
    }

    /// The area of a page. A heap may begin inside one.
    fn area(&self, address: u64) -> MapArea {
        let page = address & !(self.page_bytes - 1);
        let heap = self.areas.onwards(page).first().filter(|(range, _)| range.start < page + self.page_bytes);
        heap.map_or(MapArea::Outside, |&(_, area)| area)
    }

    /// Gives each cell its part of a range.
    fn spread(&mut self, range: Range<u64>, add: impl Fn(&mut u64, &mut Shares, u64)) {
        let (area, mut at) = (self.area(range.start), range.start);
        while at < range.end {
            let start = at & !(self.cell_bytes - 1);
            let end = range.end.min(start + self.cell_bytes);
            let (bytes, shares) = self.cells.entry((area, start)).or_default();
            add(bytes, shares, end - at);
            at = end;
        }
    }

    pub fn add_used(&mut self, range: Range<u64>, site: Option<u32>) {
        self.spread(range, |sum, shares, bytes| {
            *sum += bytes;
            shares.entry(site).or_default().used_bytes += bytes;
        });
    }

    pub fn add_free(&mut self, range: Range<u64>) {
        self.spread(range, |sum, _, bytes| *sum += bytes);
    }

    /// Puts free bytes that were added already down to a site.
    pub fn pin(&mut self, range: Range<u64>, site: Option<u32>) {
        self.spread(range, |_, shares, bytes| shares.entry(site).or_default().pinned_bytes += bytes);
    }

    pub fn finish(self) -> PageMap {
        let cells = self.cells.into_iter().map(|((area, start), (bytes, shares))| MapCell {
            area,
            start,
            bytes,
            shares: Vec::from_iter(shares),
        });
        PageMap { page_bytes: self.page_bytes, cell_bytes: self.cell_bytes, cells: cells.collect() }
    }
}

/// How many aligned cells some ascending ranges touch.
fn cells_to_cover(runs: &[Range<u64>], cell_bytes: u64) -> u64 {
    let (mut count, mut covered) = (0, 0);
    for run in runs {
        let end = run.end.div_ceil(cell_bytes);
        count += end - (run.start / cell_bytes).max(covered);
        covered = end;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_that_two_runs_share_counts_once() {
        let runs = [10..20, 30..70, 256..257];
        assert_eq!([16, 64, 512].map(|cell_bytes| cells_to_cover(&runs, cell_bytes)), [6, 3, 1]);
    }
}
