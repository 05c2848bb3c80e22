//! The report for a spreadsheet: a row for each site, and one for the sites left out.

use super::escape::csv_cell;
use super::listing::Listing;
use crate::model::figures::{Figure, Figures, Variances};
use crate::profile::Profile;
use std::io::{self, Write};

const NAMES: [&str; 7] = ["id", "function", "file", "line", "module", "offset", "label"];

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    // Written whole, since the csv crate would hide a closed pipe inside an error of its own.
    let mut table = csv::Writer::from_writer(Vec::new());
    let estimated = Figure::ALL.iter().filter(|_| profile.errors.is_estimate());
    let titles = NAMES.into_iter().chain(Figure::ALL.iter().map(|figure| figure.name())).map(str::to_owned);
    table.write_record(titles.chain(estimated.clone().map(|figure| format!("{figure}_standard_error"))))?;
    let mut write_row = |names: [Option<String>; NAMES.len()], figures: &Figures, errors: &Variances| {
        let names = names.into_iter().map(|name| csv_cell(&name.unwrap_or_default()));
        let cell = |figure, value: i64| if profile.knows(figure) { value.to_string() } else { String::new() };
        let values = Figure::ALL.iter().map(|&figure| cell(figure, figures[figure]));
        let errors = estimated.clone().map(|&figure| cell(figure, errors.of(figure).unwrap_or(0)));
        table.write_record(names.chain(values).chain(errors))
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
        write_row(names, &site.figures, &site.errors)?;
    }
    if sites.others != 0 {
        write_row(
            [Some("other".to_owned()), None, None, None, None, None, None],
            &sites.other_figures,
            &sites.other_errors,
        )?;
    }
    out.write_all(&table.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
