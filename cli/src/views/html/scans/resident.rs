//! Resident memory: its parts over time, its owners at a scan, and the map of `malloc`'s pages.

use crate::model::rss_parts::{RssPart, RssShares};
use crate::profile::{BlockPages, CellShare, Findings, MapArea, PageMap, Profile, ResidentMemory, Saving};
use crate::views::names::{self, ShortName};
use crate::views::report::resident_memory::{advice, owners};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most scanned processes that a page has, the largest first, and the most sites that it tells apart in each.
const PROCESSES: usize = 32;
const SITES: usize = 20;

#[derive(Serialize)]
pub struct ResidentData {
    /// The name in JSON and the label of each part.
    parts: [[&'static str; 2]; RssPart::ALL.len()],
    /// That of the run, and then of single processes.
    histories: Vec<History>,
    scans: Vec<ScanEntry>,
}

#[derive(Serialize)]
struct History {
    process: Option<usize>,
    times_us: Vec<u64>,
    /// A column for each part.
    bytes: [Vec<u64>; RssPart::ALL.len()],
}

#[derive(Serialize)]
struct ScanEntry {
    process: usize,
    label: String,
    time_us: u64,
    at_exit: bool,
    owners: Vec<(&'static str, u64)>,
    swapped_bytes: u64,
    /// The name of each remedy, how to apply it, and the bytes that it saves.
    savings: Vec<(String, String, u64)>,
    sites: Vec<SiteEntry>,
    map: Option<MapData>,
}

#[derive(Serialize)]
struct SiteEntry {
    id: String,
    name: String,
    place: String,
    blocks: u64,
    resident_bytes: u64,
    overhead_bytes: Option<u64>,
    pinned_bytes: u64,
}

#[derive(Serialize)]
struct MapData {
    page_bytes: u64,
    cell_bytes: u64,
    areas: Vec<AreaEntry>,
}

#[derive(Serialize)]
struct AreaEntry {
    name: String,
    /// The address of each cell, in cells.
    at: Vec<u64>,
    bytes: Vec<u64>,
    /// For each cell, three numbers for each site: its position in `sites` or -1, and the bytes that it uses and pins.
    shares: Vec<Vec<i64>>,
}

impl ResidentData {
    /// It has `divisor` times fewer processes than at most.
    pub fn new(profile: &Profile, findings: &Findings, divisor: usize) -> Self {
        let points = profile.timeline.iter().zip(&findings.resident.timeline);
        let whole = Vec::from_iter(points.filter_map(|(point, shares)| Some((point.time_us, (*shares)?))));
        let alone = findings.details.rss_alone.iter().take(PROCESSES / divisor);
        let alone = alone.map(|(process, points)| history(Some(*process), points));
        let mut scans = Vec::from_iter(&findings.resident_memory);
        scans.sort_by_key(|memory| Reverse(memory.parts.total()));
        Self {
            parts: RssPart::ALL.map(|part| [part.name(), part.label()]),
            histories: std::iter::once(history(None, &whole)).chain(alone).collect(),
            scans: scans.into_iter().take(PROCESSES / divisor).map(|memory| scan_entry(profile, memory)).collect(),
        }
    }
}

fn history(process: Option<usize>, points: &[(u64, RssShares)]) -> History {
    History {
        process,
        times_us: points.iter().map(|&(time_us, _)| time_us).collect(),
        bytes: RssPart::ALL.map(|part| points.iter().map(|(_, shares)| shares[part]).collect()),
    }
}

fn scan_entry(profile: &Profile, memory: &ResidentMemory) -> ScanEntry {
    let pinned = |sums: &BlockPages| sums.beside_bytes + sums.below_bytes;
    let mut sites = memory.sites.clone();
    sites.sort_by_key(|(_, it)| Reverse(it.resident_bytes.saturating_add(it.overhead_bytes + pinned(it))));
    sites.truncate(SITES);
    let site = |(position, sums): &(u32, BlockPages)| {
        let site = &profile.sites[*position as usize];
        let ShortName { what, place } = names::site(site);
        SiteEntry {
            id: site.id.clone(),
            name: what,
            place,
            blocks: sums.blocks,
            resident_bytes: sums.resident_bytes,
            overhead_bytes: memory.overhead_bytes.map(|_| sums.overhead_bytes),
            pinned_bytes: pinned(sums),
        }
    };
    let saving = |saving: &Saving| {
        let (what, how) = advice(profile, saving.remedy);
        (what, how, saving.bytes)
    };
    let listed = Vec::from_iter(sites.iter().map(|&(position, _)| position));
    ScanEntry {
        process: memory.process,
        label: memory.label.clone(),
        time_us: memory.time_us,
        at_exit: memory.at_exit,
        owners: owners(memory).into_iter().map(|(bytes, what)| (what, bytes)).collect(),
        swapped_bytes: memory.swapped_bytes,
        savings: memory.savings.iter().take(SITES).map(saving).collect(),
        sites: sites.iter().map(site).collect(),
        map: memory.map.as_ref().map(|map| map_data(map, &listed, memory.overhead_bytes.is_some())),
    }
}

/// `listed` has the positions of the sites that are told apart.
fn map_data(map: &PageMap, listed: &[u32], has_glibc_malloc: bool) -> MapData {
    let shares = |all: &[(Option<u32>, CellShare)]| {
        let mut sums = BTreeMap::<i64, [i64; 2]>::new();
        for (site, share) in all {
            let position = listed.iter().position(|&it| Some(it) == *site).map_or(-1, |position| position as i64);
            let [used, pinned] = sums.entry(position).or_default();
            *used += share.used_bytes as i64;
            *pinned += share.pinned_bytes as i64;
        }
        sums.into_iter().flat_map(|(position, [used, pinned])| [position, used, pinned]).collect()
    };
    let areas = map.cells.chunk_by(|one, other| one.area == other.area).map(|cells| AreaEntry {
        name: match cells[0].area {
            MapArea::Arena(0) => "Main arena".to_owned(),
            MapArea::Arena(number) => format!("Arena {number}"),
            MapArea::FurtherArenas => "Further arenas".to_owned(),
            MapArea::Outside if has_glibc_malloc => "Outside the arenas".to_owned(),
            MapArea::Outside => "The allocator's pages".to_owned(),
        },
        at: cells.iter().map(|cell| cell.start / map.cell_bytes).collect(),
        bytes: cells.iter().map(|cell| cell.bytes).collect(),
        shares: cells.iter().map(|cell| shares(&cell.shares)).collect(),
    });
    MapData { page_bytes: map.page_bytes, cell_bytes: map.cell_bytes, areas: areas.collect() }
}
