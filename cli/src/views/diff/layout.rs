//! The parts of a verdict for people, in their order. What failed comes first.

use super::selection::{DiffOptions, changed, changed_roots, focus, most, only_renamed, unlisted};
use super::wording::{self, amount, change};
use crate::comparison::{Breach, ChangeStatus, HeapChange, Measurement, RootChange, RuleOutcome, SiteChange, Verdict};
use crate::model::metrics::{Metric, Metrics};
use crate::model::units;
use crate::views::document::{
    ChangeRow, ChangeTable, ChangedSite, Document, DocumentHeader, HeapTotals, PathRow, RuleFailure, RuleFailures,
    Section, SummaryRow, SummaryTable, TotalRow, VerdictHeader,
};
use hashbrown::HashMap;
use std::cmp::Reverse;

/// The usual count of places at which one rule's failure is shown.
pub const FAILURES_OF_A_RULE: usize = 5;
/// The cell of a metric that a side lacks, or that means nothing in its row.
const NO_VALUE: &str = "-";

/// The choices in which the formats of a verdict differ.
pub struct DiffLayout {
    /// The count of sites in a list, unless the options have their own.
    pub sites: usize,
    /// The count of caller paths of a site, unless the options have their own.
    pub paths: usize,
    pub failures_of_a_rule: usize,
}

pub fn document(verdict: &Verdict, options: &DiffOptions, layout: &DiffLayout) -> Document<'static> {
    let header = VerdictHeader {
        headline: wording::headline(verdict),
        passed: verdict.passed(),
        missing_data: verdict.gaps.iter().map(|gap| gap.message.clone()).collect(),
        failures: failures(verdict, options, layout.failures_of_a_rule),
    };
    let mut body = Vec::from_iter(wording::scope(verdict).map(Section::Note));

    let most_sites = most(options.top, layout.sites);
    let mut sites = changed(verdict, focus(verdict));
    sites.truncate(most_sites);
    let columns = wording::columns(verdict, &sites);
    for (position, heap) in verdict.heaps.iter().enumerate() {
        if position == 0 || !heap.delta().is_zero() {
            let churn = wording::churn(verdict).filter(|metric| !columns.contains(metric));
            let metrics =
                columns.iter().copied().chain(churn).chain(wording::process_row(verdict).filter(|_| position == 0));
            let rows = metrics.map(|metric| total_row(verdict, heap, metric)).collect();
            body.push(Section::HeapTotals(HeapTotals {
                heap: heap.heap.clone(),
                has_base: verdict.base.is_some(),
                rows,
            }));
        }
    }

    body.extend(root_table(verdict, most_sites).map(Section::SummaryTable));

    let changes = change_table(verdict, options, &columns, &sites, most(options.stacks, layout.paths));
    if !changes.rows.is_empty() || !changes.others.is_empty() {
        body.push(Section::Changes(changes));
    }

    let renamed = only_renamed(verdict);
    if !renamed.is_empty() {
        let rows = renamed.iter().take(most_sites).map(|&site| changed_site(verdict, options, site, None)).collect();
        body.push(Section::Renamed {
            title: "Otherwise unchanged",
            rows,
            left_out: renamed.len().saturating_sub(most_sites),
        });
    }
    let warnings = verdict.warnings.iter().map(|warning| warning.message.clone()).collect();
    Document { header: DocumentHeader::Verdict(header), body, warnings }
}

/// The first `most_listed` failures of each rule.
pub fn failures(verdict: &Verdict, options: &DiffOptions, most_listed: usize) -> Vec<RuleFailures> {
    let of_rule = |outcome: &RuleOutcome| {
        let failure = |breach: &Breach| RuleFailure {
            message: wording::breach(outcome, breach),
            culprit: wording::culprit(outcome, breach, options),
        };
        RuleFailures {
            listed: outcome.breaches.iter().take(most_listed).map(failure).collect(),
            left_out: outcome.breaches.len().saturating_sub(most_listed),
        }
    };
    verdict.outcomes.iter().map(of_rule).collect()
}

fn total_row(verdict: &Verdict, heap: &HeapChange, metric: Metric) -> TotalRow {
    let side = |measure: &Measurement| match (amount(metric, measure.value[metric]), measure.error[metric]) {
        (value, 0) => value,
        (value, margin) => format!("~{value} ±{}", amount(metric, margin)),
    };
    if !heap.knows(metric) {
        let [has_base, has_new] = heap.sides_know(metric);
        let [base, new] = [(has_base, &heap.base), (has_new, &heap.new)]
            .map(|(is_known, measure)| if is_known { side(measure) } else { NO_VALUE.to_owned() });
        let cells = if verdict.base.is_some() { vec![base, new, NO_VALUE.to_owned()] } else { vec![new] };
        let bound =
            Some(heap.base.high[metric]).filter(|&bytes| metric.info().is_of_process && !has_base && bytes != 0);
        let remark = bound.map(|bytes| format!("base up to {}", amount(metric, bytes))).unwrap_or_default();
        return TotalRow { figure: metric.name(), cells, remark };
    }
    if verdict.base.is_none() {
        return TotalRow { figure: metric.name(), cells: vec![side(&heap.new)], remark: String::new() };
    }
    let mut remark = wording::percent(heap.base.value[metric], heap.new.value[metric]);
    if heap.base.low[metric] != heap.base.high[metric] {
        let ends =
            format!("base {} to {}", amount(metric, heap.base.low[metric]), amount(metric, heap.base.high[metric]));
        remark = if remark.is_empty() { ends } else { format!("{remark}; {ends}") };
    }
    let cells = vec![side(&heap.base), side(&heap.new), change(metric, heap.delta()[metric])];
    TotalRow { figure: metric.name(), cells, remark }
}

/// The roots of the main heap that changed most, with those that grew first.
fn root_table(verdict: &Verdict, most_listed: usize) -> Option<SummaryTable> {
    verdict.base.as_ref()?;
    let mut roots = changed_roots(verdict, &verdict.heaps[0]).to_vec();
    roots.sort_by_key(|root| Reverse(root.delta().unsigned_abs()));
    let others = roots.split_off(most_listed.min(roots.len()));
    roots.sort_by_key(|root| Reverse(root.delta()));
    if !others.is_empty() {
        let sum = |side: fn(&RootChange) -> i64| others.iter().map(side).fold(0, i64::saturating_add);
        let label = units::counted(others.len() as i64, "other root");
        roots.push(RootChange { label, base: sum(|root| root.base), new: sum(|root| root.new) });
    }
    let row = |root: &RootChange| SummaryRow {
        cells: [change(Metric::ReachableBytes, root.delta()), units::bytes(root.base), units::bytes(root.new)],
        depth: 0,
        name: root.label.clone(),
        remarks: String::new(),
    };
    (!roots.is_empty()).then(|| SummaryTable {
        title: "Reachable, by the root that holds it",
        columns: ["change", "base", "new"],
        noun: "root",
        rows: roots.iter().map(row).collect(),
    })
}

fn change_table(
    verdict: &Verdict,
    options: &DiffOptions,
    columns: &[Metric],
    sites: &[(&HeapChange, &SiteChange)],
    most_paths: usize,
) -> ChangeTable {
    let by = focus(verdict);
    let show = if verdict.base.is_some() { change } else { amount };
    // Only a whole site has a value of a metric that does not add up.
    let cells = |heap: &HeapChange, delta: Metrics, is_site: bool| {
        let has_value = |metric: Metric| heap.knows(metric) && (is_site || metric.info().adds_up);
        let cell = |&metric: &Metric| if has_value(metric) { show(metric, delta[metric]) } else { NO_VALUE.to_owned() };
        columns.iter().map(cell).collect::<Vec<_>>()
    };
    let row = |&(heap, site): &(&HeapChange, &SiteChange)| {
        let path_row = |(callers, delta): (Option<String>, Metrics)| {
            let cells = (delta != site.delta().additive()).then(|| cells(heap, delta, false));
            Some(PathRow { cells, callers: callers? })
        };
        ChangeRow {
            cells: cells(heap, site.delta(), true),
            site: changed_site(verdict, options, (heap, site), by),
            paths: worded_paths(site, by, most_paths).into_iter().filter_map(path_row).collect(),
        }
    };
    ChangeTable {
        columns: columns.iter().map(|metric| metric.info().label).collect(),
        rows: sites.iter().map(row).collect(),
        others: verdict
            .heaps
            .iter()
            .filter_map(|heap| {
                others(verdict, heap, columns, sites).map(|(name, delta)| (cells(heap, delta, false), name))
            })
            .collect(),
    }
}

/// The callers and the change of the `most` paths that changed most. Those that differ only inside a
/// dependency are one.
fn worded_paths(site: &SiteChange, by: Option<Metric>, most: usize) -> Vec<(Option<String>, Metrics)> {
    let (mut rows, mut positions) = (Vec::<(_, Metrics)>::new(), HashMap::new());
    for path in site.changed_paths(by) {
        let callers = wording::callers(path);
        let mut position = rows.len();
        if path.own_position().is_some() {
            position = *positions.entry(callers.clone()).or_insert(position);
        }
        match rows.get_mut(position) {
            Some((_, delta)) => *delta += path.delta(),
            None => rows.push((callers, path.delta())),
        }
    }
    rows.truncate(most);
    rows
}

/// A site's names. Its place is the line that changed most, in the metric `by` if one is given.
fn changed_site(
    verdict: &Verdict,
    options: &DiffOptions,
    (heap, site): (&HeapChange, &SiteChange),
    by: Option<Metric>,
) -> ChangedSite {
    ChangedSite {
        function: wording::function(&site.key.function),
        file: site.key.place.to_string(),
        place: wording::place(site, by, options),
        remarks: wording::remarks(verdict, heap, site).join("; "),
    }
}

/// The name and the figures of the row that makes a heap's listed sites add up to its totals, if one is needed.
fn others(
    verdict: &Verdict,
    heap: &HeapChange,
    columns: &[Metric],
    listed: &[(&HeapChange, &SiteChange)],
) -> Option<(String, Metrics)> {
    let (count, delta) = unlisted(heap, listed);
    let shown = listed.iter().filter(|(of, _)| of.heap == heap.heap).count();
    let all_shown = shown == heap.with_standing(ChangeStatus::Changed).count();
    let why = match heap.with_standing(ChangeStatus::Bystander).next() {
        _ if !all_shown => "",
        Some(_) => ", allocating as before",
        None => ", within the tolerance",
    };
    let heap = if heap.heap == verdict.heaps[0].heap { String::new() } else { format!(" of the heap {}", heap.heap) };
    let name = format!("{}{heap}{why}", units::counted(count as i64, "other site"));
    columns.iter().any(|&metric| delta[metric] != 0).then_some((name, delta))
}
