//! The report for a spreadsheet: a row for each site, and one for the sites left out.

use super::Listing;
use super::escape::csv_cell;
use crate::figures::{Figure, Figures};
use crate::profile::Profile;
use std::io::{self, Write};

const NAMES: [&str; 7] = ["id", "function", "file", "line", "module", "offset", "label"];

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    // Written whole, since the csv crate would hide a closed pipe inside an error of its own.
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(NAMES.into_iter().chain(Figure::ALL.iter().map(|figure| figure.name())))?;
    let mut write_row = |names: [Option<String>; NAMES.len()], figures: &Figures| {
        let names = names.into_iter().map(|name| csv_cell(&name.unwrap_or_default()));
        table.write_record(names.chain(Figure::ALL.iter().map(|&figure| figures[figure].to_string())))
    };
    let sites = profile.ranked(listing.order(profile), listing.top.unwrap_or(0));
    for site in sites.top {
        let names = [
            Some(site.id.clone()),
            site.function.as_deref().map(str::to_owned),
            site.file.as_deref().map(str::to_owned),
            site.line.map(|line| line.to_string()),
            site.module.as_ref().map(|module| module.path.display().to_string()),
            site.offset.map(|offset| format!("{offset:#x}")),
            site.label.clone(),
        ];
        write_row(names, &site.figures)?;
    }
    if sites.others != 0 {
        write_row([Some("other".to_owned()), None, None, None, None, None, None], &sites.other_figures)?;
    }
    out.write_all(&table.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
