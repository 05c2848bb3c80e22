//! The report for a terminal. It always has styles, which the output stream drops unless it is a terminal.

use super::escape::{printable, shell_command};
use super::outline::{self, Headline, Section};
use super::{Listing, growth, heaps, names, processes, shape, traffic, units};
use crate::model::figures::Figure;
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
/// The error of an estimate, with the space before it.
const ERROR_WIDTH: usize = 13;
/// A share, with the spaces around it.
const SHARE_WIDTH: usize = 8;
const GRAPH_WIDTH: usize = 60;
const PLACE_WIDTH: usize = 26;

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
    let traffic = traffic::lists(profile, listing, SITES_PER_SECTION);
    write_traffic(out, &traffic)?;
    let sections = outline::sections(profile, listing, SITES_PER_SECTION);
    let growth = growth::section(profile, listing, SITES_PER_SECTION);
    let growing = || growth.iter().flat_map(|growth| &growth.sites);
    let listed = sections.iter().flat_map(|section| section.sites.top.iter().copied());
    let columns = Columns::fitting(listed.chain(growing().map(|&(site, _)| site)), profile, page);
    for (position, section) in sections.iter().enumerate() {
        write_section(out, profile, section, listing, &columns)?;
        if let Some(growth) = growth.as_ref().filter(|_| position == 0) {
            write_growth(out, profile, growth, listing, &columns)?;
        }
    }
    if listing.stacks.is_some() {
        write_chains(out, profile, &columns)?;
    }
    if sections.is_empty() && traffic.is_empty() {
        writeln!(out, "\n{}", outline::why_empty(profile))?;
    }
    let first =
        growing().map(|&(site, _)| site).chain(sections.iter().flat_map(|section| section.sites.top.clone())).next();
    let hint = first.and_then(|site| hint(profile, site, listing, page));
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
    // With their errors, estimates do not fit on one line.
    let separator = if profile.errors.is_estimate() { "\n" } else { "    " };
    writeln!(out, "{}", outline::headlines(profile).into_iter().map(styled).collect::<Vec<_>>().join(separator))?;
    let mut more = outline::resident(profile).into_iter().chain(outline::transfers(profile));
    more.try_for_each(|line| writeln!(out, "{}", styled(line)))?;
    outline::elsewhere(profile).iter().try_for_each(|advice| writeln!(out, "{WARNING}{advice}{WARNING:#}"))?;
    outline::caveats(profile).into_iter().try_for_each(|caveat| writeln!(out, "{FAINT}{caveat}{FAINT:#}"))
}

/// Each row has three cells, a name and remarks.
fn write_table(
    out: &mut dyn Write,
    title: &str,
    titles: [&str; 3],
    rows: &[([String; 3], String, &str)],
) -> io::Result<()> {
    let least = [VALUE_WIDTH, 10, 12];
    let [one, two, three] =
        [0, 1, 2].map(|column| rows.iter().map(|row| length(&row.0[column]) + 1).fold(least[column], usize::max));
    let [first, second, third] = titles;
    writeln!(out, "\n{HEADING}{title}{HEADING:#}\n{FAINT}{first:>one$} {second:>two$} {third:>three$}{FAINT:#}")?;
    rows.iter().try_for_each(|([first, second, third], name, remarks)| {
        write!(out, "{STRONG}{first:>one$}{STRONG:#} {second:>two$} {third:>three$}  ")?;
        let gap = if remarks.is_empty() { "" } else { "  " };
        writeln!(out, "{}{gap}{FAINT}{}{FAINT:#}", printable(name), printable(remarks))
    })
}

fn write_heaps(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let Some(table) = heaps::table(profile, listing) else { return Ok(()) };
    let rows: Vec<_> = table.rows.iter().map(|row| (row.cells.clone(), row.name.clone(), &*row.remarks)).collect();
    write_table(out, "Heaps", table.titles, &rows)
}

fn write_traffic(out: &mut dyn Write, lists: &[traffic::List]) -> io::Result<()> {
    let cells = |row: &traffic::Row| [&row.name, &row.site.what, &row.site.place].map(|it| printable(it).into_owned());
    let [names, whats, places] = [0, 1, 2].map(|column| {
        let widths = lists.iter().flat_map(|list| &list.rows).map(|row| length(&cells(row)[column]));
        widths.filter(|&width| width <= 36).max().unwrap_or(0)
    });
    for list in lists {
        writeln!(out, "\n{HEADING}{}{HEADING:#}", list.title)?;
        for row in &list.rows {
            let [name, what, place] = cells(row);
            write!(out, "{STRONG}{:>VALUE_WIDTH$}{STRONG:#} {FAINT}{:>5}{FAINT:#}  ", row.amount, row.share)?;
            write!(out, "{name:names$}  {what:whats$}  {PLACE}{place:places$}{PLACE:#}  ")?;
            writeln!(out, "{FAINT}{}{FAINT:#}", printable(&row.heap))?;
        }
        list.more
            .iter()
            .try_for_each(|more| writeln!(out, "{:VALUE_WIDTH$}{:SHARE_WIDTH$}{FAINT}{more}{FAINT:#}", "", ""))?;
    }
    Ok(())
}

fn write_processes(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let branch = |depth: usize| if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    let rows = processes::rows(profile);
    let rows: Vec<_> = rows.iter().map(|row| (row.cells(), branch(row.depth) + &row.name, &*row.remarks)).collect();
    if rows.is_empty() { Ok(()) } else { write_table(out, "Processes", ["peak", "peak RSS", "allocations"], &rows) }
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
    /// 0 for exact figures.
    error: usize,
    line: usize,
}

impl Columns {
    fn fitting<'a>(sites: impl Iterator<Item = &'a Site>, profile: &Profile, page: &Page) -> Self {
        let names: Vec<_> = sites.map(site_name).collect();
        // A rare long name takes a line of its own, rather than push every row's callers off the line.
        let widest = |part: fn(&names::Name) -> &String, limit| {
            names.iter().map(|name| length(&printable(part(name)))).filter(|&width| width <= limit).max().unwrap_or(0)
        };
        let error = if profile.errors.is_estimate() { ERROR_WIDTH } else { 0 };
        let half = page.width.saturating_sub(VALUE_WIDTH + error + SHARE_WIDTH) / 2;
        let (what, place) = (widest(|name| &name.what, half.max(36)), widest(|name| &name.place, PLACE_WIDTH));
        Self { what, place, error, line: page.width }
    }

    /// Where the names begin.
    fn indent(&self) -> usize {
        VALUE_WIDTH + self.error + SHARE_WIDTH
    }

    /// What stands before a row's name. The unit of time of a rate hangs out into the other columns.
    fn numbers(&self, [amount, error]: [String; 2], share: &str, style: Style) -> String {
        let (amount, unit) = amount.split_at(amount.find('/').unwrap_or(amount.len()));
        let room = (self.error + SHARE_WIDTH - 3).saturating_sub(unit.len() + share.len());
        format!("{style}{amount:>VALUE_WIDTH$}{unit}{style:#} {FAINT}{error:room$}{share}{FAINT:#}  ")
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
    let numbers = |value, errors, style| {
        columns.numbers(units::marked(section.figure, value, errors), &section.share(profile, value), style)
    };
    for site in &section.sites.top {
        let callers = if listing.stacks.is_some() { Vec::new() } else { names::callers(profile, site, section.figure) };
        writeln!(
            out,
            "{}{}",
            numbers(site.figures[section.figure], &site.errors, STRONG),
            site_row(site, &callers, columns)
        )?;
        if let Some(count) = listing.stacks {
            write_stacks(out, profile, site, (section.figure, count), columns)?;
        }
    }
    if let Some((value, name)) = section.others(profile) {
        writeln!(out, "{}{FAINT}{name}{FAINT:#}", numbers(value, &section.sites.other_errors, FAINT))?;
    }
    if section.sites.top.is_empty() {
        writeln!(out, "  none")?;
    }
    Ok(())
}

fn write_growth(
    out: &mut dyn Write,
    profile: &Profile,
    section: &growth::Section,
    listing: &Listing,
    columns: &Columns,
) -> io::Result<()> {
    writeln!(out, "\n{HEADING}{}{HEADING:#}", growth::TITLE)?;
    let numbers = |rate, error, style| columns.numbers([section.rate(profile, rate), section.error(error)], "", style);
    for &(site, growth) in &section.sites {
        let (stacks, others) = growth::stacks(&profile.tree, growth, listing.stacks.unwrap_or(1));
        let callers = if listing.stacks.is_some() { Vec::new() } else { names::callers_in(profile, stacks[0].node) };
        writeln!(
            out,
            "{}{}",
            numbers(growth.bytes_per_second, growth.error, STRONG),
            site_row(site, &callers, columns)
        )?;
        if listing.stacks.is_none() {
            continue;
        }
        write_shape(out, site, columns)?;
        for stack in stacks {
            let mut lines = stack_lines(&profile.tree, stack.node);
            if let Some(first) = lines.first_mut().filter(|_| stack.with_others) {
                *first += &format!(" {FAINT}{}{FAINT:#}", growth::WITH_OTHERS);
            }
            write_stack(out, &section.rate(profile, stack.bytes_per_second), &lines, columns)?;
        }
        let rate = section.rate(profile, others.iter().map(|stack| stack.bytes_per_second).sum());
        write_other_stacks(out, &rate, others.len(), columns)?;
    }
    if let Some((rate, error, name)) = section.others(profile) {
        writeln!(out, "{}{FAINT}{name}{FAINT:#}", numbers(rate, error, FAINT))?;
    }
    section.remarks(profile).iter().try_for_each(|remark| writeln!(out, "  {FAINT}{remark}{FAINT:#}"))
}

fn write_chains(out: &mut dyn Write, profile: &Profile, columns: &Columns) -> io::Result<()> {
    let sites = shape::long_chains(profile);
    if !sites.is_empty() {
        writeln!(out, "\n{HEADING}{}{HEADING:#}", shape::CHAINS_TITLE)?;
    }
    for site in sites.into_iter().take(SITES_PER_SECTION) {
        let numbers = columns.numbers([units::count(site.shape.reallocs.longest_chain), String::new()], "", STRONG);
        writeln!(out, "{numbers}{}", site_row(site, &names::callers(profile, site, Figure::Allocations), columns))?;
        write_detail(out, "reallocs", &shape::reallocs(site).unwrap_or_default(), columns)?;
    }
    Ok(())
}

/// A module's name may be cut, since what makes it long is a version or a hash.
fn site_name(site: &Site) -> names::Name {
    let mut name = names::site(site);
    if site.file.is_none() && length(&name.place) > PLACE_WIDTH {
        let end = name.place.find(".so.").map_or(name.place.len(), |at| at + ".so".len());
        name.place = clipped(&name.place[..end], PLACE_WIDTH);
    }
    name
}

fn site_row(site: &Site, callers: &[String], columns: &Columns) -> String {
    let name = site_name(site);
    let (mut what, place) = (printable(&name.what), printable(&name.place));
    let mut row = what.to_string();
    if length(&what) > columns.what && !(place.is_empty() && callers.is_empty()) {
        row += &format!("\n{:indent$}", "", indent = columns.indent());
        what = "".into();
    }
    let place_at = columns.what.max(length(&what)) + 2;
    let place_end = if place.is_empty() { length(&what) } else { place_at + length(&place) };
    let callers_at = (columns.what + if columns.place == 0 { 0 } else { 2 + columns.place }).max(place_end) + 1;

    let mut room = columns.line.saturating_sub(columns.indent() + callers_at);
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

    if !place.is_empty() {
        row += &format!("{:gap$}{PLACE}{place}{PLACE:#}", "", gap = place_at - length(&what));
    }
    if !chain.is_empty() {
        row += &format!("{:gap$}{FAINT}{chain}{FAINT:#}", "", gap = callers_at - place_end);
    }
    row.trim_end().to_owned()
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

fn write_detail(out: &mut dyn Write, title: &str, text: &str, columns: &Columns) -> io::Result<()> {
    writeln!(out, "{FAINT}{title:>indent$}{FAINT:#}    {text}", indent = columns.indent() - 2)
}

fn write_shape(out: &mut dyn Write, site: &Site, columns: &Columns) -> io::Result<()> {
    shape::lines(site).iter().try_for_each(|(title, text)| write_detail(out, title, text, columns))
}

fn write_stack(out: &mut dyn Write, amount: &str, lines: &[String], columns: &Columns) -> io::Result<()> {
    let indent = columns.indent() - 2;
    writeln!(out, "{amount:>indent$}    {}", lines.first().map_or("", String::as_str))?;
    lines.iter().skip(1).try_for_each(|line| writeln!(out, "{:indent$}    {FAINT}<{FAINT:#} {line}", ""))
}

fn write_other_stacks(out: &mut dyn Write, amount: &str, count: usize, columns: &Columns) -> io::Result<()> {
    let name = format!("{FAINT}{}{FAINT:#}", units::counted(count as i64, "other stack"));
    if count == 0 { Ok(()) } else { write_detail(out, amount, &name, columns) }
}

fn write_stacks(
    out: &mut dyn Write,
    profile: &Profile,
    site: &Site,
    (by, count): (Figure, usize),
    columns: &Columns,
) -> io::Result<()> {
    write_shape(out, site, columns)?;
    let site = site.with_plumbing_joined(&profile.tree);
    let stacks = site.ranked_nonzero(by, count);
    for stack in &stacks.top {
        let amount = units::estimate(by, stack.figures[by], &stack.errors);
        write_stack(out, &amount, &stack_lines(&profile.tree, stack.node), columns)?;
    }
    write_other_stacks(
        out,
        &units::estimate(by, stacks.other_figures[by], &stacks.other_errors),
        stacks.others,
        columns,
    )
}

/// A command that opens the site.
fn hint(profile: &Profile, site: &Site, listing: &Listing, page: &Page) -> Option<String> {
    if listing.stacks.is_some() || page.command.is_empty() {
        return None;
    }
    let function = site.function.as_deref();
    let mut words = page.command.clone();
    if let Some(function) = function.filter(|_| profile.filter.is_none() && profile.group_by == GroupBy::Site) {
        let plain_start = function.split(['(', '<', '[']).next().filter(|start| !start.is_empty());
        words.extend(plain_start.into_iter().flat_map(|start| ["--filter".to_owned(), regex::escape(start)]));
    }
    words.extend(["--stacks", "5"].map(str::to_owned));
    Some(shell_command(&words))
}
