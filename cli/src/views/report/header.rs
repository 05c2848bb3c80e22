//! The top of a report: what ran, and its totals in words.

use super::reachability;
use crate::model::figures::Figure;
use crate::model::rss_parts::RssPart;
use crate::model::units;
use crate::profile::{ProcessTotals, Profile, Report, Transfers};
use crate::replay::{PeakRss, RssBasis};
use crate::views::document::{Headline, RunHeader};
use crate::views::holders;
use crate::views::overview::{self, main_figures};
use track_format::named_frame::Language;
use track_format::python::OBJECT_HEAP;

/// The RSS from which the text says that its parts are estimates. A small process is never read.
const NOTABLE_ESTIMATE_BYTES: u64 = 16 << 20;

pub fn header(report: &Report) -> RunHeader {
    RunHeader {
        command: overview::command(report),
        facts: overview::run_facts(report),
        scope: overview::scope(report),
        estimated: report.errors.is_estimate(),
        verdict: reachability::headlines(report),
        heap_totals: heap_totals(report),
        run_totals: [resident(report), transfers(report)].into_iter().flatten().collect(),
        advice: mappings_advice(report).or_else(|| free_memory_advice(report)),
        caveats: overview::caveats(report)
            .into_iter()
            .map(str::to_owned)
            .chain(reachability::caveats(report))
            .collect(),
    }
}

fn heap_totals(profile: &Report) -> Vec<Headline> {
    let totals = &profile.totals;
    let amount = |figure| units::estimate(figure, totals[figure], &profile.errors);
    let line =
        |figure: Figure, after| Headline { before: format!("{} ", figure.info().title), value: amount(figure), after };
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
    let mut lines = vec![line(Figure::PeakBytes, when)];
    lines.extend(main_figures(profile).iter().filter_map(|&figure| match figure {
        Figure::LeakedBytes if !holders::replaces_leaks(profile) => Some(Headline {
            before: "Not freed ".to_owned(),
            ..line(figure, blocks(Figure::LeakedAllocations) + &suppressed)
        }),
        Figure::LiveBytes => Some(line(figure, blocks(Figure::LiveAllocations))),
        Figure::GrowthBytes => Some(line(figure, String::new())),
        _ => None,
    }));
    let noun = if totals.allocations == 1 { "allocation" } else { "allocations" };
    let temporary = units::percent(totals.temporary_allocations, totals.allocations);
    let temporary = profile.knows(Figure::TemporaryAllocations).then(|| format!(", {temporary} temporary"));
    let rest = format!(" {noun} ({}{})", amount(Figure::AllocatedBytes), temporary.unwrap_or_default());
    lines.push(Headline { before: String::new(), ..line(Figure::Allocations, rest) });
    lines
}

fn most_resident(report: &Report) -> Option<(&ProcessTotals, Option<PeakRss>)> {
    let (position, process) = report.processes.iter().enumerate().rev().max_by_key(|(_, it)| it.peak_rss_bytes)?;
    Some((process, report.findings.resident.peak_of(report, position)))
}

/// The advice to look at the mappings, if a report on malloc's heap leaves out most of the memory.
fn mappings_advice(profile: &Report) -> Option<String> {
    const NOTABLE_BYTES: u64 = 4 << 20;
    let (process, _) = most_resident(profile)?;
    let shown = &profile.heaps[0];
    let parts = process.rss_parts.filter(|_| profile.heap == shown.name)?;
    let in_malloc = (parts.malloc_bytes + parts.malloc_overhead_bytes).max(shown.figures.peak_bytes as u64);
    let is_python = profile.tree.frames.iter().any(|frame| frame.language() == Some(Language::Python));
    let cure = if profile.heaps.iter().any(|heap| heap.name == OBJECT_HEAP) {
        ", and --heap python for the objects there"
    } else if is_python || process.program.starts_with("python") {
        "; for Python's objects, record with --python objects"
    } else {
        ""
    };
    (parts.mmap_bytes > in_malloc.max(NOTABLE_BYTES))
        .then(|| format!("More memory is in mappings than in malloc: see --heap mmap{cure}"))
}

/// The advice to scan, if glibc holds much of the RSS free and no scan says why.
fn free_memory_advice(report: &Report) -> Option<String> {
    let (_, peak) = most_resident(report)?;
    let peak = peak?;
    let free_bytes = peak.free_bytes.filter(|&bytes| bytes >= (16 << 20).max(peak.own_bytes / 4))?;
    let cure = if holders::verdict(report).is_some() { "" } else { "; --scan shows why" };
    Some(format!(
        "At least {} of that is free in malloc and not returned to the kernel{cure}",
        units::bytes(free_bytes as i64)
    ))
}

/// The highest peak RSS of any process, and its parts.
fn resident(profile: &Report) -> Option<Headline> {
    let (process, peak) = most_resident(profile)?;
    let value = units::bytes(process.peak_rss_bytes? as i64);
    let mut after = if profile.processes.len() > 1 { format!(" in {}", process.program) } else { String::new() };
    if let Some(peak) = peak {
        for (part, amount) in RssPart::ALL.into_iter().zip(units::parts(RssPart::ALL.map(|part| peak.shares[part]))) {
            if matches!(part, RssPart::Malloc | RssPart::Unexplained) || amount.parse() != Ok(0.0) {
                let separator = match part {
                    RssPart::Malloc => ':',
                    RssPart::Recorder => ';',
                    _ => ',',
                };
                let name = if part == RssPart::Inherited && process.attached {
                    "resident at the attach"
                } else {
                    part.label()
                };
                let is_sampled = profile.sample_bytes.is_some()
                    && matches!(part, RssPart::Malloc | RssPart::MallocOverhead | RssPart::Unexplained);
                after += &format!("{separator} {name} {}{amount}", if is_sampled { "~" } else { "" });
            }
        }
    }
    // New blocks need not raise RSS, since they can reuse pages that were resident before.
    let shown_bytes = process.rss_parts.map_or(u64::MAX, |parts| parts.malloc_bytes + parts.malloc_overhead_bytes);
    if process.attached && profile.heap == profile.heaps[0].name && process.figures.peak_bytes as u64 / 2 > shown_bytes
    {
        after += " (new blocks reused resident pages)";
    }
    if peak.is_some_and(|peak| peak.basis == RssBasis::Estimate && peak.own_bytes >= NOTABLE_ESTIMATE_BYTES) {
        after += " (estimated)";
    }
    Some(Headline { before: "Peak RSS ".to_owned(), value, after })
}

fn transfers(profile: &Profile) -> Option<Headline> {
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
    let line = Headline { before: "Sent ".to_owned(), value: units::bytes(to_device_bytes), after };
    (profile.transfers != Transfers::default()).then_some(line)
}
