//! All that the page shows of one heap in one window of time.

use super::figures::{FigureDescription, standard_errors};
use super::owners::BlockOwners;
use super::pruning::{PrunedStacks, ShareScale, by_weight};
use super::rows::{FigureRow, PackedRows, RowBuilder};
use super::run::RunData;
use super::scans::ScanData;
use super::stacks::PageStacks;
use crate::analyses::timelines::Breakdown;
use crate::model::figures::{Figure, LASTING_BYTES};
use crate::model::metrics::Metric;
use crate::profile::{Findings, Moment, ProcessRise, Profile, Site, Window};
use crate::symbols::excerpts::SourceLine;
use crate::views::{histograms, overview};
use serde::Serialize;
use std::collections::BTreeMap;

/// The most frames of stacks that a [`PageData`] may hold. It may have twice as many rows, and cells of flows.
#[derive(Clone, Copy)]
pub struct FrameLimit(pub usize);

impl FrameLimit {
    pub const MAIN: Self = Self(400_000);
    /// The limit for the further heaps of a saved page.
    pub const SIDE: Self = Self(40_000);
}

/// The stacks and the figures of one heap, which the script regroups for each of its views.
#[derive(Serialize)]
pub struct PageData {
    pub(super) heap: String,
    pub(super) figures: Vec<FigureDescription>,
    pub(super) main: Vec<&'static str>,
    pub(super) sample_bytes: Option<u64>,
    pub(super) warnings: Vec<String>,
    pub(super) stacks: PageStacks,
    pub(super) rows: PackedRows,
    pub(super) pruned: usize,
    pub(super) sites: BTreeMap<String, SiteFacts>,
    pub(super) rises: Vec<RiseData>,
    pub(super) run: Option<RunData>,
    pub(super) scans: Option<ScanData>,
    /// The row of each of the breakdown's parts.
    #[serde(skip)]
    pub(super) part_rows: Vec<u32>,
}

/// How the stack of a row keeps growing in the row's process.
#[derive(Serialize)]
pub(super) struct RiseData {
    row: u32,
    bytes_per_second: f64,
    error: Option<f64>,
    with_others: bool,
    from_us: u64,
    until_us: u64,
    until_idle: bool,
}

impl RiseData {
    fn of(rises: &[ProcessRise], row: u32) -> impl Iterator<Item = Self> {
        rises.iter().map(move |&ProcessRise { stack, error, from_us, until_us, until_idle, .. }| Self {
            row,
            bytes_per_second: stack.bytes_per_second,
            error,
            with_others: stack.with_others,
            from_us,
            until_us,
            until_idle,
        })
    }
}

#[derive(Serialize, Default)]
pub(super) struct SiteFacts {
    pub remarks: Vec<String>,
    pub sizes: Vec<(String, i64)>,
    pub lifetimes: Vec<(String, i64)>,
    pub reallocs: Option<String>,
    pub errors: BTreeMap<&'static str, i64>,
}

impl PageData {
    /// `peak_heap` is the heap that placed the window's moments. `knows_lasting` says that the observers saw the end.
    pub fn new(breakdown: &Breakdown, peak_heap: &str, knows_lasting: bool, size: FrameLimit) -> Self {
        let Breakdown { profile, parts, accounts, layers, flows, .. } = breakdown;
        let scale = ShareScale::of(parts.iter().map(|part| part.figures));
        let weights: Vec<_> = parts.iter().map(|part| scale.weigh(&part.figures)).collect();
        let owners = BlockOwners::new(breakdown, &weights);
        let with_flows = accounts.iter().filter(|_| flows.is_some() || !layers.flows.0.is_empty());
        let own = parts.iter().map(|part| part.node).zip(weights);
        let order = by_weight(&profile.tree, own.chain(with_flows.clone().map(|&(node, _)| (node, f64::MIN_POSITIVE))));

        let mut most_frames = size.0;
        let (mut pruned, table, part_rows, account_rows) = loop {
            let mut pruned = PrunedStacks::new(&profile.tree, &order, most_frames);
            let mut table = RowBuilder::default();
            let mut part_rows = Vec::new();
            for part in parts {
                let key = [pruned.node(part.node), owners.thread(part.thread), owners.name(part.name.as_deref())];
                let (figures, lasting_bytes, short_lived) = (part.figures, part.lasting_bytes, part.short_lived);
                part_rows.push(table.add(key, FigureRow { figures, lasting_bytes, short_lived }));
            }
            let row =
                |&(node, thread): &_| table.add([pruned.node(node), owners.thread(thread), 0], FigureRow::default());
            let account_rows: Vec<_> = with_flows.clone().map(row).collect();
            if most_frames == 0 || table.rows.len().max(pruned.stacks.node_count()) <= 2 * size.0 {
                break (pruned, table, part_rows, account_rows);
            }
            most_frames /= 4;
        };

        let window = &profile.window;
        let with_lasting = knows_lasting && window.at != Moment::End;
        let main = main_figures(profile, &table);
        let is_shown = |figure: Figure| match figure {
            // From the start, both are only the live bytes again.
            Figure::GrowthBytes | Figure::SurvivorBytes if window.since == Moment::Start => main.contains(&figure),
            Figure::LiveBytes => true,
            _ => profile.knows(figure) && (main.contains(&figure) || table.has(figure)),
        };
        let figures: Vec<_> = Figure::ALL.iter().copied().filter(|&figure| is_shown(figure)).collect();
        let mut main: Vec<_> = main.into_iter().map(Figure::name).collect();
        if with_lasting {
            main.insert(1, LASTING_BYTES.name);
        }
        let further = [Metric::ShortLivedAllocations.info(), &LASTING_BYTES].map(FigureDescription::new);
        let described = Figure::ALL.iter().copied().map(FigureDescription::of).chain(further);
        let mut rows = table.pack(&figures, with_lasting);
        rows.figures.extend(profile.sample_bytes.is_none().then(|| table.short_lived()));
        let run = RunData::new(breakdown, peak_heap, owners, &mut pruned, &account_rows, 2 * size.0);
        let caveats = overview::omissions(profile).map(str::to_owned);
        Self {
            heap: profile.heap.clone(),
            figures: described.collect(),
            main,
            sample_bytes: profile.sample_bytes.filter(|_| profile.errors.is_estimate()),
            warnings: profile.warnings.iter().map(|warning| warning.message.clone()).chain(caveats).collect(),
            rows,
            pruned: parts.iter().filter(|part| pruned.lost_callers(part.node)).count(),
            stacks: pruned.stacks,
            sites: site_facts(profile),
            rises: parts.iter().zip(&part_rows).flat_map(|(part, &row)| RiseData::of(&part.rises, row)).collect(),
            run: Some(run),
            scans: None,
            part_rows,
        }
    }

    /// Adds the warnings of the findings that came with the breakdown.
    pub(crate) fn with_findings(mut self, findings: &Findings) -> Self {
        if let Some(run) = &mut self.run {
            run.add_resident(&findings.resident);
            run.add_processes(&findings.process_heaps);
        }
        self.warnings.extend(findings.warnings.iter().map(|warning| warning.message.clone()));
        self
    }

    /// Adds what a server knows beyond this sheet: the window of its own flags and, if the sheet has only one process,
    /// the keys and labels of all.
    pub(crate) fn served(mut self, own_window: &Window, processes: Option<Vec<(String, String)>>) -> Self {
        if let Some(run) = &mut self.run {
            run.flags_ask_whole_run = own_window.is_whole_run();
            run.among = processes;
        }
        self
    }

    /// Puts back a figure that was left out because it is 0 throughout, or only the live bytes again.
    pub(crate) fn offer(&mut self, figure: Figure) {
        let live = &self.rows.figures[Figure::LiveBytes.name()];
        let is_from_start = self.run.as_ref().is_some_and(RunData::is_from_start);
        let repeats_live = is_from_start && matches!(figure, Figure::GrowthBytes | Figure::SurvivorBytes);
        let column = if repeats_live { live.clone() } else { vec![0; live.len()] };
        self.rows.figures.entry(figure.name()).or_insert(column);
    }

    pub(crate) fn has(&self, metric: Metric) -> bool {
        self.rows.figures.contains_key(metric.name())
    }

    /// The source lines of the frames, those of sites first.
    pub fn places(&self) -> impl Iterator<Item = SourceLine> {
        let of = move |sites| self.stacks.places().filter(move |(_, id)| self.sites.contains_key(*id) == sites);
        of(true).chain(of(false)).map(|(place, _)| place)
    }
}

fn main_figures(profile: &Profile, table: &RowBuilder) -> Vec<Figure> {
    use Figure::*;
    let mut main = match &profile.window {
        window if window.is_whole_run() => {
            let held = if overview::is_running(profile) { LiveBytes } else { LeakedBytes };
            vec![PeakBytes, held, AllocatedBytes, Allocations, TemporaryAllocations]
        }
        _ => vec![SurvivorBytes, GrowthBytes, PeakBytes, AllocatedBytes, Allocations],
    };
    main.extend(Figure::TRAFFIC.into_iter().filter(|&figure| table.has(figure)));
    main.retain(|&figure| profile.knows(figure));
    main
}

fn site_facts(profile: &Profile) -> BTreeMap<String, SiteFacts> {
    let facts = |site: &Site| SiteFacts {
        remarks: Vec::new(),
        sizes: histograms::sizes(site),
        lifetimes: histograms::lifetimes(site),
        reallocs: histograms::reallocs(site),
        errors: standard_errors(&site.errors),
    };
    profile.sites.iter().map(|site| (site.id.clone(), facts(site))).collect()
}
