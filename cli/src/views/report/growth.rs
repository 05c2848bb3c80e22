//! The list of the sites that are still growing.

use super::sites::{PATHS, label, other_sites_name, other_stacks_row};
use crate::model::figures::combined_error;
use crate::model::units;
use crate::profile::{CallTree, GrowingStack, Growth, NodeId, Profile, Report, Site};
use crate::views::document::{AmountText, Quantity, SiteDetails, SiteList, SiteRow, StackRow};
use crate::views::listing::Listing;
use crate::views::own_code::{self, Callers};
use crate::views::{histograms, holders, overview};

/// The sites whose live bytes keep rising, the fastest first.
pub struct GrowingSites<'a> {
    sites: Vec<(&'a Site, &'a Growth)>,
    /// The growth of the sites that are not listed.
    others: Vec<&'a Growth>,
    /// The unit of time that all rates have: its seconds and its name.
    unit: (f64, &'static str),
}

/// The growing sites, or `None` if there is nothing to say. Of a program that runs, it is news that nothing grows.
pub fn growing_sites<'a>(profile: &'a Profile, listing: &Listing, usual_rows: usize) -> Option<GrowingSites<'a>> {
    let mut sites = profile.growing();
    if listing.sort.is_some() || sites.is_empty() && (profile.sites.is_empty() || !overview::is_running(profile)) {
        return None;
    }
    let fastest = sites.first().map_or(0.0, |(_, growth)| growth.bytes_per_second);
    let unit = [(1.0, "s"), (60.0, "min")].into_iter().find(|(seconds, _)| fastest * seconds >= 1024.0);
    let listed = match listing.rows(usual_rows) {
        0 => sites.len(),
        rows => rows.min(sites.len()),
    };
    let others = sites.split_off(listed).into_iter().map(|(_, growth)| growth).collect();
    Some(GrowingSites { sites, others, unit: unit.unwrap_or((3600.0, "h")) })
}

impl<'a> GrowingSites<'a> {
    pub fn first_site(&self) -> Option<&'a Site> {
        self.sites.first().map(|&(site, _)| site)
    }

    /// A rate in the list's unit of time, as in `+12.5 KiB/s`, and its standard error.
    pub fn rate(&self, profile: &Profile, bytes_per_second: f64, error: Option<f64>) -> AmountText {
        let (seconds, unit) = self.unit;
        let bytes = |per_second: f64| units::bytes((per_second * seconds).round() as i64);
        let mark = if profile.errors.is_estimate() { "~" } else { "+" };
        AmountText {
            value: format!("{mark}{}/{unit}", bytes(bytes_per_second)),
            error: error.map_or(String::new(), |error| format!("±{}", bytes(error))),
            share: String::new(),
        }
    }

    pub fn list(&self, profile: &'a Report, listing: &Listing) -> SiteList<'a> {
        let row = |&(site, growth): &(&Site, &Growth)| {
            let stacks = joined_stacks(&profile.tree, growth);
            SiteRow {
                amount: self.rate(profile, growth.bytes_per_second, growth.error),
                site: label(
                    site,
                    Callers::of(profile, Some(site), main_stack(&profile.tree, growth).unwrap_or(stacks[0].node)),
                ),
                notes: holders::fate(profile, site, PATHS),
                details: listing.stacks.map(|count| self.details(profile, site, &stacks, count)),
            }
        };
        let others = (!self.others.is_empty()).then(|| {
            let sum = self.others.iter().map(|growth| growth.bytes_per_second).sum();
            let error = self.others.iter().filter_map(|growth| growth.error).reduce(combined_error);
            (self.rate(profile, sum, error), other_sites_name(profile, self.others.len()))
        });
        SiteList {
            title: "Still growing".to_owned(),
            quantity: Quantity::Rate,
            noun: profile.group_by.noun(),
            rows: self.sites.iter().map(row).collect(),
            others,
            remarks: self.remarks(profile),
        }
    }

    /// A site's histograms and the first `count` of its stacks, or all if `count` is 0.
    fn details(&self, profile: &'a Profile, site: &Site, stacks: &[GrowingStack], count: usize) -> SiteDetails<'a> {
        let (listed, others) = stacks.split_at(if count == 0 { stacks.len() } else { count.min(stacks.len()) });
        let row = |stack: &GrowingStack| StackRow {
            amount: self.rate(profile, stack.bytes_per_second, None).value,
            tree: &profile.tree,
            node: stack.node,
            remark: stack.with_others.then_some("(with other stacks, which rise only together)"),
        };
        let sum = self.rate(profile, others.iter().map(|stack| stack.bytes_per_second).sum(), None);
        SiteDetails {
            histograms: histograms::lines(site),
            stacks: listed.iter().map(row).collect(),
            other_stacks: other_stacks_row(sum.value, others.len()),
        }
    }

    /// The lines under the rows.
    fn remarks(&self, profile: &Profile) -> Vec<String> {
        let all = || self.sites.iter().map(|&(_, growth)| growth).chain(self.others.iter().copied());
        let span = all().map(|growth| growth.from_us).min().zip(all().map(|growth| growth.until_us).max());
        let first = match span {
            Some((from_us, until_us)) => format!(
                "{}{} in all from {} to {}{}",
                if profile.errors.is_estimate() { "about " } else { "" },
                units::bytes(all().map(|growth| growth.bytes).fold(0, i64::saturating_add)),
                units::duration(from_us),
                units::duration(until_us),
                if all().all(|growth| growth.until_idle) { ", when the program went idle" } else { "" },
            ),
            None if !profile.growth.judged => "too early to tell".to_owned(),
            None if profile.errors.is_estimate() => "nothing, as far as the sample shows".to_owned(),
            None => "nothing".to_owned(),
        };
        let replacing = match profile.growth.replacing_stacks {
            0 => None,
            count => Some(format!(
                "left out: {} that so far only took the place of blocks from before the recording",
                units::counted(count as i64, "stack")
            )),
        };
        [first].into_iter().chain(replacing).collect()
    }
}

/// The stack that stands for a growing site.
pub fn main_stack(tree: &CallTree, growth: &Growth) -> Option<NodeId> {
    // In thousandths, since a slow leak has less than a byte in a second.
    own_code::main_stack(tree, growth.stacks.iter().map(|stack| (stack.node, [(stack.bytes_per_second * 1e3) as i64])))
}

/// A site's growing stacks, the fastest first. Stacks that differ only in their allocator frames are joined.
fn joined_stacks(tree: &CallTree, growth: &Growth) -> Vec<GrowingStack> {
    let mut stacks = Vec::<GrowingStack>::new();
    for stack in &growth.stacks {
        let key = |stack: &GrowingStack| (tree.without_plumbing(stack.node), stack.with_others);
        match stacks.iter_mut().find(|known| key(known) == key(stack)) {
            Some(known) => known.bytes_per_second += stack.bytes_per_second,
            None => stacks.push(*stack),
        }
    }
    stacks.sort_by(|one, other| other.bytes_per_second.total_cmp(&one.bytes_per_second));
    stacks
}
