//! The lists of sites that are ranked by a figure.

use crate::model::figures::{Figure, Variances};
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::{Leaders, MeasuredSite, Profile, Report, Site};
use crate::replay::{MALLOC, Reallocs};
use crate::views::document::{
    AmountText, ChainRow, Quantity, Section, SiteDetails, SiteLabel, SiteList, SiteRow, StackRow,
};
use crate::views::listing::Listing;
use crate::views::own_code::{self, Callers};
use crate::views::{histograms, holders, names, overview};

/// How many paths from roots are shown under a site.
pub const PATHS: usize = 2;

/// The sites with the most of one metric.
pub struct Ranking<'a> {
    pub metric: Metric,
    pub sites: Leaders<MeasuredSite<'a>>,
}

/// One ranking if the listing names a metric, and otherwise one for each main figure that any site has.
pub fn rankings<'a>(report: &'a Report, listing: &Listing, usual_rows: usize) -> Vec<Ranking<'a>> {
    let ranking = |metric| {
        let sites = report.measured_sites().filter(|site| site.metrics[metric] != 0);
        Ranking { metric, sites: Leaders::of_sites(sites, metric, listing.rows(usual_rows)) }
    };
    let is_gpu_traffic = |figure: Figure| figure.needs_gpu_heap() && !report.traffic_by(figure).is_empty();
    match listing.sort {
        // The list of the GPU's blocks says it all.
        Some(metric) if report.heap == MALLOC && metric.figure().is_some_and(is_gpu_traffic) => Vec::new(),
        Some(metric) => vec![ranking(metric)],
        None if holders::grouping(report).is_some() => {
            let all = [Metric::LostBytes, Metric::ReachableBytes, Metric::RetainedBytes].map(ranking);
            all.into_iter().filter(|ranking| !ranking.sites.top.is_empty()).collect()
        }
        None => {
            let is_told = |metric| metric == Metric::LeakedBytes && holders::replaces_leaks(report);
            let main = overview::main_figures(report).iter().copied().map(Metric::from);
            let short_lived = hides_churn(report).then_some(Metric::ShortLivedAllocations);
            let metrics = main.chain(short_lived).chain(Figure::TRAFFIC.map(Metric::from));
            let all = metrics.filter(|&metric| report.knows(metric) && !is_told(metric)).map(ranking);
            all.filter(|ranking| !ranking.sites.top.is_empty()).collect()
        }
    }
}

/// Whether the temporary allocations leave out so many short-lived ones that those deserve a list of their own.
fn hides_churn(report: &Report) -> bool {
    const NOTABLE: i64 = 1000;
    let beyond = report.total_metrics()[Metric::ShortLivedAllocations] - report.totals.temporary_allocations;
    beyond >= NOTABLE.max(report.totals.allocations / 10)
}

impl Ranking<'_> {
    pub fn list<'a>(&self, report: &'a Report, listing: &Listing) -> SiteList<'a> {
        let metric = self.metric;
        let tells_fate = matches!(metric, Metric::ReachableBytes | Metric::ReachableAllocations | Metric::LeakedBytes);
        let row = |measured: &MeasuredSite| SiteRow {
            notes: if tells_fate { holders::fate(report, measured.site, PATHS) } else { Vec::new() },
            amount: self.amount(report, measured.metrics[metric], &measured.site.errors),
            site: label(measured.site, callers(report, measured, metric)),
            details: listing.stacks.map(|count| details(report, measured, metric, count)),
        };
        let others = (self.sites.others != 0).then(|| {
            let mut amount = AmountText::default();
            if metric.info().adds_up {
                amount = self.amount(report, self.sites.other_metrics[metric], &self.sites.other_errors);
            }
            (amount, units::counted(self.sites.others as i64, &format!("other {}", holders::noun(report))))
        });
        let is_too_low =
            metric == Metric::RetainedBytes && holders::verdict(report).is_some_and(|it| it.is_retained_too_low);
        SiteList {
            title: overview::heading(report, metric),
            quantity: if metric.is_bytes() { Quantity::Size } else { Quantity::Count },
            noun: holders::noun(report),
            rows: self.sites.top.iter().map(row).collect(),
            others,
            remarks: Vec::from_iter(
                is_too_low.then(|| "at least: what several blocks hold only together is left out".to_owned()),
            ),
        }
    }

    fn amount(&self, report: &Report, value: i64, variances: &Variances) -> AmountText {
        let mut share = String::new();
        if self.metric.info().has_shares() {
            share = units::percent(value, report.total_metrics()[self.metric]);
        }
        let [value, error] = self.metric.marked(value, variances);
        AmountText { value, error, share }
    }
}

/// The callers in the stack that stands for the site in a metric.
fn callers(report: &Report, site: &MeasuredSite, by: Metric) -> Callers {
    own_code::main_stack_of(report, site, by).map(|node| Callers::of(report, Some(site.site), node)).unwrap_or_default()
}

pub fn label(site: &Site, callers: Callers) -> SiteLabel {
    SiteLabel { name: names::site(site), in_module: site.file.is_none(), callers }
}

/// The name of the row for the sites that a list leaves out, as in `3 other threads`.
pub fn other_sites_name(profile: &Profile, count: usize) -> String {
    units::counted(count as i64, &format!("other {}", profile.group_by.noun()))
}

/// The row for the stacks that are left out, if there are any.
pub fn other_stacks_row(amount: String, count: usize) -> Option<(String, String)> {
    (count != 0).then(|| (amount, units::counted(count as i64, "other stack")))
}

fn details<'a>(report: &'a Report, site: &MeasuredSite, by: Metric, count: usize) -> SiteDetails<'a> {
    let adds_up = by.info().adds_up;
    let mut stacks = if adds_up { report.joined_stacks_of(site) } else { report.stacks_of(site).collect() };
    stacks.retain(|stack| stack.metrics[by] != 0);
    let ranked = Leaders::of_stacks(stacks, by, count);
    let stacks = ranked.top.iter().map(|stack| StackRow {
        amount: by.estimate(stack.metrics[by], &stack.errors),
        tree: &report.tree,
        node: stack.node,
        remark: None,
    });
    let others = if adds_up { by.estimate(ranked.other_metrics[by], &ranked.other_errors) } else { String::new() };
    SiteDetails {
        histograms: if holders::grouping(report).is_none() { histograms::lines(site.site) } else { Vec::new() },
        stacks: stacks.collect(),
        other_stacks: other_stacks_row(others, ranked.others),
    }
}

/// The sites that grew one buffer very often, if there are any.
pub fn realloc_chains(profile: &Profile, most_rows: usize) -> Option<Section<'_>> {
    let row = |(site, steps): (&Site, Reallocs)| ChainRow {
        length: units::count(steps.longest_chain),
        site: label(site, Callers::of_site(profile, site, Figure::Allocations)),
        description: histograms::in_words(steps).unwrap_or_default(),
    };
    let rows: Vec<_> = histograms::long_chains(profile).into_iter().take(most_rows).map(row).collect();
    (!rows.is_empty()).then_some(Section::ReallocChains { title: "Most reallocs of one buffer", rows })
}
