//! What scans show of resident memory, for programs.

use crate::model::rss_parts::RssShares;
use crate::profile::{Report, ResidentMemory, Saving};
use serde::Serialize;

#[derive(Serialize)]
pub struct ResidentEntry<'a> {
    process: usize,
    time_ms: u64,
    rss_bytes: u64,
    rss_parts: RssShares,
    overhead_bytes: Option<u64>,
    free_beside_bytes: u64,
    free_page_bytes: u64,
    trimmable_bytes: Option<u64>,
    swapped_bytes: u64,
    savings: Vec<SavingEntry<'a>>,
}

#[derive(Serialize)]
struct SavingEntry<'a> {
    remedy: &'static str,
    bytes: u64,
    site: Option<&'a str>,
}

/// An entry for each scanned process, or `None` if there is none.
pub fn resident_entries(report: &Report) -> Option<Vec<ResidentEntry<'_>>> {
    let saving = |&Saving { remedy, bytes }: &Saving| SavingEntry {
        remedy: remedy.name(),
        bytes,
        site: remedy.site().map(|site| report.sites[site as usize].id.as_str()),
    };
    let entry = |memory: &ResidentMemory| ResidentEntry {
        process: memory.process,
        time_ms: memory.time_us / 1000,
        rss_bytes: memory.parts.total(),
        rss_parts: memory.parts,
        overhead_bytes: memory.overhead_bytes,
        free_beside_bytes: memory.beside_bytes,
        free_page_bytes: memory.free_page_bytes,
        trimmable_bytes: memory.trimmable_bytes,
        swapped_bytes: memory.swapped_bytes,
        savings: memory.savings.iter().map(saving).collect(),
    };
    let all = &report.findings.resident_memory;
    (!all.is_empty()).then(|| all.iter().map(entry).collect())
}
