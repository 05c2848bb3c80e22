//! The report for a terminal. It always has styles, which the output stream drops unless it is a terminal.

use super::escape::{printable, shell_command};
use super::outline::{self, Headline, Section};
use super::{Listing, heaps, names, processes, units};
use crate::figures::Figure;
use crate::profile::{CallTree, GroupBy, NodeId, Profile, Site, Warning};
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};

pub(super) const STRONG: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const HEADING: Style = Style::new().bold().underline();
pub(super) const PLACE: Style = AnsiColor::Cyan.on_default();
const GRAPH: Style = AnsiColor::Green.on_default();
pub(super) const WARNING: Style = AnsiColor::Yellow.on_default().bold();

const SITES_PER_SECTION: usize = 5;
const VALUE_WIDTH: usize = 11;
/// The indent, the value and its share.
const NUMBERS_WIDTH: usize = VALUE_WIDTH + 8;
const GRAPH_WIDTH: usize = 60;

pub struct Page {
    /// Longer lines lose callers first. A site's own name is never cut.
    pub width: usize,
    /// The command, unquoted, that the last line adds its flags to. Empty leaves that line out.
    pub command: Vec<String>,
}

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing, page: &Page) -> io::Result<()> {
    write_totals(out, profile, page)?;
    if let Some(graph) = graph(profile, GRAPH_WIDTH.min(page.width.saturating_sub(6))) {
        writeln!(out, "Heap  {GRAPH}{graph}{GRAPH:#}")?;
    }
    write_heaps(out, profile, listing)?;
    write_processes(out, profile)?;
    let sections = outline::sections(profile, listing, SITES_PER_SECTION);
    let columns = Columns::fitting(&sections, page);
    for section in &sections {
        write_section(out, profile, section, listing, &columns)?;
    }
    if sections.is_empty() {
        writeln!(out, "\n{}", if profile.filter.is_some() { "No stack matches." } else { "Nothing was allocated." })?;
    }
    let hint = hint(profile, &sections, listing, page);
    if hint.is_some() || !profile.warnings.is_empty() {
        writeln!(out)?;
    }
    write_warnings(out, &profile.warnings)?;
    hint.map_or(Ok(()), |hint| writeln!(out, "{FAINT}More: {}{FAINT:#}", printable(&hint)))
}

/// The totals, the warnings and how to see more.
pub fn write_summary(out: &mut dyn Write, profile: &Profile, page: &Page) -> io::Result<()> {
    write_totals(out, profile, page)?;
    write_warnings(out, &profile.warnings)?;
    writeln!(out, "{FAINT}More: {}{FAINT:#}", printable(&shell_command(&page.command)))
}

fn length(text: &str) -> usize {
    text.chars().count()
}

pub(super) fn clipped(text: &str, width: usize) -> String {
    if length(text) <= width {
        text.to_owned()
    } else {
        text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
    }
}

fn write_totals(out: &mut dyn Write, profile: &Profile, page: &Page) -> io::Result<()> {
    let facts = outline::run_facts(profile);
    let room = page.width.saturating_sub(length(&facts) + 4).max(20);
    writeln!(out, "{STRONG}{}{STRONG:#}    {facts}", clipped(&printable(&outline::command(profile)), room))?;
    if let Some(scope) = outline::scope(profile) {
        writeln!(out, "{}", printable(&scope))?;
    }
    let styled = |Headline { before, value, after }| format!("{before}{STRONG}{value}{STRONG:#}{}", printable(&after));
    writeln!(out, "{}", outline::headlines(profile).into_iter().map(styled).collect::<Vec<_>>().join("    "))?;
    let mut more = outline::resident(profile).into_iter().chain(outline::transfers(profile));
    more.try_for_each(|line| writeln!(out, "{}", styled(line)))
}

fn write_table_head(out: &mut dyn Write, title: &str, [first, second, third]: [&str; 3]) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{title}{HEADING:#}\n{FAINT}{first:>VALUE_WIDTH$} {second:>10} {third:>12}{FAINT:#}")
}

fn write_table_row(out: &mut dyn Write, cells: &[String; 3], name: &str, remarks: &str) -> io::Result<()> {
    let ([first, second, third], gap) = (cells, if remarks.is_empty() { "" } else { "  " });
    write!(out, "{STRONG}{first:>VALUE_WIDTH$}{STRONG:#} {second:>10} {third:>12}  ")?;
    writeln!(out, "{}{gap}{FAINT}{}{FAINT:#}", printable(name), printable(remarks))
}

fn write_heaps(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let Some(table) = heaps::table(profile, listing) else { return Ok(()) };
    write_table_head(out, "Heaps", table.titles)?;
    table.rows.iter().try_for_each(|row| write_table_row(out, &row.cells, &row.name, &row.remarks))
}

fn write_processes(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let rows = processes::rows(profile);
    if !rows.is_empty() {
        write_table_head(out, "Processes", ["peak", "peak RSS", "allocations"])?;
    }
    rows.iter().try_for_each(|row| {
        let branch = if row.depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(row.depth - 1)) };
        write_table_row(out, &row.cells(), &(branch + &row.name), &row.remarks)
    })
}

pub(super) fn write_warnings(out: &mut dyn Write, warnings: &[Warning]) -> io::Result<()> {
    let mut messages = warnings.iter().map(|warning| printable(&warning.message));
    messages.try_for_each(|message| writeln!(out, "{WARNING}warning:{WARNING:#} {message}"))
}

/// Live bytes over the run, each column as high as its maximum. `None` if the run was too short to have a shape.
fn graph(profile: &Profile, width: usize) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let points = &profile.timeline;
    let highest = points.iter().map(|point| point.live_bytes).max().filter(|&most| most > 0 && points.len() >= 4)?;
    let columns = outline::columns_over_time(profile, width.clamp(1, points.len()), |point| point.live_bytes);
    let bars = columns.into_iter().map(|bytes| BARS[(bytes as f64 / highest as f64 * 7.0).round() as usize]);
    Some(bars.collect())
}

/// The widths that line the sections up with each other.
struct Columns {
    what: usize,
    place: usize,
    line: usize,
}

impl Columns {
    fn fitting(sections: &[Section], page: &Page) -> Self {
        let names: Vec<_> =
            sections.iter().flat_map(|section| &section.sites.top).map(|site| names::site(site)).collect();
        // A rare long name runs over, rather than push every row's callers off the line.
        let widest = |part: fn(&names::Name) -> &String, limit| {
            names.iter().map(|name| length(&printable(part(name)))).filter(|&width| width <= limit).max().unwrap_or(0)
        };
        Self { what: widest(|name| &name.what, 36), place: widest(|name| &name.place, 26), line: page.width }
    }
}

fn write_section(
    out: &mut dyn Write,
    profile: &Profile,
    section: &Section,
    listing: &Listing,
    columns: &Columns,
) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{}{HEADING:#}", printable(&section.title))?;
    let numbers = |value, style: Style| {
        let (amount, share) = (units::figure(section.figure, value), section.share(profile, value));
        format!("{style}{amount:>VALUE_WIDTH$}{style:#} {FAINT}{share:>5}{FAINT:#}  ")
    };
    for site in &section.sites.top {
        let callers = if listing.stacks.is_some() { Vec::new() } else { names::callers(profile, site, section.figure) };
        writeln!(out, "{}{}", numbers(site.figures[section.figure], STRONG), site_row(site, &callers, columns))?;
        if let Some(count) = listing.stacks {
            write_stacks(out, profile, site, section.figure, count)?;
        }
    }
    if let Some((value, name)) = section.others(profile) {
        writeln!(out, "{}{FAINT}{name}{FAINT:#}", numbers(value, FAINT))?;
    }
    if section.sites.top.is_empty() {
        writeln!(out, "  none")?;
    }
    Ok(())
}

fn site_row(site: &Site, callers: &[String], columns: &Columns) -> String {
    let name = names::site(site);
    let (what, place) = (printable(&name.what), printable(&name.place));
    let place_at = columns.what.max(length(&what)) + 2;
    let place_end = if place.is_empty() { length(&what) } else { place_at + length(&place) };
    let callers_at = (columns.what + if columns.place == 0 { 0 } else { 2 + columns.place }).max(place_end) + 1;

    let mut room = columns.line.saturating_sub(NUMBERS_WIDTH + callers_at);
    let mut chain = String::new();
    for caller in callers.iter().map(|caller| format!(" < {}", printable(caller))) {
        if length(&caller) > room {
            if chain.is_empty() && room >= 12 {
                chain = clipped(&caller, room);
            }
            break;
        }
        room -= length(&caller);
        chain += &caller;
    }

    let chain = chain.strip_suffix(&format!(" < {}", names::UNNAMED)).unwrap_or(&chain);

    let mut row = what.to_string();
    if !place.is_empty() {
        row += &format!("{:gap$}{PLACE}{place}{PLACE:#}", "", gap = place_at - length(&what));
    }
    if !chain.is_empty() {
        row += &format!("{:gap$}{FAINT}{chain}{FAINT:#}", "", gap = callers_at - place_end);
    }
    row
}

/// A stack from its site outwards.
pub(super) fn stack_lines(tree: &CallTree, node: NodeId) -> Vec<String> {
    let mut lines = Vec::new();
    for run in names::frames_from_site(tree, node).chunk_by(|inner, outer| inner == outer) {
        let name = names::frame(run[0]);
        let mut line = printable(&name.what).into_owned();
        if !name.place.is_empty() {
            line += &format!("  {PLACE}{}{PLACE:#}", printable(&name.place));
        }
        if run[0].inlined {
            line += &format!(" {FAINT}(inlined){FAINT:#}");
        }
        if run.len() > 1 {
            line += &format!(" {FAINT}({} times){FAINT:#}", run.len());
        }
        lines.push(line);
    }
    lines.extend(tree.truncation(node).map(|why| format!("{FAINT}{}{FAINT:#}", names::truncation(why))));
    lines
}

fn write_stacks(out: &mut dyn Write, profile: &Profile, site: &Site, by: Figure, count: usize) -> io::Result<()> {
    const INDENT: usize = NUMBERS_WIDTH - 2;
    let site = site.with_plumbing_joined(&profile.tree);
    let stacks = site.ranked_nonzero(by, count);
    for stack in &stacks.top {
        let mut lines = stack_lines(&profile.tree, stack.node).into_iter();
        writeln!(out, "{:>INDENT$}    {}", units::figure(by, stack.figures[by]), lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| writeln!(out, "{:INDENT$}    {FAINT}<{FAINT:#} {line}", ""))?;
    }
    if stacks.others != 0 {
        let amount = units::figure(by, stacks.other_figures[by]);
        writeln!(out, "{FAINT}{amount:>INDENT$}    {}{FAINT:#}", units::counted(stacks.others as i64, "other stack"))?;
    }
    Ok(())
}

/// A command that opens the first site.
fn hint(profile: &Profile, sections: &[Section], listing: &Listing, page: &Page) -> Option<String> {
    let section = sections.first().filter(|_| listing.stacks.is_none() && !page.command.is_empty())?;
    let function = section.sites.top.first()?.function.as_deref();
    let mut words = page.command.clone();
    if let Some(function) = function.filter(|_| profile.filter.is_none() && profile.group_by == GroupBy::Site) {
        let plain_start = function.split(['(', '<', '[']).next().filter(|start| !start.is_empty());
        words.extend(plain_start.into_iter().flat_map(|start| ["--filter".to_owned(), regex::escape(start)]));
    }
    words.extend(["--stacks", "5"].map(str::to_owned));
    Some(shell_command(&words))
}
