//! The sentences that the formats share. They are not yet escaped.

use super::selection::{DiffOptions, compares_moments, focus};
use crate::comparison::{
    Breach, CallerPath, ChangeStatus, HeapChange, PathChange, RuleOutcome, RunSpan, SiteChange, SiteFate, SiteKey,
    SourceLine, Verdict,
};
use crate::model::metrics::{Metric, Metrics};
use crate::model::units;
use crate::views::escape::cut_in_middle;
use std::path::Path;

pub fn headline(verdict: &Verdict) -> String {
    let rules = units::counted(verdict.outcomes.len() as i64, "rule");
    let broken = verdict.outcomes.iter().filter(|outcome| !outcome.breaches.is_empty()).count();
    let changed = verdict.heaps.iter().flat_map(|heap| heap.with_standing(ChangeStatus::Changed)).count();
    match (verdict.gaps.is_empty(), broken) {
        (false, _) => "Cannot be judged".to_owned(),
        (_, 1..) => format!("Failed {broken} of {rules}"),
        _ if !verdict.outcomes.is_empty() => format!("Passed {rules}"),
        _ if changed == 0 && verdict.heaps[0].rss_differs => "The peak RSS changed, and no site did".to_owned(),
        _ if changed == 0 => "No change".to_owned(),
        _ => format!("{} changed", units::counted(changed as i64, "site")),
    }
}

/// The sentences that say what was compared, where that is more than one whole run with another.
pub fn scope(verdict: &Verdict) -> Option<String> {
    let facts = [
        match &verdict.base {
            Some(base) if *base != verdict.new => Some(format!("The base is {base}; the new side is {}.", verdict.new)),
            _ => (verdict.new != RunSpan::default()).then(|| format!("Figures are of {}.", verdict.new)),
        },
        (verdict.base_runs > 1).then(|| format!("The base is the median of {} runs.", verdict.base_runs)),
        verdict.harness.as_ref().map(|name| format!("What the test harness, {name}, allocates for itself is left out.")),
        verdict.sample_bytes.map(|bytes| {
            let interval = units::bytes(bytes as i64);
            format!("The figures of malloc are estimated from a sample every {interval}; ± is the margin within which nothing counts as changed.")
        }),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    (!facts.is_empty()).then(|| facts.join(" "))
}

pub fn amount(metric: Metric, value: i64) -> String {
    metric.info().unit.format(value)
}

pub fn change(metric: Metric, delta: i64) -> String {
    if delta == 0 { "0".to_owned() } else { format!("{}{}", if delta > 0 { "+" } else { "" }, amount(metric, delta)) }
}

/// An amount that is not rounded, since a limit may be missed by a byte.
fn exactly(metric: Metric, value: i64) -> String {
    format!("{}{}", units::count(value), if metric.is_bytes() { " B" } else { "" })
}

pub fn percent(base: i64, new: i64) -> String {
    match 100.0 * (new as f64 - base as f64) / (base as f64).abs() {
        _ if base == new => String::new(),
        _ if base == 0 => "from zero".to_owned(),
        share if share.abs() < 0.05 => "under 0.1%".to_owned(),
        share => format!("{share:+.1}%"),
    }
}

/// A sentence with the rule, and how far it was exceeded.
pub fn breach(outcome: &RuleOutcome, breach: &Breach) -> String {
    let metric = outcome.rule.condition.metric;
    let &Breach { base, new, allowed, .. } = breach;
    let heap = if outcome.heap == crate::replay::MALLOC { String::new() } else { format!(" of {}", outcome.heap) };
    let rise = base.map_or(String::new(), |base| {
        let delta = exactly(metric, new.saturating_sub(base));
        let share = percent(base, new);
        format!(", up {delta} ({share}) on {}", exactly(metric, base))
    });
    let (new, excess) = (exactly(metric, new), amount(metric, new.saturating_sub(allowed)));
    let new = if breach.estimated { format!("at least {new}") } else { new };
    format!("{}: {metric}{heap} is {new}{rise}, which is {excess} over the limit", outcome.rule)
}

/// The site that added most to a breach, with its place and its callers.
pub fn culprit(outcome: &RuleOutcome, breach: &Breach, options: &DiffOptions) -> Option<String> {
    let site = breach.culprit.as_ref()?;
    let metric = breach.blamed_metric(&outcome.rule);
    let sign = if breach.base.is_some() { "+" } else { "" };
    let delta = site.delta();
    let share = format!("{sign}{}", exactly(metric, delta[metric]));
    let paths = site.changed_paths(Some(metric));
    let mut rest = String::new();
    if let Some(worded) = paths.first().and_then(|path| callers(path)) {
        let alike = paths.iter().filter(|path| callers(path).as_ref() == Some(&worded));
        let part = alike.map(|path| path.delta()[metric]).fold(0, i64::saturating_add);
        // The paths have no part in a metric that does not add up.
        let is_all = part == delta[metric] || !metric.info().adds_up;
        let part = if is_all { String::new() } else { format!(" {} of it", exactly(metric, part)) };
        rest = format!(",{part} from {worded}");
    }
    if let Some(root) = &breach.root {
        rest += &format!("; {} holds {sign}{}", root.label, exactly(Metric::ReachableBytes, root.delta()));
    }
    let leads_to_more = breach.blames_owner && delta[Metric::OwnedBytes] > delta[Metric::LostBytes];
    let with = if leads_to_more { " and the blocks that it leads to" } else { "" };
    Some(format!("{}: {share} in {}{with}{rest}", place(site, Some(metric), options), site.key.function))
}

/// The part of a site's change that comes from the caller that [`SiteChange::own`] gives, unless that is all of it.
pub fn own_share(verdict: &Verdict, site: &SiteChange) -> Option<String> {
    let own = site.own(focus(verdict));
    let paths = site.paths.iter().filter(|path| path.own_caller() == own);
    let (part, whole) = (paths.map(PathChange::delta).sum::<Metrics>(), site.delta());
    let mut metrics = focus(verdict).into_iter().chain([Metric::AllocatedBytes, Metric::Allocations]);
    let metric = metrics.find(|&metric| metric.info().adds_up && whole[metric] != 0)?;
    let show = if verdict.base.is_some() { change } else { amount };
    (part[metric] != whole[metric]).then(|| format!("{} {}", show(metric, part[metric]), metric.info().phrase))
}

/// A breach and its culprit in one line.
pub fn violation(outcome: &RuleOutcome, broken: &Breach, options: &DiffOptions) -> String {
    breach(outcome, broken) + &culprit(outcome, broken, options).map_or(String::new(), |place| format!("; see {place}"))
}

pub fn file<'a>(spot: &'a SourceLine, options: &DiffOptions) -> &'a str {
    let inside = Path::new(&*spot.file).strip_prefix(&options.root).ok().filter(|_| options.root.parent().is_some());
    inside.and_then(Path::to_str).unwrap_or(&spot.file)
}

pub fn place(site: &SiteChange, metric: Option<Metric>, options: &DiffOptions) -> String {
    let Some(spot) = site.spot(metric) else { return site.key.place.to_string() };
    format!("{}{}", file(spot, options), spot.line.map_or(String::new(), |line| format!(":{line}")))
}

/// A function's name. Of shortened names only Rust's have brackets, and those are cut if they are long.
pub fn function(name: &str) -> String {
    const LONGEST_RUST_NAME: usize = 60;
    if name.contains('<') { cut_in_middle(name, LONGEST_RUST_NAME) } else { name.to_owned() }
}

/// A caller with its line, as in `load (db.c:12)`.
pub fn caller(name: &str, spot: Option<&SourceLine>) -> String {
    let function = function(name);
    match spot {
        Some(SourceLine { file, line: Some(line) }) => {
            format!("{function} ({}:{line})", file.rsplit('/').next().unwrap_or(file))
        }
        _ => function,
    }
}

/// A path's callers, as in `load (db.c:12) < main`, or `None` if the site has no callers. It begins with the user's
/// own code, if it reaches that.
pub fn callers(change: &PathChange) -> Option<String> {
    const SHOWN: usize = 5;
    let CallerPath { callers: names, cut } = &change.path;
    let first = change.own_position().unwrap_or(0);
    let spot = |at: usize| change.spots.get(at).and_then(Option::as_ref).filter(|_| at == first);
    let named = names.iter().enumerate().skip(first).take(SHOWN).map(|(at, name)| caller(name, spot(at)));
    let gap = |is_there: bool| is_there.then(|| "…".to_owned());
    let path = gap(first != 0).into_iter().chain(named).chain(gap(*cut || names.len() > first + SHOWN));
    let path = path.collect::<Vec<_>>().join(" < ");
    match change.above_all.as_deref().and_then(callers) {
        Some(largest) => Some(format!("{path}, above all {largest}")),
        None => Some(path).filter(|path| !path.is_empty()),
    }
}

/// What became of the site's function, and its heap if that is not the main one.
pub fn remarks(verdict: &Verdict, heap: &HeapChange, site: &SiteChange) -> Vec<String> {
    let was = |SiteKey { function, place }: &SiteKey| match &site.key.place {
        same if same == place => format!("renamed from {function}"),
        _ => format!("renamed from {function} in {place}"),
    };
    let fate = match &site.difference {
        SiteFate::Added if verdict.base.is_some() => Some("new".to_owned()),
        SiteFate::Added | SiteFate::Kept => None,
        SiteFate::Gone => Some("gone".to_owned()),
        SiteFate::Renamed(old) => Some(was(old)),
        SiteFate::Moved(old) => Some(format!("moved from {}", old.place)),
    };
    let absorbed: Vec<_> = site.absorbed.iter().take(3).map(|key| &*key.function).collect();
    let absorbed = (!absorbed.is_empty()).then(|| format!("with {}", absorbed.join(", ")));
    let heap = (heap.heap != verdict.heaps[0].heap).then(|| format!("heap {}", heap.heap));
    [fate, absorbed, heap].into_iter().flatten().collect()
}

/// The peak RSS, if it has changed or a rule is about it. It stands among the totals of the gate's own heap.
pub fn process_row(verdict: &Verdict) -> Option<Metric> {
    let has_rule = verdict.outcomes.iter().any(|outcome| outcome.rule.condition.metric == Metric::PeakRssBytes);
    (has_rule || verdict.heaps[0].rss_differs).then_some(Metric::PeakRssBytes)
}

/// The figures of churn, unless a sample hides them.
pub fn churn(verdict: &Verdict) -> impl Iterator<Item = Metric> {
    [Metric::TemporaryAllocations, Metric::ShortLivedAllocations].into_iter().filter(|_| verdict.sample_bytes.is_none())
}

/// The figures that a table has: the usual ones, lost bytes and churn if there are any, those of rules, and any that
/// alone shows a change.
pub fn columns(verdict: &Verdict, sites: &[(&HeapChange, &SiteChange)]) -> Vec<Metric> {
    use Metric::{AllocatedBytes, Allocations, LeakedBytes, LiveAllocations, LiveBytes, LostBytes, PeakBytes};
    let mut columns = if compares_moments(verdict) || !verdict.new.window.is_whole_run() {
        vec![LiveBytes, LiveAllocations, AllocatedBytes, Allocations]
    } else {
        vec![PeakBytes, LeakedBytes, AllocatedBytes, Allocations]
    };
    let has_lost = |heap: &HeapChange| {
        heap.knows(LostBytes) && [heap.base, heap.new].iter().any(|side| side.value[LostBytes] != 0)
    };
    let lost = verdict.heaps.iter().any(has_lost).then_some(LostBytes);
    let of_rules = verdict.outcomes.iter().map(|outcome| outcome.rule.condition.metric);
    let churn = churn(verdict).filter(|&metric| sites.iter().any(|(_, site)| site.delta()[metric] != 0));
    for metric in lost.into_iter().chain(churn).chain(of_rules).chain(focus(verdict)) {
        columns.extend(Some(metric).filter(|metric| !columns.contains(metric) && !metric.info().is_of_process));
    }
    for delta in sites.iter().map(|(_, site)| site.delta()) {
        if columns.iter().all(|&metric| delta[metric] == 0) {
            columns.extend(Metric::ALL.iter().find(|&&metric| delta[metric] != 0));
        }
    }
    columns
}
