//! The lists of sites that are ranked by a figure.

use crate::model::figures::{Figure, Variances};
use crate::model::units;
use crate::profile::{Profile, Ranked, Site};
use crate::replay::MALLOC;
use crate::views::document::{
    AmountText, ChainRow, Quantity, Section, SiteDetails, SiteLabel, SiteList, SiteRow, StackRow,
};
use crate::views::listing::Listing;
use crate::views::{histograms, names, overview};

/// The sites with the most of one figure.
pub struct Ranking<'a> {
    figure: Figure,
    pub sites: Ranked<'a, Site>,
}

/// One ranking if the listing names a figure, and otherwise one for each main figure that any site has.
pub fn rankings<'a>(profile: &'a Profile, listing: &Listing, usual_rows: usize) -> Vec<Ranking<'a>> {
    let ranking = |figure| Ranking { figure, sites: profile.ranked_nonzero(figure, listing.rows(usual_rows)) };
    match listing.sort {
        // The list of the GPU's blocks says it all.
        Some(figure) if figure.needs_gpu_heap() && profile.heap == MALLOC && !profile.traffic_by(figure).is_empty() => {
            Vec::new()
        }
        Some(figure) => vec![ranking(figure)],
        None => {
            let figures = overview::main_figures(profile).iter().copied().chain(Figure::TRAFFIC);
            let all = figures.filter(|&figure| profile.knows(figure)).map(ranking);
            all.filter(|ranking| !ranking.sites.top.is_empty()).collect()
        }
    }
}

impl Ranking<'_> {
    pub fn list<'a>(&self, profile: &'a Profile, listing: &Listing) -> SiteList<'a> {
        let figure = self.figure;
        let row = |site: &&Site| SiteRow {
            amount: self.amount(profile, site.figures[figure], &site.errors),
            site: label(site, names::callers(profile, site, figure)),
            details: listing.stacks.map(|count| details(profile, site, figure, count)),
        };
        let others = (self.sites.others != 0 && figure.info().adds_up).then(|| {
            let amount = self.amount(profile, self.sites.other_figures[figure], &self.sites.other_errors);
            (amount, other_sites_name(profile, self.sites.others))
        });
        SiteList {
            title: overview::heading(profile, figure),
            quantity: if figure.is_bytes() { Quantity::Size } else { Quantity::Count },
            noun: profile.group_by.noun(),
            rows: self.sites.top.iter().map(row).collect(),
            others,
            remarks: Vec::new(),
        }
    }

    fn amount(&self, profile: &Profile, value: i64, variances: &Variances) -> AmountText {
        let mut share = String::new();
        if self.figure.info().has_shares() {
            share = units::percent(value, profile.totals[self.figure]);
        }
        let [value, error] = units::marked(self.figure, value, variances);
        AmountText { value, error, share }
    }
}

pub fn label(site: &Site, callers: Vec<String>) -> SiteLabel {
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

fn details<'a>(profile: &'a Profile, site: &Site, by: Figure, count: usize) -> SiteDetails<'a> {
    let joined = site.with_plumbing_joined(&profile.tree);
    let ranked = joined.ranked_nonzero(by, count);
    let stacks = ranked.top.iter().map(|stack| StackRow {
        amount: units::estimate(by, stack.figures[by], &stack.errors),
        tree: &profile.tree,
        node: stack.node,
        remark: None,
    });
    let others = units::estimate(by, ranked.other_figures[by], &ranked.other_errors);
    SiteDetails {
        histograms: histograms::lines(site),
        stacks: stacks.collect(),
        other_stacks: other_stacks_row(others, ranked.others).filter(|_| by.info().adds_up),
    }
}

/// The sites that grew one buffer very often, if there are any.
pub fn realloc_chains(profile: &Profile, most_rows: usize) -> Option<Section<'_>> {
    let row = |site: &Site| ChainRow {
        length: units::count(site.shape.reallocs.longest_chain),
        site: label(site, names::callers(profile, site, Figure::Allocations)),
        description: histograms::reallocs(site).unwrap_or_default(),
    };
    let rows: Vec<_> = histograms::long_chains(profile).into_iter().take(most_rows).map(row).collect();
    (!rows.is_empty()).then_some(Section::ReallocChains { title: "Most reallocs of one buffer", rows })
}
