//! Adds up the pieces of one process's resident memory, by part and by the origin of the blocks.

use super::footprints::{HEADER_BYTES, footprints};
use super::owners::{LINK_BYTES, Owner, for_each_piece};
use super::page_map::MapBuilder;
use super::regions::part_of;
use crate::model::graph::Vertex;
use crate::model::rss_parts::{RssPart, RssShares};
use crate::profile::BlockPages;
use crate::replay::{RangeMap, Scan, ScannedPages, end_of};
use std::ops::Range;
use track_format::event::MALLOC_HEAP;

#[derive(Debug, Default)]
pub struct Tally {
    pub parts: RssShares,
    /// The three shares of [`RssPart::MallocOverhead`].
    pub overhead_bytes: u64,
    pub beside_bytes: u64,
    pub free_page_bytes: u64,
    /// The part of the free pages that `malloc_trim` would give back.
    pub trimmable_bytes: u64,
    /// The memory without an owner that was not searched for roots.
    pub unread_bytes: u64,
    /// By how much the listed pages exceed the kernel's count.
    pub excess_bytes: u64,
    pub origins: Vec<BlockPages>,
}

/// The page on which the latest piece ended, if it ended inside one.
#[derive(Default)]
struct OpenPage {
    start: u64,
    free_bytes: u64,
    blocks: Vec<Vertex>,
    /// Whether something other than those blocks is in use on it.
    has_others: bool,
}

struct Counter<'a> {
    scan: &'a Scan,
    page_bytes: u64,
    sites: &'a [Option<u32>],
    /// The pages that the chunks in threads' caches keep from `malloc_trim`.
    cached: RangeMap,
    page: OpenPage,
    map: Option<&'a mut MapBuilder>,
    tally: Tally,
}

impl Tally {
    /// `sites` has the site of each origin, if that is known. The `map` is told where each piece lies.
    pub fn of(scan: &Scan, pages: &ScannedPages, sites: &[Option<u32>], map: Option<&mut MapBuilder>) -> Self {
        let tally = Self { origins: vec![BlockPages::default(); scan.blocks.origins.len()], ..Self::default() };
        let cached = pages.cached_chunks.entries().iter().map(|(it, ())| it.start..it.end + HEADER_BYTES + LINK_BYTES);
        let cached = cached.map(|range| pages.pages_around(range)).collect();
        let mut counter =
            Counter { scan, page_bytes: pages.page_bytes, sites, cached, page: OpenPage::default(), map, tally };
        for_each_piece(scan, pages, |range, owner| counter.add(range, &owner));
        counter.close_page();
        let mut tally = counter.tally;
        tally.add_blocks(scan, pages);
        for (range, mapping) in pages.mappings.entries() {
            let listed = pages.resident.bytes_in(range);
            tally.parts.add(part_of(mapping.kind), mapping.resident_bytes.saturating_sub(listed));
            tally.excess_bytes += listed.saturating_sub(mapping.resident_bytes);
        }
        tally
    }

    /// Adds what does not depend on the pieces: sizes, overhead, and the resident bytes of the other heaps.
    fn add_blocks(&mut self, scan: &Scan, pages: &ScannedPages) {
        let blocks = &scan.blocks;
        for footprint in footprints(scan, pages) {
            self.origins[blocks.origin_id(footprint.block) as usize].overhead_bytes += footprint.overhead_bytes();
        }
        for block in 0..blocks.count() {
            let (start, size) = (blocks.start(block), blocks.size(block));
            let sums = &mut self.origins[blocks.origin_id(block) as usize];
            sums.blocks += 1;
            sums.live_bytes = sums.live_bytes.saturating_add(size);
            if blocks.origin(block).handle != MALLOC_HEAP && size != 0 {
                let resident_bytes = pages.resident.bytes_in(&(start..end_of(start, size)));
                sums.resident_bytes = sums.resident_bytes.saturating_add(resident_bytes);
            }
        }
    }
}

impl Counter<'_> {
    fn sums(&mut self, block: Vertex) -> &mut BlockPages {
        &mut self.tally.origins[self.scan.blocks.origin_id(block) as usize]
    }

    fn add(&mut self, range: Range<u64>, owner: &Owner) {
        let bytes = range.end - range.start;
        let part = match *owner {
            Owner::Block(block) => {
                self.sums(block).resident_bytes += bytes;
                RssPart::Malloc
            }
            Owner::Overhead(_) => {
                self.tally.overhead_bytes += bytes;
                RssPart::MallocOverhead
            }
            Owner::Free { .. } => RssPart::MallocOverhead,
            Owner::Other(part) => part,
        };
        self.tally.parts.add(part, bytes);
        if part == RssPart::Unexplained && self.scan.root_at(range.start).is_none() {
            self.tally.unread_bytes += bytes;
        }

        let whole = self.whole_pages(&range);
        self.add_to_map(range.clone(), whole.clone(), owner);
        if whole.start > whole.end {
            return self.add_to_page(range, owner);
        }
        self.add_to_page(range.start..whole.start, owner);
        self.add_to_page(whole.end..range.end, owner);
        if let Owner::Free { above, trimmed } = owner {
            let trimmed = self.whole_pages(trimmed);
            let trimmed = whole.start.max(trimmed.start)..whole.end.min(trimmed.end);
            if !trimmed.is_empty() {
                self.tally.trimmable_bytes += trimmed.end - trimmed.start - self.cached.bytes_in(&trimmed);
            }
            self.tally.free_page_bytes += whole.end - whole.start;
            if let Some(block) = *above {
                self.sums(block).below_bytes += whole.end - whole.start;
            }
        }
    }

    fn add_to_map(&mut self, range: Range<u64>, whole_pages: Range<u64>, owner: &Owner) {
        let Some(map) = &mut self.map else { return };
        let site = |block| self.sites[self.scan.blocks.origin_id(block) as usize];
        match *owner {
            Owner::Block(block) | Owner::Overhead(block) => map.add_used(range, site(block)),
            Owner::Free { above, .. } => {
                map.add_free(range);
                if let Some(block) = above {
                    map.pin(whole_pages, site(block));
                }
            }
            Owner::Other(_) => {}
        }
    }

    /// The whole pages in a range. They end before they start if the range lies inside one page.
    fn whole_pages(&self, range: &Range<u64>) -> Range<u64> {
        let mask = self.page_bytes - 1;
        (range.start + mask) & !mask..range.end & !mask
    }

    /// Adds a piece that is less than a page.
    fn add_to_page(&mut self, range: Range<u64>, owner: &Owner) {
        if range.is_empty() {
            return;
        }
        let start = range.start & !(self.page_bytes - 1);
        if start != self.page.start {
            self.close_page();
            self.page.start = start;
        }
        match *owner {
            Owner::Block(block) | Owner::Overhead(block) if self.page.blocks.last() == Some(&block) => {}
            Owner::Block(block) | Owner::Overhead(block) => self.page.blocks.push(block),
            Owner::Free { .. } => self.page.free_bytes += range.end - range.start,
            Owner::Other(_) => self.page.has_others = true,
        }
    }

    /// Shares the open page's free bytes equally among its blocks, since any one of them would keep it.
    fn close_page(&mut self) {
        let Self { scan, sites, page, map, tally, .. } = self;
        let mut left = std::mem::take(&mut page.free_bytes);
        tally.beside_bytes += left;
        if left != 0 {
            let origins = || page.blocks.iter().map(|&block| scan.blocks.origin_id(block) as usize);
            let site = origins().next().and_then(|origin| sites[origin]);
            let is_of_one_site = site.is_some() && !page.has_others && origins().all(|origin| sites[origin] == site);
            for (origin, waiting) in origins().zip((1..=page.blocks.len() as u64).rev()) {
                let share = left / waiting;
                left -= share;
                tally.origins[origin].beside_bytes += share;
                tally.origins[origin].alone_bytes += if is_of_one_site { share } else { 0 };
                if let Some(map) = map {
                    map.pin(page.start..page.start + share, sites[origin]);
                }
            }
        }
        page.blocks.clear();
        page.has_others = false;
    }
}
