//! Makes a profile of a replay's snapshot.

use super::analysis::{Analysis, PlacedRow};
use super::grouping::{Grouper, Owner};
use super::growth::GrowthSurvey;
use super::heap_profile::{HeapTotals, ProcessTotals, Profile};
use super::naming::NamedStacks;
use super::options::ProfileOptions;
use super::python;
use super::report::Report;
use super::site::Site;
use super::suppressed::Suppressed;
use super::timeline::sum_timelines;
use super::traffic::traffic_of;
use super::warnings::{
    StrippedModules, WarningCode, blind_spot_warnings, broken_stack_warning, download_warnings, event_warnings,
    generated_code_warning, gpu_warnings, launch_warnings, symbol_warnings,
};
use super::wrappers::WrapperSearch;
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::heap_kind::MMAP;
use crate::model::ids::NodeId;
use crate::replay::{Ended, Fullness, ProcessSummary, Snapshot, Transfers, UnwinderComparison, program_name};
use crate::symbols::Symbolizer;
use anyhow::Result;
use hashbrown::HashMap;
use regex::Regex;
use std::time::{Duration, UNIX_EPOCH};
use track_format::process::Origin;

impl Report {
    /// Groups the rows of the chosen heap into sites, and lets each analysis add its findings. Also gives for each
    /// process the tree's node for each of its own.
    pub(crate) fn assemble(
        snapshot: &Snapshot,
        named: NamedStacks,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
        analyses: &mut [&mut dyn Analysis],
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        let (processes, heap) = (&snapshot.processes, options.heap.as_str());
        let (peak_process, peak) = snapshot.peak_of(heap)?;
        let suppressed = Suppressed::find(snapshot, &named, &options.suppressions);
        let heaps = heaps(snapshot, &suppressed, heap);
        let sites = sites(snapshot, &named, &suppressed, peak_process, options, analyses);
        let mut errors =
            Variances::empty(processes.iter().filter_map(|process| process.heap(heap)).any(|heap| heap.sampled));
        for site in &sites {
            errors += &site.errors;
        }
        let facts = || processes.iter().map(|process| &process.facts);
        let unwinders = facts().filter_map(|facts| facts.unwinders).reduce(|sum, more| UnwinderComparison {
            stacks: sum.stacks.saturating_add(more.stacks),
            differences: sum.differences.saturating_add(more.differences),
        });
        let mut warnings = event_warnings(snapshot, unwinders);
        warnings.extend(blind_spot_warnings(snapshot, symbolizer));
        let stacks = sites.iter().flat_map(|site| &site.stacks).map(|stack| stack.node);
        warnings.extend(symbol_warnings(&named.modules, &named.tree, stacks));
        let about_suppressions = suppressed.warnings(snapshot, &named, &options.suppressions);
        warnings.extend(download_warnings(symbolizer.take_problems()));
        for analysis in analyses.iter_mut() {
            warnings.extend(analysis.take_warnings());
        }
        warnings.extend(launch_warnings(snapshot));
        warnings.extend(broken_stack_warning(&named.tree, &sites));
        warnings.extend(gpu_warnings(snapshot));
        let about_generated_code = generated_code_warning(&named.tree, &sites);
        let matched = options.filter.as_ref().map(|filter| named.matching(filter));
        let is_kept = |node: NodeId| matched.as_ref().is_none_or(|matched| matched[node as usize].is_some());
        let traffic = traffic_of(snapshot, &named, heap, is_kept);
        let mut transfers = Transfers::default();
        for facts in facts() {
            transfers += facts.transfers;
        }
        let mut marks: Vec<_> = facts().flat_map(|facts| facts.marks.iter().cloned()).collect();
        marks.sort_by_key(|mark| mark.time_us);
        let started_us = facts().map(|facts| facts.start.unix_time_us.saturating_sub(facts.start_us));
        let timelines: Vec<_> = processes.iter().filter_map(|process| Some(&process.heap(heap)?.timeline)).collect();

        let profile = Profile {
            complete: warnings.iter().all(|warning| warning.code != WarningCode::Incomplete),
            sample_bytes: snapshot.sample_bytes(),
            warnings,
            hides_malloc: false,
            unwinders,
            window: snapshot.window.clone(),
            started: UNIX_EPOCH + Duration::from_micros(started_us.min().unwrap_or(0)),
            duration_us: facts().map(|facts| facts.end_us).max().unwrap_or(0),
            processes: family(snapshot, heap, &suppressed),
            heaps,
            heap: heap.to_owned(),
            peak_process,
            peak_time_us: peak.time_us,
            filter: options.filter.as_ref().map(Regex::to_string),
            totals: sites.iter().map(|site| site.figures).sum(),
            errors,
            growth: GrowthSurvey::default(),
            transfers,
            traffic,
            timeline: sum_timelines(&timelines),
            marks,
            group_by: options.group_by,
            sites,
            tree: named.tree,
        };
        let mut report = Self::from(profile);
        report.findings.by_own = options.plumbing.own.is_grouping;
        report.findings.rules = options.plumbing.rules();
        report.findings.wrappers = options.plumbing.skips_any().then_some(WrapperSearch { unnamed: named.unnamed });
        report.findings.warnings = about_suppressions;
        report.findings.warnings.extend(about_generated_code);
        report.findings.warnings.extend(python::warnings(processes));
        report.findings.stripped = StrippedModules::among(&named.modules);
        for analysis in analyses {
            analysis.finish(&mut report);
        }
        Ok((report, named.nodes))
    }
}

fn sites(
    snapshot: &Snapshot,
    named: &NamedStacks,
    suppressed: &Suppressed,
    peak_process: usize,
    options: &ProfileOptions,
    analyses: &mut [&mut dyn Analysis],
) -> Vec<Site> {
    let matched = options.filter.as_ref().map(|filter| named.matching(filter));
    let mut grouper = Grouper::new(&named.tree, options.group_by, options.plumbing.own.is_grouping);
    for (position, (process, nodes)) in snapshot.processes.iter().zip(&named.nodes).enumerate() {
        let Some(heap) = process.heap(&options.heap) else { continue };
        let mut placed = Vec::new();
        for row in &heap.rows {
            let (node, (mut figures, mut errors)) = (nodes[row.stack as usize], suppressed.figures(position, row));
            if position != peak_process {
                figures.peak_bytes = 0;
                errors.set_variance(Figure::PeakBytes, 0.0);
            }
            if !figures.is_zero() && matched.as_ref().is_none_or(|matched| matched[node as usize].is_some()) {
                let owner = Owner { position, process: &process.facts, thread: row.thread, name: row.name.as_deref() };
                let (site, stack) = grouper.add(node, owner, figures, errors);
                heap.shapes.add_to(&mut grouper.sites()[site as usize].shape, row.account, row.counters);
                placed.push(PlacedRow { row, site, stack, node });
            }
        }
        for analysis in analyses.iter_mut() {
            analysis.add_process(&process.facts, heap, &placed, grouper.sites());
        }
    }
    grouper.finish()
}

/// The heaps of all processes, in the order in which they first appear.
fn heaps(snapshot: &Snapshot, suppressed: &Suppressed, chosen: &str) -> Vec<HeapTotals> {
    let (mut heaps, mut positions) = (Vec::new(), HashMap::new());
    let processes = snapshot.processes.iter().enumerate();
    for (process, summary) in processes.flat_map(|(at, process)| process.heaps.iter().map(move |heap| (at, heap))) {
        let position = *positions.entry(&summary.name).or_insert(heaps.len());
        if position == heaps.len() {
            let (name, kind, figures) = (summary.name.clone(), summary.kind, Figures::default());
            heaps.push(HeapTotals {
                name,
                kind,
                peak_fullness: None,
                live_fullness: None,
                figures,
                errors: Variances::default(),
            });
        }
        let HeapTotals { figures, errors, peak_fullness, live_fullness, .. } = &mut heaps[position];
        if summary.peak.bytes > figures.peak_bytes {
            *peak_fullness = Some(summary.peak.fullness).filter(|fullness| fullness.backing_bytes != 0);
        }
        if let Fullness { held_bytes, backing_bytes: backing_bytes @ 1.. } = summary.fullness {
            live_fullness.get_or_insert_default().add(held_bytes, backing_bytes);
        }
        let (more, more_errors) = suppressed.totals(process, summary);
        let peak_variance =
            if summary.peak.bytes > figures.peak_bytes { &more_errors } else { &*errors }.variance(Figure::PeakBytes);
        let peak_bytes = figures.peak_bytes.max(summary.peak.bytes);
        *figures += more;
        *errors += &more_errors;
        figures.peak_bytes = peak_bytes;
        errors.set_variance(Figure::PeakBytes, peak_variance);
    }
    heaps.retain(|heap| heap.name != MMAP || heap.name == chosen || !heap.figures.is_zero());
    heaps
}

fn family(snapshot: &Snapshot, heap: &str, suppressed: &Suppressed) -> Vec<ProcessTotals> {
    let summaries = snapshot.processes.iter().enumerate();
    let mut processes: Vec<_> = summaries.map(|(at, summary)| process(at, summary, heap, suppressed)).collect();
    for (position, summary) in snapshot.processes.iter().enumerate() {
        if let Some(parent) = summary.facts.parent
            && let Ok(found) = snapshot.processes.binary_search_by_key(&parent.key, |other| other.facts.key)
        {
            // A pid whose holder did not end by an exec was merely used again.
            let reused = parent.replaced && processes[found].ended != Ended::Exec;
            processes[position].started_by = if reused { processes[found].started_by } else { Some(found) };
            processes[found].replaced |= parent.replaced && !reused;
        }
    }
    processes
}

fn process(position: usize, summary: &ProcessSummary, heap: &str, suppressed: &Suppressed) -> ProcessTotals {
    let (facts, start) = (&summary.facts, &summary.facts.start);
    let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
    let (figures, errors) = summary.heap(heap).map(|heap| suppressed.totals(position, heap)).unwrap_or_default();
    ProcessTotals {
        pid: start.pid,
        parent: start.parent_pid,
        started_by: None,
        forked: matches!(start.origin, Origin::Fork(_)),
        replaced: false,
        label: summary.label(),
        program: program_name(start),
        command: start.command.iter().map(text).collect(),
        host: text(&start.host),
        ended: facts.ended,
        detached: facts.detached,
        start_us: facts.start_us,
        end_us: facts.end_us,
        peak_rss_bytes: Some(facts.peak_rss_bytes).filter(|&bytes| bytes != 0),
        rss_parts: facts.rss_parts,
        figures,
        errors,
        attached: start.origin == Origin::Attach,
        paused_us: facts.paused_us,
    }
}
