//! The scans' verdict: its totals, the lost blocks by owner, and the others by root.

use super::sites::other_stacks_row;
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{Amount, BlockKind, HeapKind, LostOwner, Reachability, Report, RootShare};
use crate::views::document::{AmountText, Headline, Quantity, SiteDetails, SiteLabel, SiteList, SiteRow, StackRow};
use crate::views::listing::Listing;
use crate::views::names::{self, ShortName};
use crate::views::own_code::Callers;
use crate::views::{holders, overview};

/// How many kinds of block, or paths, are listed under a row unless `--stacks` says.
const LINES: usize = 3;

/// The totals, or nothing if no process was judged.
pub fn headlines(report: &Report) -> Vec<Headline> {
    let Some(found) = holders::verdict(report) else { return Vec::new() };
    let line = |title: &str, amount: Amount| Headline {
        before: format!("{title} "),
        value: units::bytes(amount.bytes),
        after: if amount.blocks == 0 {
            String::new()
        } else {
            format!(" in {}", units::counted(amount.blocks, "block"))
        },
    };
    let mut reachable = line("Still reachable", found.reachable);
    if holders::replaces_leaks(report) && report.totals.suppressed_allocations != 0 {
        reachable.after += &format!(" ({} suppressed)", units::bytes(report.totals.suppressed_bytes));
    }
    vec![line("Lost", found.lost), reachable]
}

/// The sentences that say what the verdict is of, or why there is none.
pub fn caveats(report: &Report) -> Vec<String> {
    let found = report.findings.reachability.as_ref();
    let why = found.and_then(|found| found.why_no_verdict.as_ref());
    let Some(found) = holders::verdict(report) else {
        let has_leaks =
            overview::main_figures(report).contains(&Figure::LeakedBytes) && report.totals.leaked_allocations != 0;
        let is_malloc = report.heaps.iter().any(|heap| heap.name == report.heap && heap.kind == HeapKind::Malloc);
        return Vec::from_iter(match why {
            Some(why) if has_leaks || found.is_some_and(|found| !found.scans.is_empty()) => {
                Some(format!("What is lost is unknown: {why}"))
            }
            None if has_leaks && is_malloc && !report.errors.is_estimate() => {
                Some("To tell what is lost from what is still reachable, record with `tracker run --scan`".to_owned())
            }
            _ => None,
        });
    };
    let moment = match &found.scans[..] {
        scans if scans.iter().all(|scan| scan.at_exit) => None,
        [scan] if scan.label.is_empty() => Some(format!("the scan at {}", units::duration(scan.time_us))),
        [scan] => Some(format!("the scan {} at {}", scan.label, units::duration(scan.time_us))),
        _ => Some("each process's last scan".to_owned()),
    };
    let is_forked = found.scans.iter().any(|scan| scan.has_unseen_blocks && report.processes[scan.process].forked);
    let sentences = [
        moment.map(|moment| format!("Lost and reachable are as of {moment}")),
        why.map(|why| format!("Lost and reachable are of the scanned processes only: {why}")),
        is_forked.then(|| "In a forked process, memory from before the fork may hide losses".to_owned()),
    ];
    sentences.into_iter().flatten().collect()
}

/// The lists of owners and of roots, of those that have rows.
pub fn lists<'a>(report: &'a Report, listing: &Listing, usual_rows: usize) -> Vec<SiteList<'a>> {
    let is_wanted = listing.sort.is_none() && holders::grouping(report).is_none();
    let Some(found) = report.findings.reachability.as_ref().filter(|_| is_wanted) else { return Vec::new() };
    let lines = match listing.stacks {
        Some(0) => usize::MAX,
        count => count.unwrap_or(0).max(LINES),
    };
    let rows = listing.rows(usual_rows);
    let owners = found.owners.iter().map(|owner| (owner.amount.bytes, owner));
    let roots = found.roots.iter().map(|share| (share.amount.bytes, share));
    let lists = [
        list("Lost, by owner", "owner", owners.collect(), rows, |owner| {
            owner_row(report, owner, lines, listing.stacks)
        }),
        list(roots_title(found), "root", roots.collect(), rows, |share| root_row(share, lines)),
    ];
    lists.into_iter().filter(|list| !list.rows.is_empty()).collect()
}

fn roots_title(found: &Reachability) -> &'static str {
    if found.has_verdict { "Still reachable, by root" } else { "Reachable from the roots that were read" }
}

/// The first `rows` items, or all if that is 0, with a row for the others.
fn list<'a, T>(
    title: &str,
    noun: &'static str,
    mut items: Vec<(i64, T)>,
    rows: usize,
    row: impl Fn(T) -> SiteRow<'a>,
) -> SiteList<'a> {
    let sum = |items: &[(i64, T)]| items.iter().map(|item| item.0).fold(0, i64::wrapping_add);
    let total = sum(&items);
    let amount =
        |bytes| AmountText { value: units::bytes(bytes), error: String::new(), share: units::percent(bytes, total) };
    let others = items.split_off(if rows == 0 { items.len() } else { rows.min(items.len()) });
    SiteList {
        title: title.to_owned(),
        quantity: Quantity::Size,
        noun,
        rows: items.into_iter().map(|(bytes, item)| SiteRow { amount: amount(bytes), ..row(item) }).collect(),
        others: (!others.is_empty())
            .then(|| (amount(sum(&others)), units::counted(others.len() as i64, &format!("other {noun}")))),
        remarks: Vec::new(),
    }
}

fn owner_row<'a>(report: &'a Report, owner: &LostOwner, lines: usize, stacks: Option<usize>) -> SiteRow<'a> {
    let node = owner.stacks[0].0;
    let site = names::frames_from_site(&report.tree, node).first().copied();
    let name = site.map_or_else(|| plain_name("(no stack)".to_owned()), names::frame);
    let mut notes = Vec::new();
    if owner.is_cycle {
        let title = format!("{} of", units::counted(owner.count, "cycle"));
        notes.extend(kind_lines(title, &owner.members, lines.max(2 * LINES)));
    } else if let [(BlockKind { class, .. }, amount)] = &owner.members[..] {
        let class = class.as_ref().map(|class| format!(" of {}", crate::symbols::shorten(class))).unwrap_or_default();
        notes.push(("no pointer to".to_owned(), format!("{}{class}", holders::amount(*amount))));
    }
    notes.extend(kind_lines("which hold".to_owned(), &owner.held, lines));
    SiteRow {
        amount: AmountText::default(),
        site: SiteLabel {
            name,
            in_module: site.is_some_and(|site| site.file.is_none()),
            callers: Callers::of(report, None, node),
        },
        notes,
        details: stacks.map(|count| owner_stacks(report, owner, count)),
    }
}

/// A line for each of the first kinds, and one for the rest.
fn kind_lines(title: String, kinds: &[(BlockKind, Amount)], most: usize) -> Vec<(String, String)> {
    let (listed, others) = kinds.split_at(most.min(kinds.len()));
    let mut texts: Vec<_> = listed
        .iter()
        .map(|(kind, amount)| format!("{}: {}", holders::amount(*amount), holders::kind(kind, true)))
        .collect();
    if !others.is_empty() {
        let mut sum = Amount::default();
        for &(_, amount) in others {
            sum += amount;
        }
        texts.push(format!("{}: {}", holders::amount(sum), units::counted(others.len() as i64, "other site")));
    }
    std::iter::once(title).chain(std::iter::repeat("and".to_owned())).zip(texts).collect()
}

fn owner_stacks<'a>(report: &'a Report, owner: &LostOwner, count: usize) -> SiteDetails<'a> {
    let (listed, others) =
        owner.stacks.split_at(if count == 0 { owner.stacks.len() } else { count.min(owner.stacks.len()) });
    let row = |&(node, bytes)| StackRow { amount: units::bytes(bytes), tree: &report.tree, node, remark: None };
    let other_bytes = others.iter().map(|&(_, bytes)| bytes).fold(0, i64::wrapping_add);
    SiteDetails {
        histograms: Vec::new(),
        stacks: listed.iter().map(row).collect(),
        other_stacks: other_stacks_row(units::bytes(other_bytes), others.len()),
    }
}

fn root_row<'a>(share: &RootShare, lines: usize) -> SiteRow<'a> {
    let paths = share.paths.iter().filter(|path| !path.steps.is_empty()).take(lines);
    SiteRow {
        amount: AmountText::default(),
        site: SiteLabel { name: plain_name(share.root.label()), in_module: false, callers: Callers::default() },
        notes: paths
            .map(|path| (units::bytes(path.amount.bytes), format!("> {}", holders::steps(&path.steps).join(" > "))))
            .collect(),
        details: None,
    }
}

fn plain_name(what: String) -> ShortName {
    ShortName { what, place: String::new() }
}
