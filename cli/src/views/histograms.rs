//! The sizes, lifetimes and chains of growth of a site's blocks, in words. Nothing here is escaped yet.

use crate::model::units;
use crate::profile::{Profile, Site};
use crate::replay::{HistogramBin, Reallocs};
use std::cmp::Reverse;

const CLASSES_SHOWN: usize = 4;
/// The length from which a chain is reported. Growing by half takes fewer steps from one byte to all of memory.
const LONG_CHAIN: i64 = 100;
/// The length from which a chain's size is worth reserving, even if it doubles. Its site is reported from
/// [`LONG_CHAIN`] steps in all.
const NOTABLE_CHAIN: i64 = 8;

/// The name and the count of blocks of each class of sizes that has any.
pub fn sizes(site: &Site) -> Vec<(String, i64)> {
    site.shape.sizes().into_iter().map(|class| (size_name(class), class.blocks)).collect()
}

/// The name and the count of blocks of each class of lifetimes that has any.
pub fn lifetimes(site: &Site) -> Vec<(String, i64)> {
    let lifetimes = site.shape.lifetimes();
    let ended = lifetimes.iter().map(|class| class.blocks).fold(0, i64::wrapping_add);
    // Estimates are rounded apart, so a difference of one may be nothing.
    let live = Some(site.figures.allocations.wrapping_sub(ended))
        .filter(|&live| live > 0 && site.figures.live_allocations != 0);
    let lifetimes = lifetimes.into_iter().map(|class| (lifetime_name(class), class.blocks));
    lifetimes.chain(live.map(|live| ("not freed".to_owned(), live))).collect()
}

/// The title and the text of a line for each histogram that the site has.
pub fn lines(site: &Site) -> Vec<(&'static str, String)> {
    let mark = if site.errors.is_estimate() { "~" } else { "" };
    let lines = [
        ("sizes", shares(sizes(site), mark)),
        ("lifetimes", shares(lifetimes(site), mark)),
        ("reallocs", in_words(site.shape.reallocs)),
        ("copies", in_words(site.shape.copies)),
    ];
    lines.into_iter().filter_map(|(title, text)| Some((title, text?))).collect()
}

/// The sites that grew their buffers very often, with the longest chain first. Each has its reallocs or its copies.
pub fn long_chains(profile: &Profile) -> Vec<(&Site, Reallocs)> {
    let is_long =
        |steps: &Reallocs| steps.longest_chain >= NOTABLE_CHAIN && steps.count.max(steps.longest_chain) >= LONG_CHAIN;
    let longest = |site: &Site| {
        [site.shape.reallocs, site.shape.copies].into_iter().filter(is_long).max_by_key(|steps| steps.longest_chain)
    };
    let mut sites: Vec<_> = profile.sites.iter().filter_map(|site| Some((site, longest(site)?))).collect();
    sites.sort_by_key(|&(site, steps)| (Reverse(steps.longest_chain), &site.id));
    sites
}

/// The kind of growth that has the site's longest chain, in a sentence.
pub fn reallocs(site: &Site) -> Option<String> {
    in_words(std::cmp::max_by_key(site.shape.copies, site.shape.reallocs, |steps| steps.longest_chain))
}

/// A site's reallocs or copies in a sentence, if it has any.
pub fn in_words(steps: Reallocs) -> Option<String> {
    let hint = match steps.longest_chain {
        LONG_CHAIN.. => ": reserve its size, or double it",
        NOTABLE_CHAIN.. => ": reserve its size",
        _ => "",
    };
    (steps.count != 0).then(|| {
        format!(
            "{} grew a block, and moved {}; one buffer was grown {}, to {}{hint}",
            units::count(steps.count),
            units::bytes(steps.moved_bytes),
            units::counted(steps.longest_chain, "time"),
            units::bytes(steps.longest_chain_bytes),
        )
    })
}

fn size_name(HistogramBin { least, most, .. }: HistogramBin) -> String {
    let round = |bytes: u64| units::bytes(bytes as i64).replace(".0 ", " ");
    match most {
        Some(most) if least == 0 => format!("up to {}", round(most)),
        Some(most) => format!("{} to {}", round(if least > 1024 { least - 1 } else { least }), round(most)),
        None => format!("over {}", round(least - 1)),
    }
}

fn lifetime_name(HistogramBin { least, most, .. }: HistogramBin) -> String {
    let round = |us: u64| if us < 1_000_000 { format!("{} ms", us / 1000) } else { format!("{} s", us / 1_000_000) };
    match most {
        Some(most) if least == 0 => format!("under {}", round(most + 1)),
        Some(most) => format!("{} to {}", round(least), round(most + 1)),
        None => format!("over {}", round(least)),
    }
}

/// The shares of the most common classes in words, in the order of the classes.
fn shares(classes: Vec<(String, i64)>, mark: &str) -> Option<String> {
    let total = classes.iter().map(|&(_, blocks)| blocks).reduce(i64::wrapping_add)?;
    let mut classes = Vec::from_iter(classes.into_iter().enumerate());
    classes.sort_by_key(|&(_, (_, blocks))| Reverse(blocks));
    let others = classes.split_off(classes.len().min(CLASSES_SHOWN));
    classes.sort();
    let others = others.into_iter().map(|(_, (_, blocks))| blocks).reduce(i64::wrapping_add);
    let classes = classes.into_iter().map(|(_, class)| class).chain(others.map(|blocks| ("others".to_owned(), blocks)));
    let share = |(name, blocks)| format!("{mark}{} {name}", units::percent(blocks, total));
    Some(classes.map(share).collect::<Vec<_>>().join(", "))
}
