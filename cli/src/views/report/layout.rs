//! The parts of a report, in their order.

use super::{growth, header, heaps, processes, reachability, resident_memory, sites, traffic, wrappers};
use crate::model::metrics::Metric;
use crate::profile::{Leaders, Report, Site};
use crate::views::document::{Document, DocumentHeader, Section};
use crate::views::listing::Listing;
use crate::views::{holders, overview};

/// The choices in which the formats of a report differ.
pub struct ReportLayout {
    /// The count of rows in a list, unless the listing has its own.
    pub rows: usize,
    /// The count of rankings that come before the sites that are still growing.
    pub rankings_before_growth: usize,
    /// The most columns of the graph of live bytes, or `None` for no graph.
    pub graph_width: Option<usize>,
}

/// The totals and the warnings alone.
pub fn summary(report: &Report) -> Document<'_> {
    let warnings = report.all_warnings().into_iter().map(|warning| warning.message).collect();
    Document { header: DocumentHeader::Run(header::header(report)), body: Vec::new(), warnings }
}

/// The whole report, and the site in it that most deserves a closer look.
pub fn document<'a>(report: &'a Report, listing: &Listing, layout: &ReportLayout) -> (Document<'a>, Option<&'a Site>) {
    let mut body = Vec::new();
    body.extend(layout.graph_width.and_then(|width| graph(report, width)));
    body.extend(reachability::lists(report, listing, layout.rows).into_iter().map(Section::Sites));
    body.extend(resident_memory::lists(report, listing).into_iter().map(Section::Sites));
    body.extend(heaps::table(report, listing).map(Section::SummaryTable));
    body.extend(processes::table(report).map(Section::SummaryTable));

    let traffic = traffic::lists(report, listing, layout.rows);
    let rankings = sites::rankings(report, listing, layout.rows);
    let is_empty = traffic.is_empty() && rankings.is_empty();
    body.push(Section::Traffic(traffic));

    let mut lists: Vec<_> = rankings.iter().map(|ranking| ranking.list(report, listing)).collect();
    let mut first_site = rankings.iter().find_map(|ranking| ranking.sites.top.first().map(|measured| measured.site));
    let mut shown: Vec<_> = rankings.iter().flat_map(|ranking| &ranking.sites.top).map(|it| it.site).collect();
    if listing.sort.is_none() && holders::verdict(report).is_some_and(|found| found.lost.blocks != 0) {
        let losing = report.measured_sites().filter(|site| site.metrics[Metric::LostBytes] != 0);
        first_site = Leaders::of_sites(losing, Metric::LostBytes, 1).top.pop().map(|it| it.site).or(first_site);
    }
    if let Some(growing) =
        growth::growing_sites(report, listing, layout.rows).filter(|_| holders::grouping(report).is_none())
    {
        shown.extend(report.growing().into_iter().map(|(site, _)| site));
        first_site = growing.first_site().or(first_site);
        lists.insert(layout.rankings_before_growth.min(lists.len()), growing.list(report, listing));
    }
    body.extend(lists.into_iter().map(Section::Sites));

    if listing.stacks.is_some() {
        body.extend(sites::realloc_chains(report, layout.rows));
    }
    body.extend(wrappers::advice(report, &rankings));
    if is_empty {
        body.push(Section::Paragraph(if holders::grouping(report).is_some() {
            "No block was live at the scan."
        } else {
            overview::why_empty(report)
        }));
    }
    let warnings = report.warnings_for(shown.into_iter()).into_iter().map(|warning| warning.message).collect();
    (Document { body, warnings, ..summary(report) }, first_site)
}

/// The live bytes over the run, or `None` if the run was too short to have a shape.
fn graph(report: &Report, width: usize) -> Option<Section<'_>> {
    let points = &report.timeline;
    if points.len() < 4 || points.iter().all(|point| point.live_bytes <= 0) {
        return None;
    }
    Some(Section::Graph(overview::columns_over_time(report, width.clamp(1, points.len()), |point| point.live_bytes)))
}
