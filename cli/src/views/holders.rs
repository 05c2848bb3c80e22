//! What a scan says of a block or a site, in words that are not yet escaped.

use super::escape::cut_in_middle;
use super::names::{self, ShortName};
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::{Amount, BlockKind, HeldPath, PathStep, Reachability, Report, ScanGrouping, Site};
use crate::symbols::shorten;

/// The most characters of a dependency's site, beside the user's own frame.
const LONGEST_VIA: usize = 30;

/// The findings of the scans, if any process was judged.
pub fn verdict(report: &Report) -> Option<&Reachability> {
    report.findings.reachability.as_ref().filter(|found| found.has_verdict)
}

/// Whether the lost and the reachable blocks are all that was not freed, so that those need no list of their own.
pub fn replaces_leaks(report: &Report) -> bool {
    verdict(report).is_some_and(|it| it.why_no_verdict.is_none() && it.scans.iter().all(|scan| scan.at_exit))
}

/// What the sites stand for, if only a scan can tell that.
pub fn grouping(report: &Report) -> Option<ScanGrouping> {
    report.findings.reachability.as_ref()?.grouping
}

/// What one row is called.
pub fn noun(report: &Report) -> &'static str {
    grouping(report).map_or(report.group_by.noun(), ScanGrouping::noun)
}

/// Whether a metric is divided among the sites. A root or a type is known only of the blocks in a scan.
pub fn sites_have(report: &Report, metric: Metric) -> bool {
    !metric.info().is_of_process && (grouping(report).is_none() || Metric::OF_POINTERS.contains(&metric))
}

/// As in `4.0 KiB in 2 blocks`.
pub fn amount(Amount { bytes, blocks }: Amount) -> String {
    format!("{} in {}", units::bytes(bytes), units::counted(blocks, "block"))
}

/// The user's own code, and then the dependency's site through which it allocates.
pub fn via(own: &str, site: &ShortName) -> String {
    format!("{own} via {}", cut_in_middle(&site.what, LONGEST_VIA))
}

/// As in `Image from load (cache.cpp:12)`, or `serve (main.rs:12) via Map::insert` if the site is a dependency's.
pub fn kind(kind: &BlockKind, with_place: bool) -> String {
    let words = |name: ShortName| if with_place { names::with_place(&name) } else { name.what };
    let text = match (kind.site.as_ref().map(names::frame), kind.own.as_ref().filter(|_| kind.own != kind.site)) {
        (None, _) => "(no stack)".to_owned(),
        (Some(site), None) => words(site),
        (Some(site), Some(own)) => via(&words(names::frame(own)), &site),
    };
    match &kind.class {
        Some(class) => format!("{} from {text}", shorten(class)),
        None => text,
    }
}

/// The steps of a path, from its root on.
pub fn steps(steps: &[PathStep]) -> Vec<String> {
    step_words(steps, true)
}

fn step_words(steps: &[PathStep], with_last_place: bool) -> Vec<String> {
    let step = |(position, step): (usize, &PathStep)| {
        let Some(own) = &step.kind else { return Some(names::UNNAMED.to_owned()) };
        let next = steps.get(position + 1);
        if next.and_then(|next| next.kind.as_ref()).is_some_and(|next| adds_nothing_to(own, next)) {
            return None;
        }
        let text = kind(own, with_last_place && next.is_none());
        Some(if step.is_linked { format!("{text} [{} linked]", units::count(step.blocks)) } else { text })
    };
    steps.iter().enumerate().filter_map(step).collect()
}

/// Whether a step only repeats the function of the user's that a dependency made the next one for.
fn adds_nothing_to(step: &BlockKind, next: &BlockKind) -> bool {
    let [function, next_function] = [step, next].map(|kind| kind.own.as_ref().and_then(|own| own.function.as_ref()));
    step.class.is_none() && next.own != next.site && function.is_some() && function == next_function
}

/// The root and the blocks that lead to a path's last step, as in `global cache > make_table`.
pub fn holders(path: &HeldPath) -> String {
    let mut words = match path.steps.split_last() {
        Some((last, before)) if !last.is_linked => step_words(before, false),
        _ => steps(&path.steps),
    };
    words.insert(0, path.root.label());
    words.join(" > ")
}

/// The heaviest paths to a site's blocks, or `None` if there is no scan.
pub fn held_by<'a>(report: &'a Report, site: &Site) -> Option<&'a [HeldPath]> {
    let found = report.findings.reachability.as_ref().filter(|found| !found.scans.is_empty())?;
    Some(found.held_by.get(&site.id).map_or(&[], Vec::as_slice))
}

/// The lines that say how much of a site is lost, and what holds the rest. Each has a title.
pub fn fate(report: &Report, site: &Site, most_paths: usize) -> Vec<(String, String)> {
    let lost = verdict(report).and_then(|found| found.lost_by_site.get(&site.id)).filter(|&&bytes| bytes != 0);
    let lost = lost.map(|&bytes| ("lost".to_owned(), units::bytes(bytes)));
    let paths = held_by(report, site).unwrap_or_default().iter().take(most_paths);
    let line = |path: &HeldPath| {
        let way = if grouping(report).is_some() {
            [vec![path.root.label()], steps(&path.steps)].concat().join(" > ")
        } else {
            holders(path)
        };
        ("held".to_owned(), format!("{} by {way}", units::bytes(path.amount.bytes)))
    };
    lost.into_iter().chain(paths.map(line)).collect()
}
