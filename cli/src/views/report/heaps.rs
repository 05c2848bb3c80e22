//! The table of heaps.

use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{Fullness, HeapKind, HeapTotals, Moment, Profile};
use crate::views::document::{SummaryRow, SummaryTable};
use crate::views::listing::Listing;
use crate::views::overview;
use std::cmp::Reverse;
use std::fmt::Display;

/// The count of heaps that are listed, unless `--top` asks for more.
const LISTED: usize = 20;

/// The table, or `None` if there is only the malloc heap.
pub fn table(profile: &Profile, listing: &Listing) -> Option<SummaryTable> {
    let mut heaps: Vec<_> = profile.heaps.iter().collect();
    heaps.sort_by_key(|heap| kind(heap).map(|_| Reverse(heap.figures.peak_bytes)));
    let shows_leaks = overview::main_figures(profile).contains(&Figure::LeakedBytes);
    let held = if shows_leaks { Figure::LeakedBytes } else { Figure::LiveBytes };
    let columns = [Figure::PeakBytes, held, Figure::Allocations];
    let row = |heap: &&HeapTotals| SummaryRow {
        cells: columns.map(|figure| units::estimate(figure, heap.figures[figure], &heap.errors)),
        depth: 0,
        name: heap.name.clone(),
        remarks: remarks(heap, (!shows_leaks).then_some(&profile.window.at)),
    };
    let listed = if listing.top == Some(0) { heaps.len() } else { listing.top.unwrap_or(0).max(LISTED) };
    let mut rows: Vec<_> = heaps.iter().take(listed).map(row).collect();
    // Heaps are never added, so the others have no figures.
    rows.extend((heaps.len() > listed).then(|| SummaryRow {
        cells: Default::default(),
        depth: 0,
        name: units::counted((heaps.len() - listed) as i64, "smaller heap"),
        remarks: "--top 0 lists all".to_owned(),
    }));
    (rows.len() > 1).then_some(SummaryTable {
        title: "Heaps",
        noun: "heap",
        columns: columns.map(|figure| figure.info().label),
        rows,
    })
}

/// The kind of a heap in a word, or `None` for the built-in heaps.
pub fn kind(heap: &HeapTotals) -> Option<&'static str> {
    match heap.kind {
        HeapKind::Malloc | HeapKind::Mmap => None,
        HeapKind::Arena => Some("arena"),
        HeapKind::Gc => Some("collected"),
        HeapKind::Pages => Some("pages"),
        HeapKind::Device => Some("device"),
        HeapKind::Managed => Some("managed"),
        HeapKind::Pinned => Some("pinned"),
    }
}

/// A heap's kind, how full it is at its peak and at `at`, and its traffic.
pub fn remarks(heap: &HeapTotals, at: Option<&Moment>) -> String {
    let fills = |Fullness { held_bytes, backing_bytes }, live_bytes: i64, when: &dyn Display| {
        let who = if held_bytes == live_bytes { String::new() } else { format!("{} of it ", units::bytes(held_bytes)) };
        format!("{who}fills {} of {} at {when}", units::percent(held_bytes, backing_bytes), units::bytes(backing_bytes))
    };
    let sent = |bytes, place| (bytes != 0).then(|| format!("{} to the {place}", units::bytes(bytes)));
    let faults = |count, noun| (count != 0).then(|| units::counted(count, noun));
    let remarks = [
        kind(heap).map(str::to_owned),
        heap.peak_fullness.map(|fullness| fills(fullness, heap.figures.peak_bytes, &"its peak")),
        heap.live_fullness.zip(at).map(|(fullness, at)| fills(fullness, heap.figures.live_bytes, at)),
        sent(heap.figures.to_device_bytes, "device"),
        sent(heap.figures.to_host_bytes, "host"),
        (heap.figures.peer_bytes != 0).then(|| format!("{} between devices", units::bytes(heap.figures.peer_bytes))),
        faults(heap.figures.cpu_faults, "CPU fault"),
        faults(heap.figures.gpu_faults, "GPU fault"),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
