//! Where a row leads into the user's own code. Nothing here is escaped yet.

use super::escape::{cut_in_middle, length};
use super::names::{self, ShortName, UNNAMED};
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::profile::{CallTree, Frame, GroupBy, MeasuredSite, NodeId, Profile, Report, Site};
use hashbrown::HashMap;
use std::cmp::Reverse;

/// The fewest characters that a name is cut to.
const SHORTEST_NAME: usize = 14;

/// What a row shows after its site.
#[derive(Default)]
pub struct Callers {
    /// The nearest frame in the user's own code, unless that is the row itself.
    pub own: Option<OwnCaller>,
    /// The callers of that frame, or else of the site, nearest first. An ellipsis stands for those of dependencies.
    pub outer: Vec<String>,
}

pub struct OwnCaller {
    pub name: ShortName,
    /// Whether callers are left out between the site and this one.
    pub is_distant: bool,
}

impl Callers {
    /// The callers in a stack of `row`, or without a row, those of the stack's site.
    pub fn of(profile: &Profile, row: Option<&Site>, node: NodeId) -> Self {
        if row.is_some_and(|row| !is_code(profile, row)) {
            return Self::default();
        }
        let tree = &profile.tree;
        let ids = names::ids_from_site(tree, node);
        let Some(at) = ids.iter().position(|&id| tree.is_own(id)) else {
            return Self { own: None, outer: names::callers_in(profile, node) };
        };
        let own = tree.frame(ids[at]);
        let is_row = |row: &Site| {
            (&row.function, &row.file, row.line, row.offset) == (&own.function, &own.file, own.line, own.offset)
        };
        let is_distant = ids[..at].iter().skip(1).any(|&id| !tree.frame(id).plumbing);
        let outer = ids[at + 1..].iter().map(|&id| (tree.frame(id), tree.is_own(id) || !tree.folds));
        Self {
            own: (at != 0 && !row.is_some_and(is_row)).then(|| OwnCaller { name: names::frame(own), is_distant }),
            outer: names::callers_among(outer.collect()),
        }
    }

    /// The callers in the stack that stands for a site in a figure.
    pub fn of_site(profile: &Profile, site: &Site, by: Figure) -> Self {
        main_stack_by(&profile.tree, site, by).map(|node| Self::of(profile, Some(site), node)).unwrap_or_default()
    }

    /// The own caller alone, as in `… < serve (main.rs:12)`.
    pub fn own_words(&self) -> Option<String> {
        let OwnCaller { name, is_distant } = self.own.as_ref()?;
        let gap = if *is_distant { format!("{UNNAMED} < ") } else { String::new() };
        Some(gap + &names::with_place(name))
    }
}

impl OwnCaller {
    /// What stands between a site and this caller's name.
    pub fn lead(&self) -> String {
        if self.is_distant { format!(" < {UNNAMED} < ") } else { " < ".to_owned() }
    }

    /// The characters that it takes after a site.
    pub fn width(&self) -> usize {
        length(&self.lead()) + length(&self.name.what) + width_after(&self.name.place, 1)
    }

    /// Cuts a site and this caller down to `room` characters: first the site's place, then its name, and this last.
    pub fn fit(&self, site: &ShortName, room: usize) -> (ShortName, Self) {
        let left = room.saturating_sub(self.width());
        let has_place = length(&site.what) + width_after(&site.place, 2) <= left;
        let place = if has_place { site.place.clone() } else { String::new() };
        let site = ShortName { what: cut_in_middle(&site.what, left.max(SHORTEST_NAME)), place };
        let excess = length(&site.what).saturating_sub(left);
        let what = cut_in_middle(&self.name.what, length(&self.name.what).saturating_sub(excess).max(SHORTEST_NAME));
        (site, Self { name: ShortName { what, place: self.name.place.clone() }, is_distant: self.is_distant })
    }
}

/// The width of a text that may be empty, with the spaces before it.
fn width_after(text: &str, spaces: usize) -> usize {
    if text.is_empty() { 0 } else { spaces + length(text) }
}

/// Whether a row is a place in the code, and so has callers.
fn is_code(profile: &Profile, row: &Site) -> bool {
    matches!(profile.group_by, GroupBy::Site | GroupBy::Function) && row.label.is_none()
}

/// The largest stack of the own frame that has most. A dependency may spread one caller's blocks over many stacks.
pub fn main_stack<const N: usize>(tree: &CallTree, stacks: impl Iterator<Item = (NodeId, [i64; N])>) -> Option<NodeId> {
    let mut callers = HashMap::new();
    for (node, weight) in stacks {
        let stack = (weight, Reverse(node));
        let (sum, largest) = callers.entry(tree.own_frame(node)).or_insert(([0_i64; N], stack));
        *sum = std::array::from_fn(|at| sum[at].saturating_add(weight[at]));
        *largest = stack.max(*largest);
    }
    callers.into_values().max().map(|(_, (_, Reverse(node)))| node)
}

/// The [`main_stack`] of a site in a figure.
pub fn main_stack_by(tree: &CallTree, site: &Site, by: Figure) -> Option<NodeId> {
    let order = [by, Figure::AllocatedBytes, Figure::Allocations];
    main_stack(tree, site.stacks.iter().map(|stack| (stack.node, order.map(|figure| stack.figures[figure]))))
}

/// The [`main_stack`] of a site in any metric.
pub fn main_stack_of(report: &Report, site: &MeasuredSite, by: Metric) -> Option<NodeId> {
    if let Some(figure) = by.figure() {
        return main_stack_by(&report.tree, site.site, figure);
    }
    let order = [by, Metric::AllocatedBytes, Metric::Allocations];
    main_stack(&report.tree, report.stacks_of(site).map(|stack| (stack.node, order.map(|it| stack.metrics[it]))))
}

/// The own frame in the stack that stands for a row, which may be the row's site.
pub fn own_frame<'a>(profile: &'a Profile, row: &Site, stack: Option<NodeId>) -> Option<&'a Frame> {
    let own = profile.tree.own_frame(stack.filter(|_| is_code(profile, row))?)?;
    Some(profile.tree.frame(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_caller_is_cut_last_and_keeps_its_line() {
        let name = |what: &str, place: &str| ShortName { what: what.into(), place: place.into() };
        let own = OwnCaller { name: name("app::routes::orders::create", "orders.rs:7"), is_distant: false };
        for (room, expected) in [
            (80, "json::map::Map::insert|map.rs:99|app::routes::orders::create"),
            (64, "json::map::Map::insert||app::routes::orders::create"),
            (58, "json:…ap::insert||app::routes::orders::create"),
            (50, "json…p::insert||app::r…orders::create"),
        ] {
            let (site, own) = own.fit(&name("json::map::Map::insert", "map.rs:99"), room);
            assert_eq!([site.what, site.place, own.name.what].join("|"), expected);
            assert_eq!(own.name.place, "orders.rs:7");
        }
    }
}
