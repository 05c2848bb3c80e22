//! The lists of sites on a terminal, whose columns line up from one list to the next.

use super::model::{AmountText, ChainRow, Quantity, Section, SiteDetails, SiteLabel, SiteList, StackRow};
use super::styles::{FAINT, PLACE, STRONG};
use crate::profile::{CallTree, NodeId};
use crate::views::escape::{clipped, length, printable};
use crate::views::names;
use anstyle::Style;
use std::io::{self, Write};

pub const VALUE_WIDTH: usize = 11;
/// The width of a share, with the spaces around it.
pub const SHARE_WIDTH: usize = 8;
/// The width of a standard error, with the space before it.
const ERROR_WIDTH: usize = 13;
const PLACE_WIDTH: usize = 26;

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
        let callers = if row.details.is_some() { &[][..] } else { &row.site.callers };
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
        writeln!(out, "{numbers}{}", site_line(&row.site, &row.site.callers, columns))?;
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

/// A site's name and place, and as many of `callers` as fit on the line.
fn site_line(site: &SiteLabel, callers: &[String], columns: &SiteColumns) -> String {
    let mut what = printable(&site.name.what);
    let place = short_place(site);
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
    let mut lines = stack_lines(stack.tree, stack.node).into_iter();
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

/// The styled lines of a stack from its site outwards, with recursion folded.
pub fn stack_lines(tree: &CallTree, node: NodeId) -> Vec<String> {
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
