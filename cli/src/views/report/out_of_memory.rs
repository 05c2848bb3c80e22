//! The report on one process that the kernel has killed for lack of memory.

use super::{header, sites};
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::Report;
use crate::replay::MALLOC;
use crate::views::document::{Document, DocumentHeader, Headline, RunHeader, Section, SiteList};
use crate::views::listing::Listing;

const ROWS: usize = 5;

/// `report` is of that process alone, and `cause` says which group counted the kill.
pub fn document<'a>(report: &'a Report, cause: &str) -> Document<'a> {
    let victim = &report.processes[0];
    let amount = |figure| units::estimate(figure, report.totals[figure], &report.errors);
    let heap = if report.heap == MALLOC { String::new() } else { format!(" of the heap {}", report.heap) };
    let noun = if report.totals.live_allocations == 1 { "block" } else { "blocks" };
    let header = RunHeader {
        command: format!("Out of memory: {} was killed", victim.label),
        facts: format!("at {}", units::duration(victim.end_us)),
        scope: Some(cause.to_owned()),
        heap_totals: vec![Headline {
            before: "Live ".to_owned(),
            value: amount(Figure::LiveBytes),
            after: format!(" in {} {noun}{heap}", amount(Figure::LiveAllocations)),
        }],
        verdict: Vec::new(),
        advice: None,
        caveats: Vec::new(),
        ..header::header(report)
    };
    let listing = Listing { sort: Some(Metric::LiveBytes), top: Some(ROWS), stacks: None };
    let rankings = sites::rankings(report, &listing, ROWS);
    let lists = rankings.iter().map(|ranking| ranking.list(report, &listing)).filter(|list| !list.rows.is_empty());
    let body = lists.map(|list| Section::Sites(SiteList { title: "Live when it was killed".to_owned(), ..list }));
    Document { header: DocumentHeader::Run(header), body: body.collect(), warnings: Vec::new() }
}
