//! Decides what each process's scan can tell, and joins the answers into the report's findings.

use super::figures::Place;
use super::holdings::Retainer;
use super::names;
use super::paths::PathId;
use super::process::{ScannedProcess, Totals, UNTYPED};
use super::roots::{Rooted, can_judge};
use crate::model::graph::Vertex;
use crate::model::heap_kind::HeapKind;
use crate::model::ids::NodeId;
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::{
    Amount, Analysis, CallTree, Ended, HeldPath, Moment, NamedStacks, Notice, Part, PlacedRow, ProfileOptions,
    Reachability, Report, Root, RootClass, RootShare, ScanFacts, ScanGrouping, Site, Suppressed,
};
use crate::replay::{HeapSummary, MALLOC, ProcessFacts, ProcessScans, ProcessSummary, Scan, Snapshot};
use crate::symbols::Symbolizer;
use hashbrown::{HashMap, HashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use track_format::event::StackId;
use track_format::scan::Obstacle;

/// The code of the warnings that a scan is missing, or lacks something.
pub(crate) const WARNING_CODE: &str = "scan";
const MAX_WARNINGS: usize = 5;
/// How many paths are kept for each site and each root.
const PATHS_KEPT: usize = 5;
/// How many processes' findings are also kept by themselves, among the details.
const PROCESSES_KEPT: usize = 16;

/// What a caller asks of the scans, beyond their figures.
#[derive(Debug, Clone, Default)]
pub(crate) struct ScanQuery {
    pub grouping: Option<ScanGrouping>,
    /// The blocks whose states are wanted: a process's position, and an address in the profile's heap.
    pub blocks: Vec<(usize, u64)>,
    /// Whether to find what only the web page shows.
    pub with_details: bool,
}

/// What must be worked out of a scan while the symbols are at hand.
#[derive(Clone)]
struct NamedScan {
    roots: BTreeMap<Root, Vec<Vertex>>,
    classes: Vec<Option<Arc<str>>>,
    /// For each origin, its stack and whether that is suppressed.
    nodes: Vec<NodeId>,
    suppressed: Vec<bool>,
}

/// A row of the profile's heap.
struct RowFacts {
    account: u32,
    stack: StackId,
    node: NodeId,
    place: Place,
    /// What it has leaked and is not suppressed.
    leaked: Amount,
    /// Whether it holds blocks when the window closes, other than suppressed ones.
    is_live: bool,
}

pub(crate) struct ReachabilityAnalysis<'a> {
    snapshot: &'a Snapshot,
    query: &'a ScanQuery,
    /// For each process, its named scan and its rows. It is empty if no scan was ever due.
    processes: Vec<(Option<NamedScan>, Vec<RowFacts>)>,
    /// The suppressed rows of the profile's heap, each as the position of its process and its account.
    suppressed: HashSet<(usize, u32)>,
    totals: Totals,
    found: Reachability,
    warnings: Vec<String>,
}

/// What to do about a scan that was not made, as the end of a sentence. It is empty if no flag helps.
fn remedy(why: Obstacle) -> &'static str {
    match why {
        Obstacle::Sampled => "; record without --sample",
        Obstacle::TooLarge | Obstacle::Debugger | Obstacle::Paused => "; record with `tracker run --scan`",
        Obstacle::Attached | Obstacle::AbruptExit => "; scan it while it runs, with `tracker ctl PID scan`",
        _ => "",
    }
}

fn scans_of(process: &ProcessSummary) -> Option<&ProcessScans> {
    process.stacks.scans.as_deref()
}

impl<'a> ReachabilityAnalysis<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        named: &NamedStacks,
        symbolizer: &mut Symbolizer,
        options: &ProfileOptions,
        query: &'a ScanQuery,
    ) -> Self {
        let (processes, suppressed, totals, found, warnings) = Default::default();
        let mut analysis = Self { snapshot, query, processes, suppressed, totals, found, warnings };
        if snapshot.processes.iter().all(|process| scans_of(process).is_none()) {
            return analysis;
        }
        names::look_up(snapshot.processes.iter().filter_map(|process| process.last_scan()), symbolizer);
        let suppressed = Suppressed::find(snapshot, named, &options.suppressions);
        for (position, (process, nodes)) in snapshot.processes.iter().zip(&named.nodes).enumerate() {
            let named_rows = process.heap(MALLOC).into_iter().flat_map(|heap| &heap.rows);
            let block_names: HashMap<_, _> =
                named_rows.filter_map(|row| Some((row.account, row.name.as_deref()?))).collect();
            let name = |scan: &Scan| {
                let nodes: Vec<_> = scan.blocks.origins.iter().map(|origin| nodes[origin.stack as usize]).collect();
                NamedScan {
                    roots: names::root_targets(scan, &process.facts, symbolizer),
                    classes: names::classes(scan, symbolizer),
                    suppressed: Vec::from_iter(scan.blocks.origins.iter().map(|origin| {
                        let name = block_names.get(&origin.account).filter(|_| &*origin.heap == MALLOC);
                        suppressed.covers(position, origin.stack, name.copied())
                    })),
                    nodes,
                }
            };
            let rows = process.heap(&options.heap).into_iter().flat_map(|heap| &heap.rows);
            let covered = rows.filter(|row| suppressed.covers(position, row.stack, row.name.as_deref()));
            analysis.suppressed.extend(covered.map(|row| (position, row.account)));
            analysis.processes.push((process.last_scan().map(name), Vec::new()));
        }
        analysis
    }

    /// Adds a process. The error is why it has no verdict.
    fn add(
        &mut self,
        position: usize,
        named: Option<NamedScan>,
        rows: &[RowFacts],
        report: &Report,
    ) -> Result<(), String> {
        match named {
            Some(named) => self.add_scanned(position, named, rows, report),
            None => self.add_unscanned(position, rows),
        }
    }

    /// The findings of single processes, those that lose or hold the most first. It must come before all are added.
    fn analyse_alone(
        &mut self,
        processes: &[(Option<NamedScan>, Vec<RowFacts>)],
        report: &Report,
    ) -> Vec<(usize, Reachability)> {
        let mut alone = Vec::new();
        for (position, (named, rows)) in processes.iter().enumerate() {
            self.found.why_no_verdict = self.add(position, named.clone(), rows, report).err();
            self.list_holders(&report.sites, &report.tree);
            alone.push((position, std::mem::take(&mut self.found)));
            alone.sort_by_key(|(_, found)| Reverse((found.lost, found.reachable)));
            alone.truncate(PROCESSES_KEPT);
        }
        self.warnings.clear();
        alone
    }

    /// Adds a process that has a scan. The error is why it has no verdict.
    fn add_scanned(
        &mut self,
        position: usize,
        named: NamedScan,
        rows: &[RowFacts],
        report: &Report,
    ) -> Result<(), String> {
        let process = &*self.snapshot.processes[position];
        let (Some(scans), Some(scan)) = (scans_of(process), process.last_scan()) else { return Ok(()) };
        let Scan { time_us, pause_us, at_exit, cleared, has_unseen_blocks, .. } = *scan;
        let label = scan.label.clone();
        self.found.scans.push(ScanFacts {
            process: position,
            label,
            time_us,
            pause_us,
            at_exit,
            cleared,
            has_unseen_blocks,
        });

        let blocks = &scan.blocks;
        let in_heap: Vec<_> = blocks.origins.iter().map(|origin| *origin.heap == report.heap).collect();
        let verdict = self.can_give_verdict(process, scan, &in_heap, report);
        let by_account: HashMap<_, _> = rows.iter().map(|row| (row.account, row.place)).collect();
        let by_stack: HashMap<_, _> = rows.iter().map(|row| (row.stack, row.place)).collect();
        let has_weight: Vec<_> =
            in_heap.iter().zip(&named.suppressed).map(|(&is_in, &is_covered)| is_in && !is_covered).collect();
        // A block that is given a name after the scan moves to another account of its stack.
        let places = blocks.origins.iter().zip(&has_weight).map(|(origin, &counts)| {
            by_account.get(&origin.account).or(by_stack.get(&origin.stack)).copied().filter(|_| counts)
        });
        let is_of_end = at_exit && self.snapshot.window.at == Moment::End && process.facts.ended != Ended::Running;
        let scanned = ScannedProcess {
            scan,
            tree: &report.tree,
            places: places.collect(),
            nodes: named.nodes,
            has_weight,
            gone: is_of_end.then_some(&scans.ended_later),
            classes: &named.classes,
            grouping: self.query.grouping,
            is_judged: verdict.is_ok(),
            with_details: self.query.with_details,
        };
        let asked = self.query.blocks.iter().filter(|&&(process, _)| process == position).filter_map(|&(_, start)| {
            let mut around = std::iter::successors(blocks.holding(start), |&block| blocks.container(block));
            around.find(|&block| blocks.start(block) == start && in_heap[blocks.origin_id(block) as usize])
        });
        let asked: Vec<_> = asked.collect();
        let mut lost = Vec::new();
        if !asked.is_empty() || scanned.places.iter().any(Option::is_some) {
            let rooted = Rooted::new(scan, scans, &process.stacks, named.roots, &named.suppressed, &report.heap);
            let states;
            (states, lost) = scanned.analyse(rooted, &asked, &mut self.totals);
            self.found.blocks.extend(asked.iter().map(|&block| (position, blocks.start(block))).zip(states));
        }
        if verdict.is_ok() && scanned.counts_rows() {
            for row in rows {
                self.totals.sums.add_reachable(row.place, row.leaked);
            }
            for (place, Amount { bytes, blocks }) in lost {
                self.totals.sums.add_reachable(place, Amount { bytes: bytes.wrapping_neg(), blocks: -blocks });
            }
        }
        self.found.has_verdict |= verdict.is_ok();
        verdict
    }

    fn can_give_verdict(
        &mut self,
        process: &ProcessSummary,
        scan: &Scan,
        in_heap: &[bool],
        report: &Report,
    ) -> Result<(), String> {
        let (facts, heap) = (&process.facts, process.heap(&report.heap));
        if let Some(doubt) = &scan.doubt {
            let why = format!("the scan of {} cannot tell what is lost: {doubt}", facts.label());
            self.warnings.push(why.clone());
            return Err(why);
        }
        if heap.is_some_and(|heap| heap.sampled) {
            return Err("a sample cannot tell what is lost; record without --sample".to_owned());
        }
        let is_custom = heap.is_some_and(|heap| !matches!(heap.kind, HeapKind::Malloc | HeapKind::Mmap));
        let is_beyond = |block| in_heap[scan.blocks.origin_id(block) as usize] && !can_judge(scan, block);
        if heap.is_some_and(|heap| heap.kind.is_of_gpu()) || (is_custom && scan.graph.nodes().any(is_beyond)) {
            return Err(format!(
                "a scan cannot tell what is lost in the heap {}: it is a collector's, or lies outside the scanned memory",
                report.heap
            ));
        }
        if scan.has_unseen_blocks && facts.missed_allocations {
            self.warnings.push(format!(
                "{} has blocks that were not recorded, so its scan takes all unknown memory for a root; more may be lost",
                facts.label()
            ));
        }
        Ok(())
    }

    /// Adds a process that has no scan. The error is why that leaves the figures unknown.
    fn add_unscanned(&mut self, position: usize, rows: &[RowFacts]) -> Result<(), String> {
        let process = &*self.snapshot.processes[position];
        let facts = &process.facts;
        if !rows.iter().any(|row| row.is_live) {
            return Ok(());
        }
        if facts.ended == Ended::Exec && self.snapshot.window.at == Moment::End {
            self.add_replaced(rows);
            return Ok(());
        }
        let who = if self.snapshot.processes.len() > 1 { facts.label() } else { "the program".to_owned() };
        Err(match scans_of(process) {
            Some(ProcessScans { failure: Some(failure), .. }) => format!("the scan of {who} {failure}"),
            Some(ProcessScans { skipped: Some(why), .. }) => {
                format!("{who} was not scanned, because {}{}", why.describe(), remedy(*why))
            }
            _ if facts.ended == Ended::Killed => {
                format!("{who} was killed before any scan; scan it first with `tracker ctl PID scan`")
            }
            _ => format!("{who} was not scanned"),
        })
    }

    /// A program that an exec replaces is not at its end, and is not judged: all its blocks count as reachable.
    fn add_replaced(&mut self, rows: &[RowFacts]) {
        let Totals { paths, sums, holdings, .. } = &mut self.totals;
        let root = Root::of_class(RootClass::Exec);
        let (label, path) = (root.label(), paths.start(root));
        for row in rows.iter().filter(|row| row.leaked.blocks != 0) {
            let place = match self.query.grouping {
                Some(ScanGrouping::Root) => sums.groups.place(label.clone(), row.node),
                Some(ScanGrouping::Type) => sums.groups.place(UNTYPED.to_owned(), row.node),
                None => row.place,
            };
            sums.add_reachable(place, row.leaked);
            *sums.paths.entry((path, place.site)).or_default() += row.leaked;
            for part in [Part::Total, Part::Site(place.site), Part::Stack(place.site, place.stack)] {
                sums.add_retained(part, row.leaked.bytes as u64);
            }
            holdings.of_type(None).reachable += row.leaked;
            holdings.add_retained(Retainer::Type(None), row.leaked.bytes);
            let retained = sums.retained_by_root.entry(paths.root_of(path)).or_default();
            *retained = retained.wrapping_add(row.leaked.bytes);
        }
    }

    /// Lists the owners, the roots and each site's paths.
    fn list_holders(&mut self, sites: &[Site], tree: &CallTree) {
        let Totals { paths, owners, sums, holdings, is_retained_too_low } = std::mem::take(&mut self.totals);
        let found = &mut self.found;
        found.is_retained_too_low = is_retained_too_low;
        if self.query.with_details {
            let amounts = sums.paths.iter().map(|(&(path, _), &amount)| (path, amount));
            found.holdings = holdings.finish(&paths, amounts, &sums.retained_by_root, tree);
        }
        found.owners = owners.finish(&paths.kinds, tree);
        for (site, lost, reachable) in sums.by_stack() {
            found.lost += lost;
            found.reachable += reachable;
            let bytes = found.lost_by_site.entry_ref(&sites[site as usize].id).or_default();
            *bytes = bytes.wrapping_add(lost.bytes);
        }
        let heaviest = |mut amounts: Vec<(PathId, Amount)>| -> Vec<HeldPath> {
            amounts.sort_unstable_by_key(|&(path, amount)| (Reverse(amount), path));
            amounts.into_iter().take(PATHS_KEPT).map(|(path, amount)| paths.describe(path, amount, tree)).collect()
        };
        let mut by_site = HashMap::<u32, Vec<_>>::new();
        let mut by_root = HashMap::<u32, HashMap<PathId, Amount>>::new();
        for (&(path, site), &amount) in &sums.paths {
            by_site.entry(site).or_default().push((path, amount));
            *by_root.entry(paths.root_of(path)).or_default().entry(path).or_default() += amount;
        }
        found.held_by =
            by_site.into_iter().map(|(site, all)| (sites[site as usize].id.clone(), heaviest(all))).collect();
        for (root, all) in by_root {
            let mut amount = Amount::default();
            for &more in all.values() {
                amount += more;
            }
            let retained_bytes = sums.retained_by_root.get(&root).copied().unwrap_or(0);
            let root = paths.roots.get(root).clone();
            found.roots.push(RootShare { root, amount, retained_bytes, paths: heaviest(Vec::from_iter(all)) });
        }
        found.roots.sort_by(|one, other| other.amount.cmp(&one.amount).then_with(|| one.root.cmp(&other.root)));
    }
}

impl Analysis for ReachabilityAnalysis<'_> {
    fn add_process(&mut self, facts: &ProcessFacts, _: &HeapSummary, rows: &[PlacedRow], _: &mut [Site]) {
        let Ok(position) = self.snapshot.processes.binary_search_by_key(&facts.key, |it| it.facts.key) else { return };
        let Some((_, kept)) = self.processes.get_mut(position) else { return };
        for &PlacedRow { row, site, stack, node } in rows {
            let figures = &row.figures;
            let counts = !self.suppressed.contains(&(position, row.account));
            let leaked = Amount { bytes: figures.leaked_bytes, blocks: figures.leaked_allocations };
            kept.push(RowFacts {
                account: row.account,
                stack: row.stack,
                node,
                place: Place {
                    site,
                    stack,
                    row: self.query.with_details.then_some(Part::Row(position as u32, row.account)),
                },
                leaked: if counts { leaked } else { Amount::default() },
                is_live: counts && figures.live_allocations != 0,
            });
        }
    }

    fn finish(&mut self, report: &mut Report) {
        if self.processes.is_empty() {
            return;
        }
        let processes = std::mem::take(&mut self.processes);
        if self.query.with_details && processes.len() > 1 {
            report.findings.details.alone = self.analyse_alone(&processes, report);
        }
        let mut unjudged = Vec::new();
        for (position, (named, rows)) in processes.into_iter().enumerate() {
            let process = &*self.snapshot.processes[position];
            if let Some(failure) = scans_of(process).and_then(|scans| scans.failure.as_ref()) {
                let instead = if named.is_some() { "; the figures are those of an earlier one" } else { "" };
                self.warnings.push(format!("the last scan of {} {failure}{instead}", process.facts.label()));
            }
            unjudged.extend(self.add(position, named, &rows, report).err());
        }
        let mut why = unjudged.first().cloned();
        if let Some(why) = why.as_mut().filter(|_| unjudged.len() > 1) {
            *why += &format!(
                " (and {} no verdict)",
                match unjudged.len() - 1 {
                    1 => "1 more process has".to_owned(),
                    count => format!("{} more processes have", units::count(count as i64)),
                }
            );
        }

        if let Some(grouping) = self.query.grouping {
            report.profile.sites = std::mem::take(&mut self.totals.sums.groups.sites);
            report.profile.growth.judged = false;
            self.found.grouping = Some(grouping);
        }
        let metrics = &mut report.findings.metrics;
        self.totals.sums.write(metrics);
        for metric in Metric::OF_POINTERS {
            match &why {
                Some(why) if self.found.has_verdict => {
                    metrics.set_unknown(metric, format!("{why}; pick a process with --process"))
                }
                Some(why) => metrics.set_unknown(metric, why.clone()),
                None if self.found.has_verdict => metrics.set_known(metric),
                None => {}
            }
        }
        self.list_holders(&report.profile.sites, &report.profile.tree);
        if report.knows(Metric::ReachableBytes) {
            for share in &self.found.roots {
                let bytes = report.findings.bytes_by_root.entry(share.root.label()).or_default();
                *bytes = bytes.wrapping_add(share.amount.bytes);
            }
        }
        if self.warnings.len() > MAX_WARNINGS + 1 {
            let more = self.warnings.split_off(MAX_WARNINGS).len();
            self.warnings.push(format!("and {more} more of the same kind"));
        }
        report.findings.warnings.extend(self.warnings.drain(..).map(|message| Notice::new(WARNING_CODE, message)));
        self.found.why_no_verdict = why;
        report.findings.reachability = Some(std::mem::take(&mut self.found));
    }
}
