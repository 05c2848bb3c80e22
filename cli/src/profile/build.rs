//! Makes a profile of a replay's snapshot.

use super::grouping::{Grouper, Owner};
use super::growth::{GrowthSurvey, Placed};
use super::naming::{Named, name_stacks, name_stacks_of};
use super::suppressed::Suppressed;
use super::{
    Ended, Frame, Fullness, GroupBy, Heap, NodeId, Process, Profile, Site, Transfers, UnwinderComparison, WarningCode,
    coverage, gpu, timeline, warnings,
};
use crate::model::figures::{Errors, Figure, Figures};
use crate::replay::{MALLOC, MMAP, ProcessSummary, Snapshot, program_name};
use crate::suppressions::Suppressions;
use crate::symbols::{Plumbing, Symbolizer};
use anyhow::Result;
use hashbrown::HashMap;
use regex::Regex;
use std::time::{Duration, UNIX_EPOCH};
use track_format::process::Origin;

pub struct ProfileOptions {
    pub heap: String,
    /// [`GroupBy::Thread`] needs a replay that kept threads apart.
    pub group_by: GroupBy,
    /// Keeps only the stacks with a frame whose function, file or module matches.
    pub filter: Option<Regex>,
    pub plumbing: Plumbing,
    pub suppressions: Suppressions,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self {
            heap: MALLOC.to_owned(),
            group_by: GroupBy::Site,
            filter: None,
            plumbing: Plumbing::new(Vec::new()),
            suppressions: Suppressions::built_in(),
        }
    }
}

impl Profile {
    /// Names only the stacks that it has figures for.
    pub fn build(snapshot: &Snapshot, symbolizer: &mut Symbolizer, options: &ProfileOptions) -> Result<Self> {
        snapshot.peak_of(&options.heap)?;
        let named = name_stacks_of(&options.heap, &snapshot.processes, symbolizer, &options.plumbing);
        Ok(Self::of_named(snapshot, named, symbolizer, options)?.0)
    }

    /// Names every stack, and gives for each process the tree's node for each of its own.
    pub fn with_nodes(
        snapshot: &Snapshot,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        snapshot.peak_of(&options.heap)?;
        Self::of_named(snapshot, name_stacks(&snapshot.processes, symbolizer, &options.plumbing), symbolizer, options)
    }

    pub(super) fn of_named(
        snapshot: &Snapshot,
        named: Named,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
    ) -> Result<(Self, Vec<Vec<NodeId>>)> {
        let (processes, heap) = (&snapshot.processes, options.heap.as_str());
        let (peak_process, peak) = snapshot.peak_of(heap)?;
        let suppressed = Suppressed::find(snapshot, &named, &options.suppressions);
        let heaps = heaps(snapshot, &suppressed, heap);
        let (sites, growth) = sites(snapshot, &named, &suppressed, peak_process, options);
        let mut errors =
            Errors::empty(processes.iter().filter_map(|process| process.heap(heap)).any(|heap| heap.sampled));
        sites.iter().for_each(|site| errors += &site.errors);
        let facts = || processes.iter().map(|process| &process.facts);
        let unwinders = facts().filter_map(|facts| facts.unwinders).reduce(|sum, more| UnwinderComparison {
            stacks: sum.stacks.saturating_add(more.stacks),
            differences: sum.differences.saturating_add(more.differences),
        });
        let mut warnings = warnings::of_events(snapshot, unwinders);
        warnings.extend(warnings::of_symbols(&named.modules, &sites));
        warnings.extend(warnings::of_downloads(symbolizer.take_problems()));
        let hidden_mallocs = coverage::hidden_mallocs(snapshot, &named);
        warnings
            .extend(coverage::of_memory(snapshot, &hidden_mallocs).into_iter().chain(coverage::of_launches(snapshot)));
        warnings.extend(coverage::of_stacks(&named.tree, &sites));
        warnings.extend(gpu::warnings(snapshot));
        let is_kept =
            |node| options.filter.as_ref().is_none_or(|it| named.tree.frames_of(node).any(|frame| matches(it, frame)));
        let traffic = gpu::traffic(snapshot, &named, heap, is_kept);
        let mut transfers = Transfers::default();
        facts().for_each(|facts| transfers += facts.transfers);
        let mut marks: Vec<_> = facts().flat_map(|facts| facts.marks.iter().cloned()).collect();
        marks.sort_by_key(|mark| mark.time_us);
        let started_us = facts().map(|facts| facts.start.unix_time_us.saturating_sub(facts.start_us));
        let timelines: Vec<_> = processes.iter().filter_map(|process| Some(&process.heap(heap)?.timeline)).collect();

        let profile = Self {
            complete: warnings.iter().all(|warning| warning.code != WarningCode::Incomplete),
            sample_bytes: snapshot.sample_bytes(),
            warnings,
            hides_malloc: hidden_mallocs.contains(&true),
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
            growth,
            transfers,
            traffic,
            timeline: timeline::sum(&timelines),
            marks,
            group_by: options.group_by,
            sites,
            tree: named.tree,
        };
        Ok((profile, named.nodes))
    }
}

fn sites(
    snapshot: &Snapshot,
    named: &Named,
    suppressed: &Suppressed,
    peak_process: usize,
    options: &ProfileOptions,
) -> (Vec<Site>, GrowthSurvey) {
    let matched = options.filter.as_ref().map(|filter| named.tree.innermost(|frame| matches(filter, frame)));
    let mut grouper = Grouper::new(&named.tree, options.group_by);
    let mut growth = GrowthSurvey::default();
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
                placed.push(Placed { row, site, stack, node });
            }
        }
        if GrowthSurvey::can_judge(heap) {
            growth.add(&process.facts, heap, &placed, grouper.sites());
        }
    }
    (grouper.finish(), growth)
}

pub(super) fn matches(filter: &Regex, frame: &Frame) -> bool {
    let module = frame.module.as_ref().map(|module| module.path.to_string_lossy());
    [frame.function.as_deref(), frame.file.as_deref(), module.as_deref()]
        .into_iter()
        .flatten()
        .any(|text| filter.is_match(text))
}

/// In the order in which they first appear.
fn heaps(snapshot: &Snapshot, suppressed: &Suppressed, chosen: &str) -> Vec<Heap> {
    let (mut heaps, mut positions) = (Vec::new(), HashMap::new());
    let processes = snapshot.processes.iter().enumerate();
    for (process, summary) in processes.flat_map(|(at, process)| process.heaps.iter().map(move |heap| (at, heap))) {
        let position = *positions.entry(&summary.name).or_insert(heaps.len());
        if position == heaps.len() {
            let (name, kind, figures) = (summary.name.clone(), summary.kind, Figures::default());
            heaps.push(Heap {
                name,
                kind,
                peak_fullness: None,
                live_fullness: None,
                figures,
                errors: Errors::default(),
            });
        }
        let Heap { figures, errors, peak_fullness, live_fullness, .. } = &mut heaps[position];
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

fn family(snapshot: &Snapshot, heap: &str, suppressed: &Suppressed) -> Vec<Process> {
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

fn process(position: usize, summary: &ProcessSummary, heap: &str, suppressed: &Suppressed) -> Process {
    let (facts, start) = (&summary.facts, &summary.facts.start);
    let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
    let (figures, errors) = summary.heap(heap).map(|heap| suppressed.totals(position, heap)).unwrap_or_default();
    Process {
        pid: start.pid,
        parent: start.parent_pid,
        started_by: None,
        forked: matches!(start.origin, Origin::Fork(_)),
        replaced: false,
        label: facts.label(),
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
