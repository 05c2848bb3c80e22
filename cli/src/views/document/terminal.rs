//! Renders a document as styled text for a terminal or a job's log.

use super::model::{
    ChangeTable, ChangedSite, Document, DocumentHeader, Headline, HeapTotals, RuleFailures, RunHeader, Section,
    SummaryTable, TrafficList, TrafficRow, VerdictHeader,
};
use super::site_lists::{self, SHARE_WIDTH, SiteColumns, VALUE_WIDTH};
use super::styles::{FAILURE, FAINT, GRAPH, HEADING, PLACE, STRONG, WARNING};
use crate::model::units;
use crate::views::escape::{clipped, length, printable};
use std::io::{self, Write};

pub use super::site_lists::stack_lines;

/// Writes a document in lines of about `width` characters. `next_command` is a command that shows more.
pub fn write(out: &mut dyn Write, document: &Document, width: usize, next_command: Option<&str>) -> io::Result<()> {
    match &document.header {
        DocumentHeader::Run(header) => write_run_header(out, header, width)?,
        DocumentHeader::Verdict(header) => write_verdict_header(out, header)?,
    }
    let estimated = matches!(&document.header, DocumentHeader::Run(header) if header.estimated);
    let columns = SiteColumns::fitting(&document.body, estimated, width);
    for section in &document.body {
        write_section(out, section, &columns)?;
    }
    let has_footer = next_command.is_some() || !document.warnings.is_empty();
    if has_footer && !document.body.is_empty() {
        writeln!(out)?;
    }
    for warning in &document.warnings {
        write_warning(out, warning)?;
    }
    if let Some(command) = next_command {
        writeln!(out, "{FAINT}More: {}{FAINT:#}", printable(command))?;
    }
    Ok(())
}

pub fn write_warning(out: &mut dyn Write, message: &str) -> io::Result<()> {
    writeln!(out, "{WARNING}warning:{WARNING:#} {}", printable(message))
}

fn write_run_header(out: &mut dyn Write, header: &RunHeader, width: usize) -> io::Result<()> {
    let room = width.saturating_sub(length(&header.facts) + 4).max(20);
    writeln!(out, "{STRONG}{}{STRONG:#}    {}", clipped(&printable(&header.command), room), header.facts)?;
    if let Some(scope) = &header.scope {
        writeln!(out, "{}", printable(scope))?;
    }
    let styled = |line: &Headline| format!("{}{STRONG}{}{STRONG:#}{}", line.before, line.value, printable(&line.after));
    if !header.verdict.is_empty() {
        writeln!(out, "{}", header.verdict.iter().map(styled).collect::<Vec<_>>().join("    "))?;
    }
    // With their errors, estimates do not fit on one line.
    let separator = if header.estimated { "\n" } else { "    " };
    writeln!(out, "{}", header.heap_totals.iter().map(styled).collect::<Vec<_>>().join(separator))?;
    for total in &header.run_totals {
        writeln!(out, "{}", styled(total))?;
    }
    if let Some(advice) = &header.advice {
        writeln!(out, "{WARNING}{advice}{WARNING:#}")?;
    }
    for caveat in &header.caveats {
        writeln!(out, "{FAINT}{}{FAINT:#}", printable(caveat))?;
    }
    Ok(())
}

fn write_verdict_header(out: &mut dyn Write, header: &VerdictHeader) -> io::Result<()> {
    let style = if header.passed { STRONG } else { FAILURE };
    writeln!(out, "{style}{}{style:#}", header.headline)?;
    for message in &header.missing_data {
        writeln!(out, "{FAILURE}error:{FAILURE:#} {}", printable(message))?;
    }
    write_failures(out, &header.failures)
}

pub fn write_failures(out: &mut dyn Write, rules: &[RuleFailures]) -> io::Result<()> {
    for rule in rules {
        for failure in &rule.listed {
            writeln!(out, "{FAILURE}FAIL{FAILURE:#} {}", printable(&failure.message))?;
            if let Some(culprit) = &failure.culprit {
                writeln!(out, "     {}", printable(culprit))?;
            }
        }
        write_left_out(out, rule.left_out)?;
    }
    Ok(())
}

fn write_left_out(out: &mut dyn Write, sites: usize) -> io::Result<()> {
    if sites != 0 {
        writeln!(out, "  {FAINT}and {}{FAINT:#}", units::counted(sites as i64, "more site"))?;
    }
    Ok(())
}

fn write_heading(out: &mut dyn Write, title: &str) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{}{HEADING:#}", printable(title))
}

fn write_section(out: &mut dyn Write, section: &Section, columns: &SiteColumns) -> io::Result<()> {
    match section {
        Section::Note(text) => writeln!(out, "{}", printable(text)),
        Section::Paragraph(text) => writeln!(out, "\n{text}"),
        Section::Graph(live_bytes) => writeln!(out, "Heap  {GRAPH}{}{GRAPH:#}", bars(live_bytes)),
        Section::SummaryTable(table) => write_table(out, table),
        Section::Traffic(lists) => write_traffic(out, lists),
        Section::Sites(list) => {
            write_heading(out, &list.title)?;
            site_lists::write_sites(out, list, columns)
        }
        Section::ReallocChains { title, rows } => {
            write_heading(out, title)?;
            site_lists::write_chains(out, rows, columns)
        }
        Section::Advice { findings, remedy, flags } => {
            writeln!(out)?;
            for finding in findings {
                writeln!(out, "{WARNING}{}{WARNING:#}", printable(finding))?;
            }
            writeln!(out, "{remedy}: {}", printable(&flags.join(" ")))
        }
        Section::HeapTotals(totals) => write_heap_totals(out, totals),
        Section::Changes(table) => write_changes(out, table),
        Section::Renamed { title, rows, left_out } => {
            write_heading(out, title)?;
            for ChangedSite { function, place, remarks, .. } in rows {
                writeln!(out, "  {}", printable(&format!("{function}  {place}  ({remarks})")))?;
            }
            write_left_out(out, *left_out)
        }
    }
}

fn bars(values: &[i64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = values.iter().copied().fold(1, i64::max);
    values.iter().map(|&value| BARS[(value as f64 / highest as f64 * 7.0).round() as usize]).collect()
}

fn write_table(out: &mut dyn Write, table: &SummaryTable) -> io::Result<()> {
    let mut widths = [VALUE_WIDTH, 10, 12];
    for row in &table.rows {
        for (width, cell) in widths.iter_mut().zip(&row.cells) {
            *width = (*width).max(length(cell) + 1);
        }
    }
    let [one, two, three] = widths;
    let [first, second, third] = table.columns;
    write_heading(out, table.title)?;
    writeln!(out, "{FAINT}{first:>one$} {second:>two$} {third:>three$}{FAINT:#}")?;
    for row in &table.rows {
        let [first, second, third] = &row.cells;
        write!(out, "{STRONG}{first:>one$}{STRONG:#} {second:>two$} {third:>three$}  ")?;
        if row.depth != 0 {
            write!(out, "{}└ ", "  ".repeat(row.depth - 1))?;
        }
        let gap = if row.remarks.is_empty() { "" } else { "  " };
        writeln!(out, "{}{gap}{FAINT}{}{FAINT:#}", printable(&row.name), printable(&row.remarks))?;
    }
    Ok(())
}

fn write_traffic(out: &mut dyn Write, lists: &[TrafficList]) -> io::Result<()> {
    let cells = |row: &TrafficRow| [&row.name, &row.site.what, &row.site.place].map(|it| printable(it).into_owned());
    let [names, whats, places] = [0, 1, 2].map(|column| {
        let widths = lists.iter().flat_map(|list| &list.rows).map(|row| length(&cells(row)[column]));
        widths.filter(|&width| width <= 36).max().unwrap_or(0)
    });
    for list in lists {
        write_heading(out, &list.title)?;
        for row in &list.rows {
            let [name, what, place] = cells(row);
            write!(out, "{STRONG}{:>VALUE_WIDTH$}{STRONG:#} {FAINT}{:>5}{FAINT:#}  ", row.amount, row.share)?;
            write!(out, "{name:names$}  {what:whats$}  {PLACE}{place:places$}{PLACE:#}  ")?;
            writeln!(out, "{FAINT}{}{FAINT:#}", printable(&row.heap))?;
        }
        if let Some(more) = &list.more {
            writeln!(out, "{:VALUE_WIDTH$}{:SHARE_WIDTH$}{FAINT}{more}{FAINT:#}", "", "")?;
        }
    }
    Ok(())
}

/// The cells of a row of a comparison, each set to the right of its column.
fn aligned(cells: &[impl AsRef<str>]) -> String {
    cells.iter().map(|cell| format!(" {:>13}", cell.as_ref())).collect()
}

fn write_heap_totals(out: &mut dyn Write, totals: &HeapTotals) -> io::Result<()> {
    let name_width = totals.rows.iter().map(|row| row.figure.len()).max().unwrap_or(0);
    let name = format!("Heap {}", printable(&totals.heap));
    let titles = if totals.has_base { aligned(&["base", "new", "change"]) } else { String::new() };
    let gap = if totals.has_base { (name_width + 2).saturating_sub(length(&name)) } else { 0 };
    writeln!(out, "\n{HEADING}{name}{HEADING:#}{:gap$}{FAINT}{titles}{FAINT:#}", "")?;
    for row in &totals.rows {
        let line = format!("  {:name_width$}{}  {}", row.figure, aligned(&row.cells), row.remark);
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn write_changes(out: &mut dyn Write, table: &ChangeTable) -> io::Result<()> {
    writeln!(out, "\n{FAINT}{}  site{FAINT:#}", aligned(&table.columns))?;
    for row in &table.rows {
        let numbers = aligned(&row.cells);
        let ChangedSite { function, place, remarks, .. } = &row.site;
        write!(out, "{numbers}  {STRONG}{}{STRONG:#}  {PLACE}{}{PLACE:#}", printable(function), printable(place))?;
        if !remarks.is_empty() {
            write!(out, "  ({})", printable(remarks))?;
        }
        writeln!(out)?;
        for path in &row.paths {
            let numbers = path.cells.as_deref().map_or_else(|| " ".repeat(numbers.len()), aligned);
            writeln!(out, "{FAINT}{numbers}    < {}{FAINT:#}", printable(&path.callers))?;
        }
    }
    for (cells, name) in &table.others {
        writeln!(out, "{FAINT}{}  {}{FAINT:#}", aligned(cells), printable(name))?;
    }
    Ok(())
}
