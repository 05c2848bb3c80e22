//! The report for a pull request or a job summary.

use super::document::markdown::{self, LengthLimits};
use super::listing::Listing;
use super::report::{self, ReportLayout};
use crate::profile::Report;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::markdown::*;

const LAYOUT: ReportLayout = ReportLayout { rows: 10, rankings_before_growth: 0, graph_width: None };

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, listing: &Listing) -> io::Result<()> {
    let (document, _) = report::document(report, listing, &LAYOUT);
    markdown::write(out, &document, LengthLimits::NONE)
}
