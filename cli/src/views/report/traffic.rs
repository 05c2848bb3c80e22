//! The lists of the GPU's blocks, ranked by their traffic.

use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{GroupBy, Profile, Site};
use crate::replay::MALLOC;
use crate::views::document::{TrafficList, TrafficRow};
use crate::views::listing::Listing;
use crate::views::names::{self, ShortName};
use crate::views::overview;
use crate::views::own_code::Callers;

/// A list for each kind of traffic. A report on a GPU heap has them only if they add the names of blocks.
pub fn lists(profile: &Profile, listing: &Listing, usual_rows: usize) -> Vec<TrafficList> {
    let adds_names = profile.group_by != GroupBy::Name && profile.traffic.iter().any(|row| row.name.is_some());
    let is_wanted =
        |figure: &Figure| (profile.heap == MALLOC || adds_names) && listing.sort.is_none_or(|it| it == figure.metric());
    let top = listing.rows(usual_rows);
    let list = |figure| {
        let mut ranked = profile.traffic_by(figure);
        let left_out = if top == 0 { 0 } else { ranked.drain(top.min(ranked.len())..).count() };
        let rows = ranked.into_iter().map(|row| TrafficRow {
            amount: units::figure(figure, row.site.figures[figure]),
            share: units::percent(row.site.figures[figure], profile.transfers.total(figure)),
            name: row.name.as_deref().filter(|name| !name.is_empty()).unwrap_or("(unnamed)").to_owned(),
            site: site_and_own_caller(profile, &row.site, figure),
            heap: row.heap.clone(),
        });
        TrafficList {
            title: format!("{}, by GPU block", overview::heading(profile, figure)),
            rows: rows.collect(),
            more: (left_out != 0).then(|| format!("{left_out} more; --top 0 lists all")),
        }
    };
    Figure::TRAFFIC.into_iter().filter(is_wanted).map(list).filter(|list| !list.rows.is_empty()).collect()
}

fn site_and_own_caller(profile: &Profile, site: &Site, by: Figure) -> ShortName {
    let mut name = names::site(site);
    name.place.extend(Callers::of_site(profile, site, by).own_words().map(|own| format!(" < {own}")));
    name
}
