//! Decides what each process's pages can tell, and joins the answers into the report's findings.

use super::page_map::MapBuilder;
use super::savings::{self, PeakRoom, room_at_peak};
use super::tally::Tally;
use crate::model::metrics::Metric;
use crate::model::rss_parts::RssPart;
use crate::model::units;
use crate::profile::{
    Analysis, BlockPages, Ended, FoundMetrics, Moment, Notice, Part, PlacedRow, Report, ResidentMemory, Site,
};
use crate::replay::{HeapSummary, MALLOC, ProcessFacts, ProcessSummary, Scan, ScannedPages, Snapshot};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use track_format::event::StackId;

/// The code of the warnings that a scan lacks something.
const WARNING_CODE: &str = "scan";
/// Less than this is ordinary for the loader's own tables, and for a process that runs on.
const NOTABLE_BYTES: u64 = 1 << 20;
/// The most cells in the maps of the largest processes. The others have no map.
const MAP_CELLS: [u64; 8] = [6000, 3000, 3000, 3000, 1500, 1500, 1500, 1500];

/// A site's position, that of a stack in it, and the row's account.
type Place = (u32, u32, u32);

/// Where the rows of one process went in the profile.
#[derive(Default)]
struct Places {
    by_account: HashMap<u32, Place>,
    by_stack: HashMap<StackId, Place>,
    has_live_blocks: bool,
}

pub(crate) struct PageOwners<'a> {
    snapshot: &'a Snapshot,
    /// For each process. It is empty if no scan was ever due.
    places: Vec<Places>,
    with_details: bool,
}

impl<'a> PageOwners<'a> {
    pub fn new(snapshot: &'a Snapshot, with_details: bool) -> Self {
        let is_wanted = snapshot.processes.iter().any(|process| process.stacks.scans.is_some());
        let places = snapshot.processes.iter().filter(|_| is_wanted).map(|_| Places::default()).collect();
        Self { snapshot, places, with_details }
    }

    /// `map_cells` is the most cells of its map, if it is to have one.
    fn add_scanned(
        &self,
        position: usize,
        scan: &Scan,
        pages: &ScannedPages,
        map_cells: Option<u64>,
        report: &mut Report,
    ) {
        let (process, known) = (&*self.snapshot.processes[position], &self.places[position]);
        // A block that is given a name after the scan moves to another account of its stack.
        let places = Vec::from_iter(scan.blocks.origins.iter().map(|origin| {
            let place = known.by_account.get(&origin.account).or(known.by_stack.get(&origin.stack));
            place.copied().filter(|_| *origin.heap == report.heap)
        }));
        // Roots and types have taken the places of the sites.
        let is_by_site = report.findings.reachability.as_ref().is_none_or(|found| found.grouping.is_none());
        let is_exact = process.heap(MALLOC).is_none_or(|heap| !heap.sampled);
        let tells_sites = is_by_site && is_exact && report.heap == MALLOC;
        let sites = Vec::from_iter(places.iter().map(|place| place.filter(|_| tells_sites).map(|(site, ..)| site)));
        let mut map = map_cells.filter(|_| tells_sites).map(|cells| MapBuilder::new(scan, pages, cells));
        let tally = Tally::of(scan, pages, &sites, map.as_mut());

        let mut by_site = BTreeMap::<u32, BlockPages>::new();
        for ((place, site), sums) in places.iter().zip(sites).zip(&tally.origins) {
            if let Some((site, stack, account)) = *place {
                let parts =
                    [Part::Total, Part::Site(site), Part::Stack(site, stack), Part::Row(position as u32, account)];
                let count = if !is_by_site { 1 } else { 3 + usize::from(self.with_details) };
                add_metrics(&mut report.findings.metrics, &parts[..count], sums);
            }
            if let Some(site) = site {
                *by_site.entry(site).or_default() += *sums;
            }
        }
        let sites = Vec::from_iter(by_site);
        let knows_peak = !scan.has_unseen_blocks && self.snapshot.window.since == Moment::Start;
        let peak = knows_peak.then(|| peak_room(process, known));
        let warnings = warnings(&process.facts, &tally, report.total_metrics()[Metric::LostAllocations] != 0);
        report.findings.warnings.extend(warnings.map(|message| Notice::new(WARNING_CODE, message)));
        report.findings.resident_memory.push(ResidentMemory {
            process: position,
            label: scan.label.clone(),
            time_us: scan.time_us,
            at_exit: scan.at_exit,
            parts: tally.parts,
            overhead_bytes: pages.has_glibc_malloc.then_some(tally.overhead_bytes),
            beside_bytes: tally.beside_bytes,
            free_page_bytes: tally.free_page_bytes,
            trimmable_bytes: pages.has_glibc_malloc.then_some(tally.trimmable_bytes),
            swapped_bytes: pages.mappings.entries().iter().map(|it| it.1.swapped_bytes).fold(0, u64::saturating_add),
            has_unseen_blocks: scan.has_unseen_blocks,
            savings: savings::find(pages, &tally, &sites, peak.as_ref()),
            sites,
            map: map.map(MapBuilder::finish),
        });
    }

    /// Why a process leaves a metric unknown, if it does.
    fn why_unknown(&self, position: usize, metric: Metric, report: &Report) -> Option<String> {
        let process = &*self.snapshot.processes[position];
        let heap = process.heap(&report.heap)?;
        if heap.sampled {
            return Some("a sample cannot tell it; record without --sample".to_owned());
        }
        if heap.kind.is_of_gpu() || metric != Metric::ResidentBytes && report.heap != MALLOC {
            return Some(format!("a scan cannot tell it for the heap {}", report.heap));
        }
        let Some(scan) = process.last_scan() else {
            let is_replaced = process.facts.ended == Ended::Exec && self.snapshot.window.at == Moment::End;
            let why = report.findings.reachability.as_ref().and_then(|found| found.why_no_verdict.clone());
            return why.filter(|_| self.places[position].has_live_blocks && !is_replaced);
        };
        match &scan.pages {
            None => Some("the scan does not list resident pages; record again with this release".to_owned()),
            Some(pages) if metric == Metric::OverheadBytes && !pages.has_glibc_malloc => {
                Some("only the headers and rounding of glibc's malloc are known".to_owned())
            }
            Some(_) => None,
        }
    }
}

/// Adds an origin's figures to each of the parts that it is in.
fn add_metrics(metrics: &mut FoundMetrics, parts: &[Part], sums: &BlockPages) {
    let values = [sums.resident_bytes, sums.overhead_bytes, sums.beside_bytes + sums.below_bytes];
    for (metric, value) in Metric::OF_PAGES.into_iter().zip(values) {
        for &part in parts {
            metrics.add_to(part, metric, value as i64);
        }
    }
}

fn peak_room(process: &ProcessSummary, places: &Places) -> PeakRoom {
    let mut peak = PeakRoom::default();
    for row in process.heap(MALLOC).into_iter().flat_map(|heap| &heap.rows).filter(|row| row.figures.peak_bytes != 0) {
        let room = room_at_peak(row);
        peak.total = peak.total.saturating_add(room);
        if let Some(&(site, ..)) = places.by_account.get(&row.account) {
            let sum = peak.by_site.entry(site).or_default();
            *sum = sum.saturating_add(room);
        }
    }
    peak
}

fn warnings(facts: &ProcessFacts, tally: &Tally, has_lost_blocks: bool) -> impl Iterator<Item = String> + use<> {
    let own_bytes = tally.parts.total() - tally.parts[RssPart::Recorder].min(tally.parts.total());
    let excess = (tally.excess_bytes >= NOTABLE_BYTES.max(own_bytes / 20)).then(|| {
        format!(
            "the scan of {} lists {} more resident memory than the kernel counted: it was growing fast, \
             or pages that it only read could not be told from the others",
            facts.label(),
            units::bytes(tally.excess_bytes as i64)
        )
    });
    // Where blocks are unseen, all unknown memory is taken for a root.
    let unread = (has_lost_blocks && !facts.has_unseen_blocks() && tally.unread_bytes >= NOTABLE_BYTES).then(|| {
        format!(
            "{} of the resident memory of {} has no known owner, as when it comes from sbrk or a raw mmap; \
             a block that is held only there is called lost",
            units::bytes(tally.unread_bytes as i64),
            facts.label()
        )
    });
    excess.into_iter().chain(unread)
}

impl Analysis for PageOwners<'_> {
    fn add_process(&mut self, facts: &ProcessFacts, _: &HeapSummary, rows: &[PlacedRow], _: &mut [Site]) {
        let Ok(position) = self.snapshot.processes.binary_search_by_key(&facts.key, |it| it.facts.key) else { return };
        let Some(places) = self.places.get_mut(position) else { return };
        for &PlacedRow { row, site, stack, .. } in rows {
            places.by_account.insert(row.account, (site, stack, row.account));
            places.by_stack.insert(row.stack, (site, stack, row.account));
            places.has_live_blocks |= row.figures.live_allocations != 0;
        }
    }

    /// It must follow the analysis of reachability, which knows why a process has no scan.
    fn finish(&mut self, report: &mut Report) {
        let resident_bytes = |position: usize| {
            let pages = self.snapshot.processes[position].last_scan()?.pages.as_ref()?;
            Some(pages.resident.bytes_in(&(0..u64::MAX)))
        };
        let mut largest = Vec::from_iter((0..self.places.len()).filter(|_| self.with_details));
        largest.sort_by_cached_key(|&position| Reverse(resident_bytes(position)));
        for (position, process) in self.snapshot.processes.iter().enumerate() {
            if let Some(scan) = process.last_scan()
                && let Some(pages) = &scan.pages
            {
                let cells = largest.iter().zip(MAP_CELLS).find(|&(&it, _)| it == position).map(|(_, cells)| cells);
                self.add_scanned(position, scan, pages, cells, report);
            }
        }
        for metric in Metric::OF_PAGES {
            match (0..self.places.len()).find_map(|position| self.why_unknown(position, metric, report)) {
                Some(why) => report.findings.metrics.set_unknown(metric, why),
                None if report.findings.resident_memory.is_empty() => {}
                None => report.findings.metrics.set_known(metric),
            }
        }
    }
}
