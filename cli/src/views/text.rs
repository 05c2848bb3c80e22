//! The report for a terminal. It always has styles, which the output stream drops unless it is a terminal.

use super::document::terminal;
use super::escape::shell_command;
use super::listing::Listing;
use super::report::{self, ReportLayout};
use crate::profile::{GroupBy, Profile, Report, Site};
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::text::*;

const ROWS: usize = 5;
const GRAPH_WIDTH: usize = 60;

/// What a report must know about the terminal and the command line.
pub struct TextOptions {
    /// The width of a line. Longer lines lose callers first, and a site's own name is never cut.
    pub width: usize,
    /// The command, unquoted, that the last line adds its flags to. If it is empty, that line is left out.
    pub command: Vec<String>,
}

/// Writes the whole report.
pub(crate) fn write_report(
    out: &mut dyn Write,
    report: &Report,
    listing: &Listing,
    options: &TextOptions,
) -> io::Result<()> {
    let graph_width = Some(GRAPH_WIDTH.min(options.width.saturating_sub(6)));
    let layout = ReportLayout { rows: ROWS, rankings_before_growth: 1, graph_width };
    let (document, first_site) = report::document(report, listing, &layout);
    let next_command = first_site.and_then(|site| command_to_open(report, site, listing, options));
    terminal::write(out, &document, options.width, next_command.as_deref())
}

/// Writes the totals, the warnings and how to see more.
pub(crate) fn write_totals(out: &mut dyn Write, report: &Report, options: &TextOptions) -> io::Result<()> {
    terminal::write(out, &report::summary(report), options.width, Some(&shell_command(&options.command)))
}

/// Writes what the report's one process held when it was killed for lack of memory.
pub(crate) fn write_out_of_memory(out: &mut dyn Write, report: &Report, cause: &str, width: usize) -> io::Result<()> {
    writeln!(out)?;
    terminal::write(out, &report::out_of_memory::document(report, cause), width, None)
}

/// A command that shows the site's stacks.
fn command_to_open(profile: &Profile, site: &Site, listing: &Listing, options: &TextOptions) -> Option<String> {
    if listing.stacks.is_some() || options.command.is_empty() {
        return None;
    }
    let function = site.function.as_deref();
    let mut words = options.command.clone();
    if let Some(function) = function.filter(|_| profile.filter.is_none() && profile.group_by == GroupBy::Site) {
        let plain_start = function.split(['(', '<', '[']).next().filter(|start| !start.is_empty());
        if let Some(start) = plain_start {
            words.extend(["--filter".to_owned(), regex::escape(start)]);
        }
    }
    words.extend(["--stacks", "5"].map(str::to_owned));
    Some(shell_command(&words))
}
