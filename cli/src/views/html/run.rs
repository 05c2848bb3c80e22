//! The part of a sheet that only a trace can give: processes, threads, and what happened over time.

use super::pruning::Pruned;
use super::sheet::standard_errors;
use crate::model::units;
use crate::profile::{Breakdown, Ended, Flow, Flows, RssParts, Step};
use crate::views::escape::shell_command;
use crate::views::json::Known;
use crate::views::overview;
use crate::views::report::heaps;
use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The heaviest of each are kept apart, and the others are summed.
const THREADS: usize = 256;
const NAMES: usize = 2000;
const SERIES: usize = 1000;
/// The first ones.
const MARKS: usize = 500;
const HEAPS: usize = 1000;

#[derive(Serialize)]
pub struct Run {
    command: String,
    complete: bool,
    duration_us: u64,
    since: String,
    at: String,
    peak_heap: String,
    filter: Option<String>,
    peak_process: usize,
    errors: BTreeMap<&'static str, i64>,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    names: Vec<String>,
    heaps: Vec<Heap>,
    marks: Vec<Mark>,
    marks_left_out: usize,
    levels: Levels,
    flows: Option<FlowColumns>,
}

#[derive(Serialize)]
struct Process {
    label: String,
    command: String,
    ended: Ended,
    started_by: Option<usize>,
    start_us: u64,
    end_us: u64,
    peak_us: u64,
    peak_rss_bytes: Option<u64>,
    peak_rss_parts: Option<RssParts>,
}

#[derive(Serialize)]
struct Thread {
    process: usize,
    key: String,
    label: String,
}

#[derive(Serialize)]
struct Heap {
    name: String,
    remarks: String,
    estimated: bool,
    figures: Known,
}

#[derive(Serialize)]
struct Mark {
    label: String,
    time_us: u64,
}

#[derive(Serialize)]
struct Levels {
    times_us: Vec<u64>,
    sites: Vec<SiteSeries>,
    rss: Vec<Series>,
}

#[derive(Serialize)]
struct SiteSeries {
    frame: Option<u32>,
    thread: u32,
    #[serde(flatten)]
    series: Series,
}

#[derive(Serialize)]
struct Series {
    at: Vec<u32>,
    change: Vec<i64>,
}

impl FromIterator<(u32, i64)> for Series {
    fn from_iter<I: IntoIterator<Item = (u32, i64)>>(steps: I) -> Self {
        let (at, change) = steps.into_iter().filter(|&(_, bytes)| bytes != 0).unzip();
        Self { at, change }
    }
}

#[derive(Serialize)]
struct FlowColumns {
    interval_us: u64,
    row: Vec<u32>,
    born: Vec<u8>,
    at: Vec<u8>,
    bytes: Vec<Short>,
    blocks: Vec<Short>,
    allocations: Vec<Short>,
    allocated_bytes: Vec<Short>,
}

/// A number that is written with three decimals at most.
struct Short(f64);

impl Serialize for Short {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() {
            0.0 => serializer.serialize_i64(self.0 as i64),
            _ => serializer.serialize_f64((self.0 * 1000.0).round() / 1000.0),
        }
    }
}

/// The sheet's threads and block names.
pub struct Owners<'a> {
    threads: Vec<Thread>,
    thread_positions: Vec<u32>,
    names: Vec<String>,
    name_positions: HashMap<&'a str, u32>,
}

fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, f64)>, count: usize) -> (Vec<K>, usize) {
    let mut sums = BTreeMap::new();
    weights.for_each(|(key, weight)| *sums.entry(key).or_insert(0.0) += weight);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| other.1.total_cmp(&one.1));
    let others = sums.len().saturating_sub(count);
    (sums.into_iter().take(count).map(|(key, _)| key).collect(), others)
}

impl<'a> Owners<'a> {
    /// There is a weight for each part.
    pub fn new(Breakdown { threads: all, parts, .. }: &'a Breakdown, weights: &[f64]) -> Self {
        let weighed = || parts.iter().zip(weights.iter().copied());
        let (apart, _) = heaviest(weighed().map(|(part, weight)| (part.thread as usize, weight)), THREADS);
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (position, thread) in all.iter().enumerate() {
            let is_other = all.len() > THREADS && !apart.contains(&position);
            groups.entry((thread.process, is_other, if is_other { 0 } else { thread.id })).or_default().push(position);
        }
        let (mut threads, mut thread_positions) = (Vec::new(), vec![0; all.len()]);
        for ((process, ..), members) in groups {
            members.iter().for_each(|&member| thread_positions[member] = threads.len() as u32);
            threads.push(match members[..] {
                [only] => {
                    Thread { process, key: format!("{process}.{}", all[only].id), label: all[only].label.clone() }
                }
                _ => {
                    let label = units::counted(members.len() as i64, "other thread");
                    Thread { process, key: format!("{process}.others"), label }
                }
            });
        }

        let named = weighed()
            .filter_map(|(part, weight)| Some((part.name.as_deref().filter(|name| !name.is_empty())?, weight)));
        let (apart, others) = heaviest(named, NAMES);
        let apart = || [""].into_iter().chain(apart.iter().copied());
        let others = (others != 0).then(|| format!("({})", units::counted(others as i64, "other name")));
        let names = apart().map(str::to_owned).chain(others).collect();
        Self { threads, thread_positions, names, name_positions: apart().zip(0..).collect() }
    }

    pub fn thread(&self, thread: u32) -> u32 {
        self.thread_positions[thread as usize]
    }

    pub fn name(&self, name: Option<&str>) -> u32 {
        name.map_or(0, |name| self.name_positions.get(name).copied().unwrap_or(self.names.len() as u32 - 1))
    }
}

impl Run {
    /// `account_rows` has the sheet's row for each account, if there are flows.
    pub fn new(
        breakdown: &Breakdown,
        peak_heap: &str,
        owners: Owners,
        pruned: &mut Pruned,
        account_rows: &[u32],
        most_cells: usize,
    ) -> Self {
        let profile = &breakdown.profile;
        let processes = profile.processes.iter().zip(&breakdown.peaks_us).map(|(process, &peak_us)| Process {
            label: process.label.clone(),
            command: shell_command(&process.command),
            ended: process.ended,
            started_by: process.started_by,
            start_us: process.start_us,
            end_us: process.end_us,
            peak_us,
            peak_rss_bytes: process.peak_rss_bytes,
            peak_rss_parts: process.rss_parts,
        });
        let heaps = profile.heaps.iter().enumerate().filter(|(at, heap)| *at < HEAPS || heap.name == profile.heap);
        let heaps = heaps.map(|(_, heap)| Heap {
            name: heap.name.clone(),
            remarks: heaps::remarks(heap, None),
            estimated: heap.errors.is_estimate(),
            figures: Known::new(|figure| profile.knows_with(figure, &heap.errors).then_some(heap.figures[figure])),
        });
        let marks = profile.marks.iter().map(|mark| Mark { label: mark.label.clone(), time_us: mark.time_us });
        let flows = breakdown.flows.as_ref().map(|by_account| {
            let mut by_row = Flows::new(profile.duration_us);
            by_row.absorb(by_account, |account| Some(account_rows[account as usize]));
            by_row.shrink_to(most_cells);
            flow_columns(&by_row)
        });
        Self {
            command: overview::command(profile),
            complete: profile.complete,
            duration_us: profile.duration_us,
            since: profile.window.since.to_string(),
            at: profile.window.at.to_string(),
            peak_heap: peak_heap.to_owned(),
            filter: profile.filter.clone(),
            peak_process: profile.peak_process,
            errors: standard_errors(&profile.errors),
            processes: processes.collect(),
            heaps: heaps.collect(),
            marks: marks.take(MARKS).collect(),
            marks_left_out: profile.marks.len().saturating_sub(MARKS),
            levels: levels(breakdown, &owners, pruned),
            flows,
            threads: owners.threads,
            names: owners.names,
        }
    }
}

fn flow_columns(flows: &Flows) -> FlowColumns {
    let mut cells: Vec<_> = flows.cells().filter(|(_, flow)| *flow != Flow::default()).collect();
    cells.sort_unstable_by_key(|&(cell, _)| cell);
    let column = |part: fn(&Flow) -> f64| cells.iter().map(|(_, flow)| Short(part(flow))).collect();
    FlowColumns {
        interval_us: flows.interval_us(),
        row: cells.iter().map(|(cell, _)| cell.account).collect(),
        born: cells.iter().map(|(cell, _)| cell.born).collect(),
        at: cells.iter().map(|(cell, _)| cell.at).collect(),
        bytes: column(|flow| flow.bytes),
        blocks: column(|flow| flow.blocks),
        allocations: column(|flow| flow.allocations),
        allocated_bytes: column(|flow| flow.allocated_bytes),
    }
}

fn levels(Breakdown { accounts, layers, .. }: &Breakdown, owners: &Owners, pruned: &mut Pruned) -> Levels {
    type Changes = BTreeMap<u32, i64>;
    let add = |changes: &mut Changes, point, bytes| {
        let change = changes.entry(point).or_default();
        *change = change.wrapping_add(bytes);
    };
    let keys: Vec<_> =
        accounts.iter().map(|&(node, thread)| (Some(pruned.site(node)), owners.thread(thread))).collect();
    let mut by_site = BTreeMap::<_, Changes>::new();
    for &(account, Step { point, bytes }) in &layers.steps {
        add(by_site.entry(keys[account as usize]).or_default(), point, bytes);
    }
    let highest = |changes: &Changes| {
        changes
            .values()
            .fold((0, 0), |(level, most): (i64, i64), &bytes| {
                (level.wrapping_add(bytes), most.max(level.wrapping_add(bytes)))
            })
            .1
    };
    let mut sites = Vec::from_iter(by_site);
    sites.sort_by_cached_key(|(_, changes)| Reverse(highest(changes)));
    let mut others = BTreeMap::<_, Changes>::new();
    for ((_, thread), changes) in sites.split_off(SERIES.min(sites.len())) {
        changes.into_iter().for_each(|(point, bytes)| add(others.entry((None, thread)).or_default(), point, bytes));
    }
    let series =
        |((frame, thread), changes): (_, Changes)| SiteSeries { frame, thread, series: changes.into_iter().collect() };
    Levels {
        times_us: layers.times_us.clone(),
        sites: sites.into_iter().chain(others).map(series).collect(),
        rss: layers.rss.iter().map(|steps| steps.iter().map(|step| (step.point, step.bytes)).collect()).collect(),
    }
}
