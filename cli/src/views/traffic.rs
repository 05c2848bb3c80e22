//! The GPU's blocks, ranked by what moved them. Nothing here is escaped yet.

use super::{Listing, names, outline, units};
use crate::model::figures::Figure;
use crate::profile::{GroupBy, Profile};
use crate::replay::MALLOC;

pub struct List {
    pub title: String,
    pub rows: Vec<Row>,
    /// Heaps are never added, so those that are left out have no sum.
    pub more: Option<String>,
}

pub struct Row {
    pub amount: String,
    /// Of all that moved this way.
    pub share: String,
    pub name: String,
    pub site: names::Name,
    pub heap: String,
}

/// For a heap that was asked for, they are given only if they have names that its other lists lack.
pub fn lists(profile: &Profile, listing: &Listing, default_top: usize) -> Vec<List> {
    let adds_names = profile.group_by != GroupBy::Name && profile.traffic.iter().any(|row| row.name.is_some());
    let is_wanted =
        |figure: &Figure| (profile.heap == MALLOC || adds_names) && listing.sort.is_none_or(|it| it == *figure);
    let top = listing.top.unwrap_or(if listing.sort.is_some() { default_top * 4 } else { default_top });
    let list = |figure| {
        let mut ranked = profile.traffic_by(figure);
        let left_out = if top == 0 { 0 } else { ranked.drain(top.min(ranked.len())..).count() };
        let rows = ranked.into_iter().map(|row| Row {
            amount: units::figure(figure, row.site.figures[figure]),
            share: units::percent(row.site.figures[figure], profile.transfers.total(figure)),
            name: row.name.as_deref().filter(|name| !name.is_empty()).unwrap_or("(unnamed)").to_owned(),
            site: names::site(&row.site),
            heap: row.heap.clone(),
        });
        List {
            title: format!("{}, by GPU block", outline::title(profile, figure)),
            rows: rows.collect(),
            more: (left_out != 0).then(|| format!("{left_out} more; --top 0 lists all")),
        }
    };
    Figure::TRAFFIC.into_iter().filter(is_wanted).map(list).filter(|list| !list.rows.is_empty()).collect()
}
