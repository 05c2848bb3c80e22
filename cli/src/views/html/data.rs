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
use crate::profile::{Findings, Moment, Profile, Site};
use crate::symbols::excerpts::SourceLine;
use crate::views::report::growth;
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
    pub(super) run: Option<RunData>,
    pub(super) scans: Option<ScanData>,
    /// The row of each of the breakdown's parts.
    #[serde(skip)]
    pub(super) part_rows: Vec<u32>,
}

#[derive(Serialize, Default)]
pub(super) struct SiteFacts {
    pub remarks: Vec<String>,
    pub sizes: Vec<(String, i64)>,
    pub lifetimes: Vec<(String, i64)>,
    pub reallocs: Option<String>,
    pub errors: BTreeMap<&'static str, i64>,
    /// The rate of growth, as in `+12.5 KiB/s`.
    pub growth: Option<String>,
}

impl PageData {
    /// `peak_heap` is the heap that placed the window's moments. `knows_lasting` says that the observers saw the end.
    pub fn new(breakdown: &Breakdown, peak_heap: &str, knows_lasting: bool, size: FrameLimit) -> Self {
        let Breakdown { profile, parts, accounts, flows, .. } = breakdown;
        let scale = ShareScale::of(parts.iter().map(|part| part.figures));
        let weights: Vec<_> = parts.iter().map(|part| scale.weigh(&part.figures)).collect();
        let owners = BlockOwners::new(breakdown, &weights);
        let with_flows = accounts.iter().filter(|_| flows.is_some());
        let own = parts.iter().map(|part| part.node).zip(weights);
        let order = by_weight(&profile.tree, own.chain(with_flows.clone().map(|&(node, _)| (node, f64::MIN_POSITIVE))));

        let mut most_frames = size.0;
        let (mut pruned, table, part_rows, account_rows) = loop {
            let mut pruned = PrunedStacks::new(&profile.tree, &order, most_frames);
            let mut table = RowBuilder::default();
            let mut part_rows = Vec::new();
            for part in parts {
                let key = [pruned.node(part.node), owners.thread(part.thread), owners.name(part.name.as_deref())];
                part_rows.push(table.add(key, FigureRow { figures: part.figures, lasting_bytes: part.lasting_bytes }));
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
        let described =
            Figure::ALL.iter().copied().map(FigureDescription::of).chain([FigureDescription::new(&LASTING_BYTES)]);
        let run = RunData::new(breakdown, peak_heap, owners, &mut pruned, &account_rows, 2 * size.0);
        let caveats = overview::omissions(profile).map(str::to_owned);
        Self {
            heap: profile.heap.clone(),
            figures: described.collect(),
            main,
            sample_bytes: profile.sample_bytes.filter(|_| profile.errors.is_estimate()),
            warnings: profile.warnings.iter().map(|warning| warning.message.clone()).chain(caveats).collect(),
            rows: table.pack(&figures, with_lasting),
            pruned: parts.iter().filter(|part| pruned.lost_callers(part.node)).count(),
            stacks: pruned.stacks,
            sites: site_facts(profile),
            run: Some(run),
            scans: None,
            part_rows,
        }
    }

    /// Adds the warnings of the findings that came with the breakdown.
    pub(crate) fn with_findings(mut self, findings: &Findings) -> Self {
        if let Some(run) = &mut self.run {
            run.add_resident(&findings.resident);
        }
        self.warnings.extend(findings.warnings.iter().map(|warning| warning.message.clone()));
        self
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
    let rates = growth::growing_sites(profile, &Default::default(), 0);
    let facts = |site: &Site| SiteFacts {
        remarks: Vec::new(),
        sizes: histograms::sizes(site),
        lifetimes: histograms::lifetimes(site),
        reallocs: histograms::reallocs(site),
        errors: standard_errors(&site.errors),
        growth: rates
            .as_ref()
            .zip(site.growth.as_ref())
            .map(|(rates, growth)| rates.rate(profile, growth.bytes_per_second, growth.error).with_error()),
    };
    profile.sites.iter().map(|site| (site.id.clone(), facts(site))).collect()
}
