//! The lists of sites on a terminal, whose columns line up from one list to the next.

use super::model::{AmountText, ChainRow, Quantity, Section, SiteDetails, SiteLabel, SiteList, StackRow};
use super::styles::{FAINT, PLACE, STRONG};
use crate::profile::{CallTree, NodeId};
use crate::views::escape::{clipped, cut_in_middle, length, printable};
use crate::views::folded_stack::{self, StackLine};
use crate::views::names::{self, ShortName};
use crate::views::own_code::OwnCaller;
use anstyle::Style;
use std::io::{self, Write};

pub const VALUE_WIDTH: usize = 11;
/// The width of a share, with the spaces around it.
pub const SHARE_WIDTH: usize = 8;
/// The width of a standard error, with the space before it.
const ERROR_WIDTH: usize = 13;
const PLACE_WIDTH: usize = 26;
const SHORTEST_RUST_NAME: usize = 36;

/// The widths that line all lists of a document up with each other.
pub struct SiteColumns {
    what: usize,
    place: usize,
    /// The width of the standard errors, which is 0 for exact figures.
    error: usize,
    line: usize,
}

impl SiteColumns {
    pub fn fitting(body: &[Section], estimated: bool, line: usize) -> Self {
        let error = if estimated { ERROR_WIDTH } else { 0 };
        let longest_name = (line.saturating_sub(VALUE_WIDTH + error + SHARE_WIDTH) / 2).max(36);
        let mut columns = Self { what: 0, place: 0, error, line };
        for section in body {
            let Section::Sites(list) = section else { continue };
            // A rare long name takes a line of its own, rather than push every row's callers off the line.
            // A name with nothing after it needs no column.
            for row in list.rows.iter().filter(|row| row.notes.is_empty() || !row.site.name.place.is_empty()) {
                let what = length(&printable(&row.site.name.what));
                if what <= longest_name {
                    columns.what = columns.what.max(what);
                }
                let place = length(&short_place(&row.site));
                if place <= PLACE_WIDTH {
                    columns.place = columns.place.max(place);
                }
            }
        }
        columns
    }

    /// The column at which the names begin.
    fn indent(&self) -> usize {
        VALUE_WIDTH + self.error + SHARE_WIDTH
    }

    /// The numbers before a row's name. A rate's unit of time hangs out into the other columns.
    fn numbers(&self, AmountText { value, error, share }: &AmountText, style: Style) -> String {
        let (value, unit) = value.split_at(value.find('/').unwrap_or(value.len()));
        let room = (self.error + SHARE_WIDTH - 3).saturating_sub(unit.len() + share.len());
        format!("{style}{value:>VALUE_WIDTH$}{unit}{style:#} {FAINT}{error:room$}{share}{FAINT:#}  ")
    }
}

pub fn write_sites(out: &mut dyn Write, list: &SiteList, columns: &SiteColumns) -> io::Result<()> {
    for row in &list.rows {
        let callers = if row.details.is_some() { &[][..] } else { &row.site.callers.outer };
        writeln!(out, "{}{}", columns.numbers(&row.amount, STRONG), site_line(&row.site, callers, columns))?;
        for (title, text) in &row.notes {
            write_detail(out, title, &printable(text), columns)?;
        }
        if let Some(details) = &row.details {
            write_details(out, details, columns)?;
        }
    }
    if let Some((amount, name)) = &list.others {
        writeln!(out, "{}{FAINT}{name}{FAINT:#}", columns.numbers(amount, FAINT))?;
    }
    if list.rows.is_empty() && list.quantity != Quantity::Rate {
        writeln!(out, "  none")?;
    }
    for remark in &list.remarks {
        writeln!(out, "  {FAINT}{remark}{FAINT:#}")?;
    }
    Ok(())
}

pub fn write_chains(out: &mut dyn Write, rows: &[ChainRow], columns: &SiteColumns) -> io::Result<()> {
    for row in rows {
        let numbers = columns.numbers(&AmountText { value: row.length.clone(), ..AmountText::default() }, STRONG);
        writeln!(out, "{numbers}{}", site_line(&row.site, &row.site.callers.outer, columns))?;
        write_detail(out, "reallocs", &row.description, columns)?;
    }
    Ok(())
}

/// A site's place, escaped. A module's name may be cut, since what makes it long is a version or a hash.
fn short_place(SiteLabel { name, in_module, .. }: &SiteLabel) -> String {
    if !in_module || length(&name.place) <= PLACE_WIDTH {
        return printable(&name.place).into_owned();
    }
    let end = name.place.find(".so.").map_or(name.place.len(), |at| at + ".so".len());
    printable(&clipped(&name.place[..end], PLACE_WIDTH)).into_owned()
}

/// A site's name and place, its caller in the user's own code, and as many of `callers` as fit on the line.
fn site_line(site: &SiteLabel, callers: &[String], columns: &SiteColumns) -> String {
    let room = columns.line.saturating_sub(columns.indent());
    let mut name = ShortName { what: printable(&site.name.what).into_owned(), place: short_place(site) };
    let mut own = site.callers.own.as_ref().map(|own| {
        let [what, place] = [&own.name.what, &own.name.place].map(|text| printable(text).into_owned());
        OwnCaller { name: ShortName { what, place }, is_distant: own.is_distant }
    });
    let mut row = String::new();
    let mut place_at = columns.what + 2;
    let mut callers_at = columns.what + if columns.place == 0 { 0 } else { 2 + columns.place } + 1;
    let is_long = length(&name.what) > columns.what;
    let aligned_end = callers_at.max(place_at + length(&name.place) + 1);
    if let Some(own) = own.as_mut().filter(|own| is_long || aligned_end + own.width() > room) {
        (name, *own) = own.fit(&name, room);
        (place_at, callers_at) = (length(&name.what) + 2, 0);
    } else if is_long && names::is_rust(&name) {
        name.what = cut_in_middle(&name.what, room.saturating_sub(2 + length(&name.place)).max(SHORTEST_RUST_NAME));
        place_at = length(&name.what) + 2;
    } else if is_long && !(name.place.is_empty() && callers.is_empty()) {
        row = format!("{}\n{:indent$}", std::mem::take(&mut name.what), "", indent = columns.indent());
    }

    let ShortName { what, place } = &name;
    row += what;
    let mut end = length(what);
    if !place.is_empty() {
        row += &format!("{:gap$}{PLACE}{place}{PLACE:#}", "", gap = place_at - end);
        end = place_at + length(place);
    }
    let gap = if callers_at == 0 { 0 } else { callers_at.saturating_sub(end).max(1) };
    row += &" ".repeat(gap);
    if let Some(own @ OwnCaller { name: ShortName { what, place }, .. }) = &own {
        row += &format!("{FAINT}{}{FAINT:#}{what}", own.lead());
        row.extend((!place.is_empty()).then(|| format!(" {PLACE}{place}{PLACE:#}")));
    }
    let room = room.saturating_sub(end + gap + own.as_ref().map_or(0, OwnCaller::width));
    let chain = caller_chain(callers, room, names::is_rust(&site.name));
    if !chain.is_empty() {
        row += &format!("{FAINT}{chain}{FAINT:#}");
    }
    row.trim_end().to_owned()
}

/// As many callers as fit in `room`, or else what fits of the first.
fn caller_chain(callers: &[String], mut room: usize, is_rust: bool) -> String {
    let mut chain = String::new();
    for caller in callers.iter().map(|caller| printable(caller)) {
        let Some(left) = room.checked_sub(length(&caller) + " < ".len()) else {
            if chain.is_empty() && room >= 12 {
                let cut = if is_rust { cut_in_middle } else { clipped };
                chain = format!(" < {}", cut(&caller, room - " < ".len()));
            }
            break;
        };
        room = left;
        chain += &format!(" < {caller}");
    }
    chain.strip_suffix(&format!(" < {}", names::UNNAMED)).unwrap_or(&chain).to_owned()
}

fn write_details(out: &mut dyn Write, details: &SiteDetails, columns: &SiteColumns) -> io::Result<()> {
    for (title, text) in &details.histograms {
        write_detail(out, title, text, columns)?;
    }
    for stack in &details.stacks {
        write_stack(out, stack, columns)?;
    }
    if let Some((amount, name)) = &details.other_stacks {
        write_detail(out, amount, &format!("{FAINT}{name}{FAINT:#}"), columns)?;
    }
    Ok(())
}

fn write_detail(out: &mut dyn Write, title: &str, text: &str, columns: &SiteColumns) -> io::Result<()> {
    writeln!(out, "{FAINT}{title:>indent$}{FAINT:#}    {text}", indent = columns.indent() - 2)
}

fn write_stack(out: &mut dyn Write, stack: &StackRow, columns: &SiteColumns) -> io::Result<()> {
    let indent = columns.indent() - 2;
    let mut lines = stack_lines(stack.tree, stack.node, columns.line.saturating_sub(indent + 6)).into_iter();
    write!(out, "{:>indent$}    ", stack.amount)?;
    match (lines.next(), stack.remark) {
        (Some(first), Some(remark)) => writeln!(out, "{first} {FAINT}{remark}{FAINT:#}")?,
        (first, _) => writeln!(out, "{}", first.unwrap_or_default())?,
    }
    for line in lines {
        writeln!(out, "{:indent$}    {FAINT}<{FAINT:#} {line}", "")?;
    }
    Ok(())
}

/// The styled lines of a stack from its site outwards, with recursion and dependencies folded. Rust's names are cut
/// so that a line has at most `room` characters.
pub fn stack_lines(tree: &CallTree, node: NodeId, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let repeats = |inner: &StackLine, outer: &StackLine| match (inner, outer) {
        (StackLine::Frame { frame: inner, .. }, StackLine::Frame { frame: outer, .. }) => inner == outer,
        _ => false,
    };
    for run in folded_stack::lines(tree, node).chunk_by(repeats) {
        let frame = match &run[0] {
            StackLine::Frame { frame, .. } => frame,
            StackLine::Folded(words) => {
                lines.push(format!("{FAINT}{}{FAINT:#}", printable(words)));
                continue;
            }
        };
        let name = names::frame(frame);
        let mut remarks = String::from(if frame.inlined { " (inlined)" } else { "" });
        remarks.extend(
            run.iter().any(|line| matches!(line, StackLine::Frame { is_guess: true, .. })).then_some(names::GUESSED),
        );
        remarks.extend((run.len() > 1).then(|| format!(" ({} times)", run.len())));
        let mut line = printable(&name.what).into_owned();
        if names::is_rust(&name) {
            let room = room.saturating_sub(2 + length(&name.place) + remarks.len());
            line = cut_in_middle(&line, room.max(SHORTEST_RUST_NAME));
        }
        if !name.place.is_empty() {
            line += &format!("  {PLACE}{}{PLACE:#}", printable(&name.place));
        }
        if !remarks.is_empty() {
            line += &format!("{FAINT}{remarks}{FAINT:#}");
        }
        lines.push(line);
    }
    lines.extend(tree.truncation(node).map(|why| format!("{FAINT}{}{FAINT:#}", names::truncation(why))));
    lines
}
