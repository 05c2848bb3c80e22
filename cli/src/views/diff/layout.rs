//! The parts of a verdict for people, in their order. What failed comes first.

use super::selection::{DiffOptions, changed, focus, most, only_renamed, unlisted};
use super::wording::{self, amount, change};
use crate::compare::{Breach, ChangeStatus, HeapChange, Measurement, PathChange, RuleOutcome, SiteChange, Verdict};
use crate::model::figures::{Figure, Figures};
use crate::model::units;
use crate::views::document::{
    ChangeRow, ChangeTable, ChangedSite, Document, DocumentHeader, HeapTotals, PathRow, RuleFailure, RuleFailures,
    Section, TotalRow, VerdictHeader,
};

/// The usual count of places at which one rule's failure is shown.
pub const FAILURES_OF_A_RULE: usize = 5;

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
            let rows = columns.iter().map(|&figure| total_row(verdict, heap, figure)).collect();
            body.push(Section::HeapTotals(HeapTotals {
                heap: heap.heap.clone(),
                has_base: verdict.base.is_some(),
                rows,
            }));
        }
    }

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

fn total_row(verdict: &Verdict, heap: &HeapChange, figure: Figure) -> TotalRow {
    let side = |measure: &Measurement| match (amount(figure, measure.value[figure]), measure.error[figure]) {
        (value, 0) => value,
        (value, margin) => format!("~{value} ±{}", amount(figure, margin)),
    };
    if verdict.base.is_none() {
        return TotalRow { figure: figure.name(), cells: vec![side(&heap.new)], remark: String::new() };
    }
    let mut remark = wording::percent(heap.base.value[figure], heap.new.value[figure]);
    if heap.base.low[figure] != heap.base.high[figure] {
        let ends =
            format!("base {} to {}", amount(figure, heap.base.low[figure]), amount(figure, heap.base.high[figure]));
        remark = if remark.is_empty() { ends } else { format!("{remark}; {ends}") };
    }
    let cells = vec![side(&heap.base), side(&heap.new), change(figure, heap.delta()[figure])];
    TotalRow { figure: figure.name(), cells, remark }
}

fn change_table(
    verdict: &Verdict,
    options: &DiffOptions,
    columns: &[Figure],
    sites: &[(&HeapChange, &SiteChange)],
    most_paths: usize,
) -> ChangeTable {
    let by = focus(verdict);
    let show = if verdict.base.is_some() { change } else { amount };
    let cells = |delta: Figures| columns.iter().map(|&figure| show(figure, delta[figure])).collect::<Vec<_>>();
    let row = |&(heap, site): &(&HeapChange, &SiteChange)| {
        let path_row = |path: &PathChange| {
            let cells = (path.delta() != site.delta()).then(|| cells(path.delta()));
            Some(PathRow { cells, callers: wording::callers(path)? })
        };
        ChangeRow {
            cells: cells(site.delta()),
            site: changed_site(verdict, options, (heap, site), by),
            paths: site.changed_paths(by).into_iter().take(most_paths).filter_map(path_row).collect(),
        }
    };
    ChangeTable {
        columns: columns.iter().map(|figure| figure.info().label).collect(),
        rows: sites.iter().map(row).collect(),
        others: others(verdict, columns, sites).into_iter().map(|(name, delta)| (cells(delta), name)).collect(),
    }
}

/// A site's names. Its place is the line that changed most, in the figure `by` if one is given.
fn changed_site(
    verdict: &Verdict,
    options: &DiffOptions,
    (heap, site): (&HeapChange, &SiteChange),
    by: Option<Figure>,
) -> ChangedSite {
    ChangedSite {
        function: site.key.function.to_string(),
        file: site.key.place.to_string(),
        place: wording::place(site, by, options),
        remarks: wording::remarks(verdict, heap, site).join("; "),
    }
}

/// The name and the figures of the row that makes each heap's listed sites add up to its totals.
fn others(verdict: &Verdict, columns: &[Figure], listed: &[(&HeapChange, &SiteChange)]) -> Vec<(String, Figures)> {
    let row = |heap: &HeapChange| {
        let (count, delta) = unlisted(heap, listed);
        let shown = listed.iter().filter(|(of, _)| of.heap == heap.heap).count();
        let all_shown = shown == heap.with_standing(ChangeStatus::Changed).count();
        let why = match heap.with_standing(ChangeStatus::Bystander).next() {
            _ if !all_shown => "",
            Some(_) => ", allocating as before",
            None => ", within the tolerance",
        };
        let heap =
            if heap.heap == verdict.heaps[0].heap { String::new() } else { format!(" of the heap {}", heap.heap) };
        columns
            .iter()
            .any(|&figure| delta[figure] != 0)
            .then(|| (format!("{}{heap}{why}", units::counted(count as i64, "other site")), delta))
    };
    verdict.heaps.iter().filter_map(row).collect()
}
