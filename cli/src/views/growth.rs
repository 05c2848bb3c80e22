//! The sites that are still growing, as text and Markdown tell of them. Nothing here is escaped yet.

use super::{Listing, outline, units};
use crate::profile::{CallTree, GrowingStack, Growth, Profile, Site};

pub const TITLE: &str = "Still growing";

pub struct Section<'a> {
    pub sites: Vec<(&'a Site, &'a Growth)>,
    others: Vec<&'a Growth>,
    /// The seconds in the unit of time that all rates have, and its name.
    unit: (f64, &'static str),
}

/// `None` if there is nothing to say. Of a program that runs, it is news that nothing grows.
pub fn section<'a>(profile: &'a Profile, listing: &Listing, default_top: usize) -> Option<Section<'a>> {
    let mut sites = profile.growing();
    if listing.sort.is_some() || sites.is_empty() && (profile.sites.is_empty() || !outline::is_running(profile)) {
        return None;
    }
    let fastest = sites.first().map_or(0.0, |(_, growth)| growth.bytes_per_second);
    let unit = [(1.0, "s"), (60.0, "min")].into_iter().find(|(seconds, _)| fastest * seconds >= 1024.0);
    let top = Some(listing.top.unwrap_or(default_top)).filter(|&top| top != 0).unwrap_or(usize::MAX);
    let others = sites.split_off(top.min(sites.len())).into_iter().map(|(_, growth)| growth).collect();
    Some(Section { sites, others, unit: unit.unwrap_or((3600.0, "h")) })
}

impl Section<'_> {
    /// As in `+12.5 KiB/s`.
    pub fn rate(&self, profile: &Profile, bytes_per_second: f64) -> String {
        let mark = if profile.errors.is_estimate() { "~" } else { "+" };
        format!("{mark}{}/{}", units::bytes((bytes_per_second * self.unit.0).round() as i64), self.unit.1)
    }

    /// Empty for an exact rate.
    pub fn error(&self, error: Option<f64>) -> String {
        error.map_or(String::new(), |error| format!("±{}", units::bytes((error * self.unit.0).round() as i64)))
    }

    /// The rate, the error and the name of the row for the sites that are not listed.
    pub fn others(&self, profile: &Profile) -> Option<(f64, Option<f64>, String)> {
        let name = units::counted(self.others.len() as i64, &format!("other {}", profile.group_by.noun()));
        let error = self.others.iter().filter_map(|growth| growth.error).reduce(f64::hypot);
        (!self.others.is_empty()).then(|| (self.others.iter().map(|growth| growth.bytes_per_second).sum(), error, name))
    }

    /// The lines under the rows.
    pub fn remarks(&self, profile: &Profile) -> Vec<String> {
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

/// The `count` fastest stacks, or all if that is 0; those that differ only in plumbing are joined. Then the others.
pub fn stacks(tree: &CallTree, growth: &Growth, count: usize) -> (Vec<GrowingStack>, Vec<GrowingStack>) {
    let mut stacks = Vec::<GrowingStack>::new();
    for stack in &growth.stacks {
        let key = |stack: &GrowingStack| (tree.without_plumbing(stack.node), stack.with_others);
        match stacks.iter_mut().find(|known| key(known) == key(stack)) {
            Some(known) => known.bytes_per_second += stack.bytes_per_second,
            None => stacks.push(*stack),
        }
    }
    stacks.sort_by(|one, other| other.bytes_per_second.total_cmp(&one.bytes_per_second));
    let others = stacks.split_off(if count == 0 { stacks.len() } else { count.min(stacks.len()) });
    (stacks, others)
}

pub const WITH_OTHERS: &str = "(with other stacks, which rise only together)";
