//! The report for a pull request or a job summary.

use super::document::markdown::{self, LengthLimits};
use super::listing::Listing;
use super::report::{self, ReportLayout};
use crate::profile::Profile;
use std::io::{self, Write};

const LAYOUT: ReportLayout = ReportLayout { rows: 10, rankings_before_growth: 0, graph_width: None };

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let (document, _) = report::document(profile, listing, &LAYOUT);
    markdown::write(out, &document, LengthLimits::NONE)
}
