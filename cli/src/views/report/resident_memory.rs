//! The owners of resident memory at a scan, and what would lower it.

use crate::model::metrics::Metric;
use crate::model::rss_parts::RssPart;
use crate::model::units;
use crate::profile::{BlockPages, Remedy, Report, ResidentMemory, Saving};
use crate::views::document::{AmountText, Quantity, SiteLabel, SiteList, SiteRow};
use crate::views::listing::Listing;
use crate::views::names::{self, ShortName};
use crate::views::own_code::Callers;
use std::cmp::Reverse;

/// The memory of the process's own, files aside, from which it is shown unasked.
const NOTABLE_BYTES: u64 = 8 << 20;
/// A site is named under a part if it has this share of RSS.
const NOTABLE_PART: u64 = 50;
const MOST_SITES: usize = 3;
const MOST_SAVINGS: usize = 5;

/// The title and the text of a line under a row.
type Note = (String, String);

/// The lists for the scanned process that has the most.
pub fn lists<'a>(report: &Report, listing: &Listing) -> Vec<SiteList<'a>> {
    let own_bytes = |memory: &ResidentMemory| {
        [RssPart::File, RssPart::Recorder].iter().fold(memory.parts.total(), |sum, &it| sum - memory.parts[it].min(sum))
    };
    let is_wanted = |memory: &&ResidentMemory| match listing.sort {
        Some(metric) => Metric::OF_PAGES.contains(&metric),
        None => own_bytes(memory) >= NOTABLE_BYTES,
    };
    let all = &report.findings.resident_memory;
    let Some(memory) = all.iter().max_by_key(|memory| own_bytes(memory)).filter(is_wanted) else { return Vec::new() };
    let view = View { report, memory };
    [view.owners(), view.savings()].into_iter().filter(|list| !list.rows.is_empty()).collect()
}

struct View<'a> {
    report: &'a Report,
    memory: &'a ResidentMemory,
}

fn size(bytes: u64) -> String {
    units::bytes(bytes as i64)
}

impl View<'_> {
    fn list<'a>(title: String, noun: &'static str, rows: Vec<SiteRow<'a>>, remarks: Vec<String>) -> SiteList<'a> {
        SiteList { title, quantity: Quantity::Size, noun, rows, others: None, remarks }
    }

    fn row<'a>(&self, bytes: u64, what: &str, notes: Vec<Note>) -> SiteRow<'a> {
        let share = units::percent(bytes as i64, self.memory.parts.total() as i64);
        let name = ShortName { what: what.to_owned(), place: String::new() };
        SiteRow {
            amount: AmountText { value: size(bytes), error: String::new(), share },
            site: SiteLabel { name, in_module: false, callers: Callers::default() },
            notes,
            details: None,
        }
    }

    fn site_name(&self, site: u32) -> String {
        let ShortName { what, place } = names::site(&self.report.sites[site as usize]);
        if place.is_empty() { what } else { format!("{what} ({place})") }
    }

    /// The sites with the most of something, each with its name.
    fn leaders(&self, bytes: impl Fn(&BlockPages) -> u64) -> Vec<(String, &BlockPages)> {
        let least = (self.memory.parts.total() / NOTABLE_PART).max(1);
        let mut sites: Vec<_> = self.memory.sites.iter().filter(|(_, sums)| bytes(sums) >= least).collect();
        sites.sort_by_key(|(_, sums)| Reverse(bytes(sums)));
        sites.into_iter().take(MOST_SITES).map(|(site, sums)| (self.site_name(*site), sums)).collect()
    }

    /// A line for each of those, as in `192 MiB  around 1.8 MiB in 60,000 blocks of record`.
    fn charged(&self, preposition: &str, bytes: impl Fn(&BlockPages) -> u64 + Copy) -> Vec<Note> {
        let line = |(name, sums): (String, &BlockPages)| {
            let blocks = units::counted(sums.blocks as i64, "block");
            (size(bytes(sums)), format!("{preposition} {} in {blocks} of {name}", size(sums.live_bytes)))
        };
        self.leaders(bytes).into_iter().map(line).collect()
    }

    /// A line for each site that has much more live than resident.
    fn untouched(&self) -> Vec<Note> {
        let absent = |sums: &BlockPages| sums.live_bytes.saturating_sub(sums.resident_bytes);
        let leaders = self.leaders(|sums| if absent(sums) >= sums.live_bytes / 4 { absent(sums) } else { 0 });
        let line = |(name, sums): (String, &BlockPages)| {
            (size(sums.resident_bytes), format!("of the {} that {name} holds", size(sums.live_bytes)))
        };
        leaders.into_iter().map(line).collect()
    }

    fn owners<'a>(&self) -> SiteList<'a> {
        let memory = self.memory;
        let [beside, pages] = match memory.overhead_bytes {
            Some(_) => ["free, on pages in use", "free pages"],
            None => ["rounding or free", "free pages or tables"],
        };
        let whole = |part: RssPart| (memory.parts[part], part.label(), Vec::new());
        let mut rows = vec![
            (memory.parts[RssPart::Malloc], "live blocks", self.untouched()),
            (memory.overhead_bytes.unwrap_or(0), "headers and rounding", self.charged("for", |it| it.overhead_bytes)),
            (memory.beside_bytes, beside, self.charged("around", |it| it.beside_bytes)),
            (memory.free_page_bytes, pages, self.charged("below", |it| it.below_bytes)),
            (memory.parts[RssPart::Inherited], "unrecorded blocks", Vec::new()),
        ];
        rows.extend([RssPart::Mmap, RssPart::Stack, RssPart::Static, RssPart::File, RssPart::Recorder].map(whole));
        rows.retain(|&(bytes, ..)| bytes != 0);
        rows.sort_by_key(|&(bytes, ..)| Reverse(bytes));
        rows.push(whole(RssPart::Unexplained));

        let when = match &memory.label {
            _ if memory.at_exit => "the exit".to_owned(),
            label => format!("the scan {label} at {}", units::duration(memory.time_us)),
        };
        let processes = &self.report.processes;
        let who = if processes.len() > 1 { format!(" in {}", processes[memory.process].label) } else { String::new() };
        let is_unexplained = memory.parts[RssPart::Unexplained] > memory.parts.total() / NOTABLE_PART;
        let remarks = [
            (memory.swapped_bytes != 0).then(|| format!("{} more is swapped out", size(memory.swapped_bytes))),
            is_unexplained.then(|| {
                let cause = if memory.has_unseen_blocks { "was mapped unrecorded, or " } else { "" };
                format!("unexplained memory {cause}comes from sbrk, raw mmap calls or dlmopen")
            }),
            (self.report.findings.resident_memory.len() > 1).then(|| "for another process, use --process".to_owned()),
        ];
        Self::list(
            format!("Resident{who} at {when}: {}", size(memory.parts.total())),
            "owner",
            rows.into_iter().map(|(bytes, what, notes)| self.row(bytes, what, notes)).collect(),
            remarks.into_iter().flatten().collect(),
        )
    }

    fn savings<'a>(&self) -> SiteList<'a> {
        let row = |&Saving { remedy, bytes }: &Saving| {
            let (what, how) = match remedy {
                Remedy::Trim => ("malloc_trim", "call malloc_trim(0) after a burst".to_owned()),
                Remedy::OneArena { arenas } => {
                    ("one arena", format!("set MALLOC_ARENA_MAX=1; threads then contend for one, not {arenas}"))
                }
                Remedy::Pool { site } => {
                    ("a pool", format!("give {} pages of its own, then call malloc_trim(0)", self.site_name(site)))
                }
                Remedy::Pack { site } => ("fewer blocks", format!("keep those of {} in arrays", self.site_name(site))),
            };
            let is_bound = matches!(remedy, Remedy::OneArena { .. } | Remedy::Pool { .. });
            self.row(bytes, &format!("{what}{}", if is_bound { ", at best" } else { "" }), vec![(String::new(), how)])
        };
        let savings = &self.memory.savings;
        let remarks = Vec::from_iter((savings.len() > 1).then(|| "each by itself: they may overlap".to_owned()));
        Self::list(
            "What would lower it".to_owned(),
            "change",
            savings.iter().take(MOST_SAVINGS).map(row).collect(),
            remarks,
        )
    }
}
