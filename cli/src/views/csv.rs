//! The report for a spreadsheet: a row for each site, and one for the sites left out.

use super::escape::csv_cell;
use super::holders;
use super::listing::Listing;
use super::own_code::{main_stack_of, own_frame};
use crate::model::figures::Variances;
use crate::model::metrics::{Metric, Metrics};
use crate::profile::{Leaders, MeasuredSite, Report};
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::csv::*;

const NAMES: [&str; 7] = ["id", "function", "file", "line", "module", "offset", "label"];
/// The last columns, which are of the nearest frame in the user's own code.
const OWN: [&str; 3] = ["own_function", "own_file", "own_line"];

#[derive(Clone, Copy)]
enum Column {
    Value(Metric),
    StandardError(Metric),
}

/// The columns after the names. Those of the metrics that analyses find come last, so that the others stay in place.
fn columns(report: &Report) -> Vec<Column> {
    let counted = || Metric::COUNTED.iter().copied();
    let mut columns: Vec<_> = counted().map(Column::Value).collect();
    if report.errors.is_estimate() {
        columns.extend(counted().map(Column::StandardError));
    }
    columns.extend(Metric::FOUND.iter().copied().filter(|metric| !metric.info().is_of_process).map(Column::Value));
    columns
}

impl Column {
    fn title(self) -> String {
        match self {
            Self::Value(metric) => metric.to_string(),
            Self::StandardError(metric) => format!("{metric}_standard_error"),
        }
    }

    fn cell(self, metrics: &Metrics, errors: &Variances, is_known: impl Fn(Metric) -> bool) -> String {
        match self {
            Self::Value(metric) if is_known(metric) => metrics[metric].to_string(),
            Self::StandardError(metric) if is_known(metric) => metric.standard_error(errors).unwrap_or(0).to_string(),
            _ => String::new(),
        }
    }
}

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, listing: &Listing) -> io::Result<()> {
    // Written whole, since the csv crate would hide a closed pipe inside an error of its own.
    let mut table = csv::Writer::from_writer(Vec::new());
    let columns = columns(report);
    let titles = columns.iter().map(|column| column.title());
    table.write_record(NAMES.map(str::to_owned).into_iter().chain(titles).chain(OWN.map(str::to_owned)))?;
    let knows = |metric| report.knows(metric) && holders::sites_have(report, metric);
    let by = listing.order_of(report);
    let sites = Leaders::of_sites(report.measured_sites(), by, listing.top.unwrap_or(0));
    for measured @ MeasuredSite { site, metrics, .. } in &sites.top {
        let names = [
            Some(site.id.clone()),
            site.function.as_deref().map(str::to_owned),
            site.file.as_deref().map(str::to_owned),
            site.line.map(|line| line.to_string()),
            site.module.as_ref().map(|module| module.path.display().to_string()),
            site.offset.map(|offset| format!("{offset:#x}")),
            site.label.clone(),
        ];
        let names = names.into_iter().map(|name| csv_cell(&name.unwrap_or_default()));
        let cells = columns.iter().map(|column| column.cell(metrics, &site.errors, knows));
        let own = own_frame(report, site, main_stack_of(report, measured, by));
        let own = own.map(|own| [own.function.clone(), own.file.clone(), own.line.map(|line| line.to_string().into())]);
        let own = own.unwrap_or_default().map(|text| csv_cell(&text.unwrap_or_default()));
        table.write_record(names.chain(cells).chain(own))?;
    }
    if sites.others != 0 {
        let names = NAMES.map(|name| if name == "id" { "other".to_owned() } else { String::new() });
        let is_known = |metric: Metric| knows(metric) && metric.info().adds_up;
        let cells = columns.iter().map(|column| column.cell(&sites.other_metrics, &sites.other_errors, is_known));
        table.write_record(names.into_iter().chain(cells).chain(OWN.map(|_| String::new())))?;
    }
    out.write_all(&table.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
