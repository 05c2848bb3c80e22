//! The owners of resident memory at a scan, and what would lower it.

use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::model::rss_parts::RssPart;
use crate::model::units;
use crate::profile::{BlockPages, Profile, Remedy, Report, ResidentMemory, Saving};
use crate::views::document::{AmountText, Quantity, SiteLabel, SiteList, SiteRow};
use crate::views::holders;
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

fn site_name(profile: &Profile, site: u32) -> String {
    let site = &profile.sites[site as usize];
    match Callers::of_site(profile, site, Figure::PeakBytes).own {
        Some(own) => holders::via(&names::with_place(&own.name), &names::site(site)),
        None => names::with_place(&names::site(site)),
    }
}

/// The bytes and the name of every owner: first the four shares of `malloc`, and last what is unexplained.
pub fn owners(memory: &ResidentMemory) -> Vec<(u64, &'static str)> {
    let [beside, pages] = match memory.overhead_bytes {
        Some(_) => ["free, on pages in use", "free pages"],
        None => ["rounding or free", "free pages or tables"],
    };
    let mut owners = vec![
        (memory.parts[RssPart::Malloc], "live blocks"),
        (memory.overhead_bytes.unwrap_or(0), "headers and rounding"),
        (memory.beside_bytes, beside),
        (memory.free_page_bytes, pages),
        (memory.parts[RssPart::Inherited], "unrecorded blocks"),
    ];
    let whole =
        [RssPart::Mmap, RssPart::Stack, RssPart::Static, RssPart::File, RssPart::Recorder, RssPart::Unexplained];
    owners.extend(whole.map(|part| (memory.parts[part], part.label())));
    owners
}

/// A remedy's name, and how to apply it.
pub fn advice(profile: &Profile, remedy: Remedy) -> (String, String) {
    let (what, how) = match remedy {
        Remedy::Trim => ("malloc_trim", "call malloc_trim(0) after a burst".to_owned()),
        Remedy::OneArena { arenas } => {
            ("one arena", format!("set MALLOC_ARENA_MAX=1; threads then contend for one, not {arenas}"))
        }
        Remedy::Pool { site } => {
            ("a pool", format!("give {} pages of its own, then call malloc_trim(0)", site_name(profile, site)))
        }
        Remedy::Pack { site } => ("fewer blocks", format!("keep those of {} in arrays", site_name(profile, site))),
    };
    let is_bound = matches!(remedy, Remedy::OneArena { .. } | Remedy::Pool { .. });
    (format!("{what}{}", if is_bound { ", at best" } else { "" }), how)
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

    /// The sites with the most of something, each with its name.
    fn leaders(&self, bytes: impl Fn(&BlockPages) -> u64) -> Vec<(String, &BlockPages)> {
        let least = (self.memory.parts.total() / NOTABLE_PART).max(1);
        let mut sites: Vec<_> = self.memory.sites.iter().filter(|(_, sums)| bytes(sums) >= least).collect();
        sites.sort_by_key(|(_, sums)| Reverse(bytes(sums)));
        sites.into_iter().take(MOST_SITES).map(|(site, sums)| (site_name(self.report, *site), sums)).collect()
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
        let mut notes = vec![
            self.untouched(),
            self.charged("for", |it| it.overhead_bytes),
            self.charged("around", |it| it.beside_bytes),
            self.charged("below", |it| it.below_bytes),
        ];
        let owners = owners(memory);
        notes.resize(owners.len(), Vec::new());
        let mut rows = Vec::from_iter(owners.into_iter().zip(notes).map(|((bytes, what), notes)| (bytes, what, notes)));
        let unexplained = rows.pop();
        rows.retain(|&(bytes, ..)| bytes != 0);
        rows.sort_by_key(|&(bytes, ..)| Reverse(bytes));
        rows.extend(unexplained);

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
            let (what, how) = advice(self.report, remedy);
            self.row(bytes, &what, vec![(String::new(), how)])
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
