//! What a report for people says, whether it is set as text or as Markdown. Nothing here is escaped yet.

use super::escape::shell_command;
use super::{Listing, processes, units};
use crate::model::figures::Figure;
use crate::profile::{Ended, Moment, Process, Profile, Ranked, Site, TimelinePoint, Transfers};
use crate::replay::MALLOC;

/// One list of sites.
pub struct Section<'a> {
    pub title: String,
    pub figure: Figure,
    pub sites: Ranked<'a, Site>,
}

pub fn is_running(profile: &Profile) -> bool {
    profile.processes.iter().any(|process| process.ended == Ended::Running)
}

/// Whatever still runs is no longer recorded.
fn is_detached(profile: &Profile) -> bool {
    is_running(profile) && profile.processes.iter().all(|process| process.ended != Ended::Running || process.detached)
}

/// The figures that answer the question which the window asks, the most telling first.
pub fn main_figures(profile: &Profile) -> &'static [Figure] {
    use Figure::{Allocations, GrowthBytes, LeakedBytes, LiveBytes, PeakBytes, SurvivorBytes, TemporaryAllocations};
    match (&profile.window.since, &profile.window.at) {
        (Moment::Start, Moment::End) if is_running(profile) => {
            &[PeakBytes, LiveBytes, Allocations, TemporaryAllocations]
        }
        (Moment::Start, Moment::End) => &[PeakBytes, LeakedBytes, Allocations, TemporaryAllocations],
        (Moment::Start, _) => &[LiveBytes, Allocations, TemporaryAllocations],
        _ => &[GrowthBytes, SurvivorBytes, Allocations],
    }
}

pub fn title(profile: &Profile, figure: Figure) -> String {
    let (since, at) = (&profile.window.since, &profile.window.at);
    match figure {
        Figure::LiveBytes if *at == Moment::End && is_detached(profile) => "Live at the detach".to_owned(),
        Figure::LiveBytes if *at == Moment::End && is_running(profile) => "Live now".to_owned(),
        _ => figure.info().heading_for(&since.to_string(), &at.to_string()),
    }
}

/// One list if the listing names a figure, else one for each main figure that any site has.
pub fn sections<'a>(profile: &'a Profile, listing: &Listing, default_top: usize) -> Vec<Section<'a>> {
    let section = |figure, top| Section {
        title: title(profile, figure),
        figure,
        sites: profile.ranked_nonzero(figure, listing.top.unwrap_or(top)),
    };
    match listing.sort {
        Some(figure) if figure.needs_gpu_heap() && profile.heap == MALLOC && !profile.traffic_by(figure).is_empty() => {
            Vec::new()
        }
        Some(figure) => vec![section(figure, default_top * 4)],
        None => {
            let figures = main_figures(profile).iter().chain(&Figure::TRAFFIC);
            let all = figures.filter(|&&figure| profile.knows(figure)).map(|&figure| section(figure, default_top));
            all.filter(|section| !section.sites.top.is_empty()).collect()
        }
    }
}

impl Section<'_> {
    /// A value's share of the total. Growth has none, since its parts may cancel.
    pub fn share(&self, profile: &Profile, value: i64) -> String {
        if !self.figure.info().has_shares() {
            String::new()
        } else {
            units::percent(value, profile.totals[self.figure])
        }
    }

    /// The row that makes the list add up: its value and its name.
    pub fn others(&self, profile: &Profile) -> Option<(i64, String)> {
        let name = units::counted(self.sites.others as i64, &format!("other {}", profile.group_by.noun()));
        (self.sites.others != 0).then(|| (self.sites.other_figures[self.figure], name))
    }
}

pub fn command(profile: &Profile) -> String {
    let first = &profile.processes[0];
    if first.command.is_empty() { first.program.clone() } else { shell_command(&first.command) }
}

/// As in `3 processes, 42.1 s, exact`.
pub fn run_facts(profile: &Profile) -> String {
    let killed = profile.processes.iter().filter(|process| process.ended == Ended::Killed).count();
    let count = processes::count(&profile.processes);
    let facts = [
        (count > 1).then(|| units::counted(count as i64, "process")),
        Some(units::duration(profile.duration_us)),
        (is_running(profile) && !is_detached(profile)).then(|| "still running".to_owned()),
        (killed != 0).then(|| if count == 1 { "killed".to_owned() } else { format!("{killed} killed") }),
        profile.processes.iter().any(|process| process.attached).then(|| "attached".to_owned()),
        paused_us(profile).map(|time_us| format!("paused for {}", units::duration(time_us))),
        match profile.sample_bytes {
            Some(bytes) if profile.errors.is_estimate() => {
                Some(format!("sampled every {}", units::bytes(bytes as i64)))
            }
            _ => (profile.complete && paused_us(profile).is_none()).then(|| "exact".to_owned()),
        },
        (!profile.complete).then(|| "incomplete".to_owned()),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The longest that any process was not recorded.
fn paused_us(profile: &Profile) -> Option<u64> {
    profile.processes.iter().filter_map(|process| process.paused_us).max()
}

/// How to read the figures, a sentence each.
pub fn caveats(profile: &Profile) -> Vec<&'static str> {
    let estimates = "Figures with ~ are estimates, ± one standard error; a sampled peak tends high";
    profile.sample_bytes.map(|_| estimates).into_iter().chain(omissions(profile)).collect()
}

/// What was not recorded, by design.
pub fn omissions(profile: &Profile) -> impl Iterator<Item = &'static str> {
    let attached = profile.processes.iter().any(|process| process.attached);
    let paused = paused_us(profile).map(|_| "What was allocated while recording was paused is not counted");
    let too_late = matches!(profile.window.since, crate::replay::Moment::Time(us) if us > profile.duration_us);
    let attached = attached.then_some("Blocks from before the attach are not counted");
    attached.into_iter().chain(paused).chain(too_late.then_some("The trace ends before --since"))
}

/// What stands in the place of the lists, if there are none.
pub fn why_empty(profile: &Profile) -> &'static str {
    match profile.filter {
        Some(_) => "No stack matches.",
        None if profile.errors.is_estimate() => "No allocation was sampled.",
        None if !caveats(profile).is_empty() => "No allocation was recorded.",
        None => "Nothing was allocated.",
    }
}

/// What the figures are limited to, if anything.
pub fn scope(profile: &Profile) -> Option<String> {
    let window = &profile.window;
    let limits = [
        (profile.heap != profile.heaps[0].name).then(|| format!("the heap {}", profile.heap)),
        (!window.is_whole_run()).then(|| format!("from {} to {}", window.since, window.at)),
        profile.filter.as_ref().map(|filter| format!("stacks that match {filter}")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    (!limits.is_empty()).then(|| format!("Only {}", limits.join(", ")))
}

/// The run in columns of equal time, each with its highest value. One without a point repeats the point before.
pub fn columns_over_time(profile: &Profile, width: usize, value: impl Fn(&TimelinePoint) -> i64) -> Vec<i64> {
    let ([first, .., last] | [first @ last]) = &profile.timeline[..] else { return vec![0; width] };
    let span = u128::from(profile.duration_us.max(last.time_us) - first.time_us) + 1;
    let mut columns = Vec::with_capacity(width);
    let mut held = 0;
    for point in &profile.timeline {
        let column = (u128::from(point.time_us - first.time_us) * width as u128 / span) as usize;
        columns.resize(columns.len().max(column), held);
        held = value(point);
        match columns.get_mut(column) {
            Some(highest) => *highest = held.max(*highest),
            None => columns.push(held),
        }
    }
    columns.resize(width, held);
    columns
}

/// A total in words: its value stands between the two other parts.
pub struct Headline {
    pub before: &'static str,
    pub value: String,
    pub after: String,
}

pub fn headlines(profile: &Profile) -> Vec<Headline> {
    let totals = &profile.totals;
    let amount = |figure| units::estimate(figure, totals[figure], &profile.errors);
    let line = |before, figure, after| Headline { before, value: amount(figure), after };
    let blocks = |figure| match totals[figure] {
        0 => String::new(),
        count => format!(" in {} block{}", amount(figure), if count == 1 { "" } else { "s" }),
    };
    let mut when = format!(" at {}", units::duration(profile.peak_time_us));
    if profile.processes.len() > 1 {
        when += &format!(" in {}", profile.processes[profile.peak_process].program);
    }
    let suppressed = match totals.suppressed_allocations {
        0 => String::new(),
        _ => format!(" ({} suppressed)", amount(Figure::SuppressedBytes)),
    };
    let mut lines = vec![line("Peak ", Figure::PeakBytes, when)];
    lines.extend(main_figures(profile).iter().filter_map(|&figure| match figure {
        Figure::LeakedBytes => Some(line("Leaked ", figure, blocks(Figure::LeakedAllocations) + &suppressed)),
        Figure::LiveBytes => Some(line("Live ", figure, blocks(Figure::LiveAllocations))),
        Figure::GrowthBytes => Some(line("Growth ", figure, String::new())),
        _ => None,
    }));
    let noun = if totals.allocations == 1 { "allocation" } else { "allocations" };
    let temporary = units::percent(totals.temporary_allocations, totals.allocations);
    let temporary = profile.knows(Figure::TemporaryAllocations).then(|| format!(", {temporary} temporary"));
    let rest = format!(" {noun} ({}{})", amount(Figure::AllocatedBytes), temporary.unwrap_or_default());
    lines.push(line("", Figure::Allocations, rest));
    lines
}

fn most_resident(profile: &Profile) -> Option<&Process> {
    profile.processes.iter().rev().max_by_key(|process| process.peak_rss_bytes)
}

/// Says where to look, if a report on malloc's heap leaves out most of the memory.
pub fn elsewhere(profile: &Profile) -> Option<String> {
    const NOTABLE_BYTES: u64 = 4 << 20;
    let (process, shown) = (most_resident(profile)?, &profile.heaps[0]);
    let parts = process.rss_parts.filter(|_| profile.heap == shown.name)?;
    let in_malloc = (parts.malloc_bytes + parts.malloc_overhead_bytes).max(shown.figures.peak_bytes as u64);
    let is_python = process.program.starts_with("python");
    let cure = if is_python { "; for Python's objects, record with PYTHONMALLOC=malloc" } else { "" };
    (parts.mmap_bytes > in_malloc.max(NOTABLE_BYTES))
        .then(|| format!("More memory is in mappings than in malloc: see --heap mmap{cure}"))
}

/// The highest peak RSS of any process, and its parts.
pub fn resident(profile: &Profile) -> Option<Headline> {
    let process = most_resident(profile)?;
    let value = units::bytes(process.peak_rss_bytes? as i64);
    let mut after = if profile.processes.len() > 1 { format!(" in {}", process.program) } else { String::new() };
    if let Some(parts) = process.rss_parts {
        let parts = [
            (": malloc", parts.malloc_bytes),
            (", malloc overhead", parts.malloc_overhead_bytes),
            (", mmap", parts.mmap_bytes),
            (if process.attached { ", resident at the attach" } else { ", inherited" }, parts.inherited_bytes),
            (", files", parts.file_bytes),
            (", unexplained", parts.unexplained_bytes),
            ("; recorder", parts.recorder_bytes),
        ];
        for ((name, _), amount) in parts.into_iter().zip(units::parts(parts.map(|(_, bytes)| bytes))) {
            if matches!(name, ": malloc" | ", unexplained") || amount.parse() != Ok(0.0) {
                let is_estimate =
                    profile.sample_bytes.is_some() && (name.contains("malloc") || name == ", unexplained");
                after += &format!("{name} {}{amount}", if is_estimate { "~" } else { "" });
            }
        }
    }
    // New blocks need not raise RSS, since they can reuse pages that were resident before.
    let shown_bytes = process.rss_parts.map_or(u64::MAX, |parts| parts.malloc_bytes + parts.malloc_overhead_bytes);
    if process.attached && profile.heap == profile.heaps[0].name && process.figures.peak_bytes as u64 / 2 > shown_bytes
    {
        after += " (new blocks reused resident pages)";
    }
    Some(Headline { before: "Peak RSS ", value, after })
}

pub fn transfers(profile: &Profile) -> Option<Headline> {
    let Transfers {
        to_device_bytes,
        to_host_bytes,
        peer_bytes,
        unplaced_bytes,
        cpu_faults,
        gpu_faults,
        unplaced_faults,
    } = profile.transfers;
    let mut after = format!(" to the device, {} to the host", units::bytes(to_host_bytes));
    if peer_bytes != 0 {
        after += &format!(", {} between devices", units::bytes(peer_bytes));
    }
    if unplaced_bytes != 0 {
        after += &format!(" ({} in no recorded block)", units::bytes(unplaced_bytes));
    }
    if (cpu_faults, gpu_faults) != (0, 0) {
        after += &format!("; {}, {}", units::counted(cpu_faults, "CPU fault"), units::counted(gpu_faults, "GPU fault"));
    }
    if unplaced_faults != 0 {
        after += &format!(" ({} in no recorded block)", units::figure(Figure::GpuFaults, unplaced_faults));
    }
    let line = Headline { before: "Sent ", value: units::bytes(to_device_bytes), after };
    (profile.transfers != Transfers::default()).then_some(line)
}
