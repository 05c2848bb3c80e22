//! The table of processes: their tree, cut down to the processes that matter.

use crate::model::figures::{Figure, Variances};
use crate::model::units;
use crate::profile::{Ended, ProcessTotals, Profile};
use crate::views::document::{SummaryRow, SummaryTable};
use crate::views::escape::clipped;
use crate::views::overview::process_count;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many processes get a row for their size, and how many more for being killed or still running.
const LARGEST: usize = 6;
const UNFINISHED: usize = 3;
const NAMES: usize = 3;

/// The cells of a row: the peak, the peak RSS and the allocations.
fn cells(peak_bytes: i64, peak_rss_bytes: Option<u64>, allocations: i64, variances: &Variances) -> [String; 3] {
    let rss = peak_rss_bytes.map(|bytes| units::bytes(bytes as i64)).unwrap_or_default();
    let cell = |figure, value| units::estimate(figure, value, variances);
    [cell(Figure::PeakBytes, peak_bytes), rss, cell(Figure::Allocations, allocations)]
}

fn is_unfinished(process: &ProcessTotals) -> bool {
    matches!(process.ended, Ended::Killed | Ended::Running)
}

/// The size that ranks a process: its heap's peak, or its private RSS if that is more, as it is for a compiler.
fn size(process: &ProcessTotals) -> i64 {
    let own = process
        .peak_rss_bytes
        .zip(process.rss_parts)
        .map_or(0, |(rss_bytes, parts)| rss_bytes - parts.file_bytes - parts.recorder_bytes - parts.inherited_bytes);
    process.figures.peak_bytes.max(own as i64)
}

/// The processes that get a row: the notable ones, and those that began their runs.
fn chosen(profile: &Profile, by_size: &[usize]) -> Vec<bool> {
    let processes = &profile.processes;
    let highest = size(&processes[by_size[0]]);
    let highest_rss = (0..processes.len()).min_by_key(|&position| Reverse(processes[position].peak_rss_bytes));
    let is_large = |&position: &usize| {
        size(&processes[position]) > highest / 50 || (processes.len() <= LARGEST && !processes[position].replaced)
    };
    let largest = by_size.iter().copied().take(LARGEST).filter(is_large);
    let unfinished = by_size.iter().copied().filter(|&position| is_unfinished(&processes[position])).take(UNFINISHED);
    let mut chosen = vec![false; processes.len()];
    for position in largest.chain(unfinished).chain(highest_rss).chain([profile.peak_process]) {
        chosen[position] = true;
        chosen[ancestors(processes, position).last().unwrap_or(position)] = true;
    }
    chosen
}

fn ancestors(processes: &[ProcessTotals], position: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(processes[position].started_by, |&position| processes[position].started_by)
}

/// The table, or `None` for a single process. A row follows its nearest ancestor's, and the larger branch comes first.
pub fn table(profile: &Profile) -> Option<SummaryTable> {
    let processes = &profile.processes;
    if processes.len() < 2 {
        return None;
    }
    let mut by_size: Vec<_> = (0..processes.len()).collect();
    by_size.sort_by_key(|&position| Reverse(size(&processes[position])));
    let chosen = chosen(profile, &by_size);
    // Ranking each ancestor by its largest descendant makes the paths sort into the tree's order.
    let mut ranks = BTreeMap::new();
    let mut paths = Vec::new();
    for (rank, &position) in by_size.iter().filter(|&&position| chosen[position]).enumerate() {
        let line = [position].into_iter().chain(ancestors(processes, position)).filter(|&member| chosen[member]);
        let mut path: Vec<_> = line.map(|member| *ranks.entry(member).or_insert(rank)).collect();
        path.reverse();
        paths.push((path, position));
    }
    paths.sort();
    let mut rows: Vec<_> =
        paths.iter().map(|(path, position)| row(processes, &chosen, *position, path.len())).collect();
    let others: Vec<_> =
        processes.iter().zip(&chosen).filter(|(_, chosen)| !**chosen).map(|(other, _)| other).collect();
    if process_count(others.iter().copied()) != 0 {
        rows.push(row_of_others(&others));
    }
    let columns = [Figure::PeakBytes.info().label, "peak RSS", Figure::Allocations.info().label];
    Some(SummaryTable { title: "Processes", columns, noun: "process", rows })
}

/// The row of one process. Its remarks say how it ended, and name the programs between it and the row above it.
fn row(processes: &[ProcessTotals], chosen: &[bool], position: usize, level: usize) -> SummaryRow {
    let process = &processes[position];
    let mut via: Vec<_> = ancestors(processes, position)
        .take_while(|&ancestor| !chosen[ancestor])
        .filter(|&ancestor| !processes[ancestor].forked)
        .map(|ancestor| processes[ancestor].program.as_str())
        .collect();
    via.dedup();
    if via.len() > NAMES {
        via.splice(NAMES.., ["…"]);
    }
    via.reverse();
    let remarks = [
        telling_argument(process, processes),
        match process.ended {
            Ended::Killed => Some("killed".to_owned()),
            Ended::Running if process.detached => Some("detached".to_owned()),
            Ended::Running => Some("still running".to_owned()),
            Ended::Exec => Some("until its exec".to_owned()),
            Ended::Exit => None,
        },
        process.forked.then(|| "forked".to_owned()),
        (!via.is_empty()).then(|| format!("via {}", via.join(" > "))),
        processes.iter().any(|other| other.host != process.host).then(|| format!("on {}", process.host)),
    ];
    SummaryRow {
        depth: level - 1,
        name: process.label.clone(),
        remarks: remarks.into_iter().flatten().collect::<Vec<_>>().join(", "),
        cells: cells(process.figures.peak_bytes, process.peak_rss_bytes, process.figures.allocations, &process.errors),
    }
}

/// The argument that tells this process from others of its program, such as the file or the crate of a compiler.
fn telling_argument(process: &ProcessTotals, processes: &[ProcessTotals]) -> Option<String> {
    const WIDTH: usize = 40;
    let peers =
        || processes.iter().filter(|other| other.program == process.program && other.command != process.command);
    let mut words = process.command.iter().skip(1).filter(|word| !word.is_empty() && !word.starts_with('-'));
    let word = words.find(|word| peers().any(|other| !other.command.contains(word)))?;
    Some(clipped(word.rsplit('/').find(|part| !part.is_empty()).unwrap_or(word), WIDTH))
}

fn row_of_others(others: &[&ProcessTotals]) -> SummaryRow {
    let mut programs = BTreeMap::<&str, usize>::new();
    for other in others.iter().filter(|other| !other.replaced) {
        *programs.entry(&other.program).or_default() += 1;
    }
    let mut programs = Vec::from_iter(programs);
    programs.sort_by_key(|&(_, count)| Reverse(count));
    let mut remarks: Vec<_> = programs.iter().take(NAMES).map(|(name, count)| format!("{count} {name}")).collect();
    remarks.extend((programs.len() > NAMES).then(|| "…".to_owned()));
    let states = [
        (Ended::Killed, false, "killed"),
        (Ended::Running, false, "still running"),
        (Ended::Running, true, "detached"),
    ];
    for (ended, detached, word) in states {
        let count = others.iter().filter(|other| (other.ended, other.detached) == (ended, detached)).count();
        remarks.extend((count != 0).then(|| format!("{count} {word}")));
    }
    let highest = others.iter().max_by_key(|other| other.figures.peak_bytes);
    let mut errors: Variances = others.iter().map(|other| &other.errors).sum();
    errors.set_variance(Figure::PeakBytes, highest.map_or(0.0, |other| other.errors.variance(Figure::PeakBytes)));
    let peak_bytes = highest.map_or(0, |other| other.figures.peak_bytes);
    let peak_rss_bytes = others.iter().filter_map(|other| other.peak_rss_bytes).max();
    let allocations = others.iter().map(|other| other.figures.allocations).fold(0, i64::wrapping_add);
    SummaryRow {
        cells: cells(peak_bytes, peak_rss_bytes, allocations, &errors),
        depth: 0,
        name: units::counted(process_count(others.iter().copied()) as i64, "other process"),
        remarks: remarks.join(", "),
    }
}
